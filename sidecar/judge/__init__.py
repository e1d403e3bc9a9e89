"""What a judge is, the LLM judge and its rubrics. Nothing here needs a store."""
