"""Set up .venv, then run `gguf-glue demo` with this script's arguments."""

import sys

from environment import run_module

sys.exit(run_module("gguf_glue", "demo", *sys.argv[1:]))
