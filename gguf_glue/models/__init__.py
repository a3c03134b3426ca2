"""Resolve model arguments to GGUF files: local, downloaded from the hub, or generated."""
