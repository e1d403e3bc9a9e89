"""The golden set, and its imports and edits."""
