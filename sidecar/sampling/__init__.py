"""Which live answers are judged, within what budget, and the scores that come of it."""
