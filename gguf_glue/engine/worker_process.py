"""Run engine functions in a child process, because llama.cpp aborts its process on some inputs.

Requests and replies are pickled over the child's stdin and stdout. This does not use
`multiprocessing`, whose child would run the caller's main script again.
"""

import os
import pickle
import re
import signal
import subprocess
import sys
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Thread, get_ident
from typing import IO, Any, Literal, NamedTuple, ParamSpec, TypeVar

from gguf_glue.engine.llama.faults import build_llama_error
from gguf_glue.errors import GlueError, ModelError, WorkerKilledError

P = ParamSpec("P")
T = TypeVar("T")

_STDERR_TAIL_LINES = 6
_POLL_INTERVAL_SECONDS = 0.2
_STDIN_FD = 0
_STDOUT_FD = 1
_STDERR_FD = 2
_WINDOWS_CRASH_REGEX = r"exception: |\[WinError -\d+\] Windows Error 0x"


class _Request(NamedTuple):
    """A call for the child to execute."""

    generator_function: Callable[..., Iterator[Any]]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class _Reply(NamedTuple):
    """One event of a request: any number of "yield", and then one "done" or "raise"."""

    kind: Literal["yield", "done", "raise"]
    value: Any = None  # the yielded value or the exception


class Worker:
    """Runs functions in one child process per calling thread.

    A process starts on the thread's first call, and again after a crash or `close`.
    """

    def __init__(self) -> None:
        self._children_by_thread: dict[int, _ChildProcess] = {}

    def call(
        self, subject: object, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Return `function(*args, **kwargs)` from the child. A crash error names `subject`."""
        (result,) = self.stream(subject, _yield_result, function, args, kwargs)
        return result  # type: ignore[no-any-return]

    def stream(
        self,
        subject: object,
        generator_function: Callable[P, Iterator[T]],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Generator[T]:
        """Yield the items of `generator_function(*args, **kwargs)`, which runs in the child.

        Its exceptions are re-raised here. A crash raises a ModelError that names `subject`. If the
        iteration is interrupted or closed early, the child is killed.
        """
        thread_id = get_ident()
        child = self._children_by_thread.get(thread_id) or _ChildProcess()
        self._children_by_thread[thread_id] = child
        is_child_idle = False
        try:
            child.send_request(_Request(generator_function, args, kwargs))
            reply = child.receive_reply(subject)
            while reply.kind == "yield":
                yield reply.value
                reply = child.receive_reply(subject)
            is_child_idle = True
            if reply.kind == "raise":
                raise reply.value
        finally:
            if not is_child_idle:  # Ctrl-C, a crash, an unreadable reply, or an early close
                child.kill()
                self._children_by_thread.pop(thread_id, None)

    def close(self) -> None:
        """Kill all child processes. Only process exit reliably releases all GPU memory."""
        while self._children_by_thread:
            _, child = self._children_by_thread.popitem()
            child.kill()


class _ChildProcess:
    """The parent's handle to one process that runs `serve_requests`."""

    def __init__(self) -> None:
        """Start the child with this process's `sys.path`, and threads that read its output.

        One thread queues its replies, and the other keeps the last lines of its stderr.
        """
        search_path = os.pathsep.join(entry for entry in sys.path if isinstance(entry, str))
        self._process: Any = subprocess.Popen(
            [
                sys.executable,
                "-P",
                "-c",
                f"from {__name__} import serve_requests; serve_requests()",
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            # On abort, ggml would start a debugger, whose output displaces the error from stderr.
            env={**os.environ, "PYTHONPATH": search_path, "GGML_NO_BACKTRACE": "1"},
        )
        self._stderr_tail: deque[bytes] = deque(maxlen=_STDERR_TAIL_LINES)
        # The last item is None if the child exits, or the error if a reply cannot be unpickled.
        self._replies: SimpleQueue[_Reply | Exception | None] = SimpleQueue()
        self._stderr_thread = _start_daemon_thread(self._stderr_tail.extend, self._process.stderr)
        self._reply_thread = _start_daemon_thread(self._read_replies)

    def send_request(self, request: _Request) -> None:
        """Write `request` to the child. If the child has exited, `receive_reply` reports that.

        The stored stderr tail is discarded first.
        """
        self._stderr_tail.clear()  # earlier lines may be about another model
        with suppress(OSError):
            _write_message(self._process.stdin, request)

    def receive_reply(self, subject: object) -> _Reply:
        """Wait for the next reply. If the child has exited, raise an error that names `subject`.

        If the reply could not be unpickled, that exception is raised.
        """
        while True:
            with suppress(Empty):  # on Windows, Ctrl-C cannot interrupt a wait without a timeout
                reply = self._replies.get(timeout=_POLL_INTERVAL_SECONDS)
                if reply is None:
                    raise self._build_crash_error(subject)
                if isinstance(reply, Exception):
                    raise reply
                return reply

    def kill(self) -> None:
        """Kill the process, join its reader threads and close its pipes."""
        self._process.kill()
        self._process.wait()
        self._stderr_thread.join()
        self._reply_thread.join()
        for pipe in (self._process.stdin, self._process.stdout, self._process.stderr):
            with suppress(OSError):
                pipe.close()

    def _read_replies(self) -> None:
        """Enqueue the replies from the child's stdout until it closes or one cannot be read."""
        try:
            while True:
                self._replies.put(pickle.load(self._process.stdout))
        except (EOFError, pickle.UnpicklingError):
            self._replies.put(None)
        except Exception as error:
            self._replies.put(error)

    def _build_crash_error(self, subject: object) -> ModelError:
        """Wait for the child to exit, and return an error with its exit status and stderr tail.

        After SIGKILL, the error is a WorkerKilledError without those details. If stderr reports a
        failed allocation, it is an OutOfMemoryError.
        """
        return_code = self._process.wait()
        self._stderr_thread.join()
        signal_description = signal.strsignal(-return_code) if return_code < 0 else None
        exit_reason = signal_description or f"status {return_code}"
        if exit_reason.startswith("Killed"):
            return WorkerKilledError(
                f"The process that ran {subject} was killed, as happens when the machine runs out "
                "of memory. Free some and repeat the command; saved work is kept."
            )
        stderr_tail = " ".join(b" ".join(self._stderr_tail).decode(errors="replace").split())
        return build_llama_error(
            f"{subject} crashed llama.cpp: {exit_reason}",
            error_lines=[stderr_tail] if stderr_tail else [],
            next_step="The file may be damaged, or too new for this llama.cpp. Saved work is kept.",
        )


def serve_requests() -> None:
    """Execute the parent's requests in order until it exits. This is the child's entry point.

    It ignores SIGINT, reserves the original stdin and stdout for messages, and sends other output
    and llama.cpp's errors to stderr.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets SIGINT too, and kills the child
    request_pipe = os.fdopen(os.dup(_STDIN_FD), "rb")
    reply_pipe = os.fdopen(os.dup(_STDOUT_FD), "wb")
    # On Windows, loading a DLL can hang while a thread is blocked on stdin.
    os.dup2(os.open(os.devnull, os.O_RDONLY), _STDIN_FD)
    os.dup2(_STDERR_FD, _STDOUT_FD)  # output from C code must not corrupt the replies

    from gguf_glue.engine.llama.log import error_listeners

    error_listeners.append(_print_error)
    requests: SimpleQueue[_Request] = SimpleQueue()
    _start_daemon_thread(_read_requests, request_pipe, requests)
    while True:
        _execute_request(requests.get(), reply_pipe)


def _read_requests(request_pipe: IO[bytes], requests: SimpleQueue[_Request]) -> None:
    """Enqueue requests until `request_pipe` closes, then exit the process, even within a batch.

    The pipe closes however the parent exits, so no child is orphaned.
    """
    try:
        while True:
            requests.put(pickle.load(request_pipe))
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)


def _execute_request(request: _Request, reply_pipe: IO[bytes]) -> None:
    """Run `request`, and write each item and then its completion or exception to `reply_pipe`.

    An exception other than GlueError gets the traceback as a note. A native crash on Windows exits
    the process instead.
    """
    try:
        for value in request.generator_function(*request.args, **request.kwargs):
            _write_message(reply_pipe, _Reply("yield", value))
        _write_message(reply_pipe, _Reply("done"))
    except Exception as error:
        if _is_windows_crash(error):
            _print_error(error)
            os._exit(1)
        if not isinstance(error, GlueError):
            error.add_note(f"In the worker process:\n{traceback.format_exc()}")
        _write_message(reply_pipe, _Reply("raise", error))


def _is_windows_crash(error: Exception) -> bool:
    """Return whether `error` is a native crash, which ctypes on Windows converts to an OSError.

    The state of llama.cpp is undefined after one.
    """
    return isinstance(error, OSError) and bool(re.match(_WINDOWS_CRASH_REGEX, str(error)))


def _yield_result(function: Callable[..., Any], args: Any, kwargs: Any) -> Iterator[Any]:
    """Yield `function(*args, **kwargs)` as the only item, so that a call can be streamed."""
    yield function(*args, **kwargs)


def _print_error(error: object) -> None:
    """Print `error` to stderr and flush it, so that the parent can quote it after a crash."""
    print(error, file=sys.stderr, flush=True)


def _start_daemon_thread(target: Callable[..., object], *args: object) -> Thread:
    thread = Thread(target=target, args=args, daemon=True)
    thread.start()
    return thread


def _write_message(pipe: IO[bytes], message: _Request | _Reply) -> None:
    """Write `message` to `pipe` as one pickle, and flush it. A pickling error writes nothing."""
    pipe.write(pickle.dumps(message))
    pipe.flush()
