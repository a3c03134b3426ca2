"""Capture llama.cpp's log, which is the only source for the cause of a failed call."""

import ctypes
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import llama_cpp

_GGML_LOG_LEVEL_ERROR = 4
_BYTES_PER_MIB = 2**20


class Log:
    """The messages that llama.cpp logged within one `capture_log` block."""

    def __init__(self) -> None:
        self.text = ""  # the messages of all levels, concatenated
        self.errors: list[str] = []  # one line per error message

    def sum_logged_bytes(self, label_pattern: str) -> int:
        """Return the sum in bytes of each "= N MiB" that follows the regex `label_pattern`."""
        sizes_in_mib = re.findall(rf"{label_pattern} += +([\d.]+) MiB", self.text)
        return round(sum(map(float, sizes_in_mib)) * _BYTES_PER_MIB)


_active_logs: list[Log] = []
# Each is called with every error line immediately, because llama.cpp may abort right after it.
error_listeners: list[Callable[[str], object]] = []


@contextmanager
def capture_log() -> Iterator[Log]:
    """Yield a `Log` that collects llama.cpp's messages within the `with` block.

    Messages outside such a block are discarded. The first use in a process initializes llama.cpp's
    back ends.
    """
    _initialize_llama_cpp()
    log = Log()
    _active_logs.append(log)
    try:
        yield log
    finally:
        _active_logs.remove(log)


def _record_message(level: int, message: bytes, _user_data: object) -> None:
    """Append `message` to the text of every active log.

    An error is also collapsed to one line, passed to `error_listeners`, and appended to the
    `errors` of every active log.
    """
    text = message.decode(errors="replace")
    for log in _active_logs:
        log.text += text
    if level == _GGML_LOG_LEVEL_ERROR:
        error_line = " ".join(text.split())
        for listener in error_listeners:
            listener(error_line)
        for log in _active_logs:
            log.errors.append(error_line)


# llama-cpp-python's callback uses outdated level numbers and hides errors. This replacement is a
# global because C keeps a pointer to it.
_LOG_CALLBACK = llama_cpp.llama_log_callback(_record_message)


@cache
def _initialize_llama_cpp() -> None:
    """Install the log callback and initialize the back ends, once per process.

    This is not done on import, so that only a worker process ever initializes a GPU driver.
    """
    llama_cpp.llama_log_set(_LOG_CALLBACK, ctypes.c_void_p())
    llama_cpp.llama_backend_init()
