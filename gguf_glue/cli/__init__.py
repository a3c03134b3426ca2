"""The `gguf-glue` command line: thin click commands over the Python API."""

from gguf_glue.cli.commands import main

__all__ = ["main"]
