"""Convert the error lines of llama.cpp's log to exceptions."""

import re
from collections.abc import Sequence

from gguf_glue.errors import ModelError, OutOfMemoryError

_OUT_OF_MEMORY_PATTERN = re.compile(
    r"out ?of ?(device|host)? ?memory|(failed|unable) to allocate|alloc_failed|bad_alloc|"
    r"insufficient memory|resource allocation failed",
    re.IGNORECASE,
)
_DEFAULT_NEXT_STEP = (
    "Check that the file is a complete language model, with an architecture that this llama.cpp "
    "version supports."
)


def build_llama_error(
    problem: str,
    error_lines: Sequence[str],
    next_step: str = _DEFAULT_NEXT_STEP,
    error_type: type[ModelError] = ModelError,
) -> ModelError:
    """Return an `error_type` that states `problem`, its cause in `error_lines`, and `next_step`.

    If any line reports a failed allocation, return an OutOfMemoryError that quotes it instead.
    """
    for line in error_lines:
        if _OUT_OF_MEMORY_PATTERN.search(line):
            return OutOfMemoryError(f"{problem}: out of memory (llama.cpp says: {line}).")
    return error_type(f"{problem} ({extract_failure_reason(error_lines)}). {next_step}")


def extract_failure_reason(error_lines: Sequence[str]) -> str:
    """Return a clause that quotes the first of `error_lines`. Later ones add no information.

    Empty and separator lines are skipped. If none remains, the clause says that no reason was
    given.
    """
    for line in error_lines:
        if reason := line.strip("= "):  # some lines are only a separator
            return f"llama.cpp says: {reason}"
    return "llama.cpp gave no reason"
