"""Execute a `Request`. `evaluate.py` calls the stages in order; start reading there."""
