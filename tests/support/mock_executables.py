"""Write shell scripts that replace system programs such as nvidia-smi."""

from pathlib import Path


def write_executable(name, shell_code):
    """Write `shell_code` as the executable script `name` in the working directory."""
    Path(name).write_text(f"#!/bin/sh\n{shell_code}\n")
    Path(name).chmod(0o755)
