"""Set up .venv, then run pytest on up to four cores, with this script's arguments."""

import sys

from environment import PROJECT_ROOT, run_module

XDIST_OPTIONS = ("--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile")

sys.exit(run_module("pytest", *XDIST_OPTIONS, *sys.argv[1:], cwd=PROJECT_ROOT))
