"""The worker process: results, exceptions and restarts."""

import os
from contextlib import closing
from itertools import count

import pytest

from gguf_glue.engine.worker_process import Worker
from gguf_glue.errors import ModelError

pytestmark = pytest.mark.processes


@pytest.fixture
def worker():
    with closing(Worker()) as worker:
        yield worker


def test_exception_is_reraised_and_the_process_is_reused(worker):
    process_id = worker.call("model.gguf", os.getpid)
    assert process_id != os.getpid()
    with pytest.raises(ValueError, match="seven"):
        worker.call("model.gguf", int, "seven")
    assert worker.call("model.gguf", os.getpid) == process_id


def test_process_is_restarted_after_a_crash_or_an_unfinished_stream(worker):
    with pytest.raises(ModelError, match=r"model\.gguf.*status 3"):
        worker.call("model.gguf", os._exit, 3)
    with closing(worker.stream("model.gguf", count, 5)) as stream:
        assert next(stream) == 5
    assert worker.call("model.gguf", int, "7") == 7


def test_process_is_restarted_after_a_reply_that_cannot_be_unpickled(worker):
    # Unpickling calls the constructor with the exception's `args`, which lack `timeout`.
    code = "from subprocess import TimeoutExpired; raise TimeoutExpired('x', timeout=1)"
    with pytest.raises(TypeError, match="timeout"):
        worker.call("model.gguf", exec, code, {})
    assert worker.call("model.gguf", int, "7") == 7
