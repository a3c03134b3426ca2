"""End to end, with real processes: crashes, signals, a full disk and concurrent runs."""

import json
import os
import random
import resource
import signal
import sqlite3
import subprocess
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from fake_glue import generate_sentence, write_split
from summary_json import get_results_files

import gguf_glue
from gguf_glue.engine.llama.quantize import quantize
from gguf_glue.engine.worker_process import Worker
from gguf_glue.errors import ModelError
from gguf_glue.store.reader import read_run

pytestmark = pytest.mark.processes

RUN_TIMEOUT_SECONDS = 100
EXIT_TIMEOUT_SECONDS = 10
POLL_INTERVAL_SECONDS = 0.005


@pytest.fixture
def crashing_model(make_model):
    """A model that fails llama.cpp's assertion that it uses no more experts than it has."""
    settings = {"{arch}.expert_used_count": 9}
    return make_model("crashing.gguf", architecture="qwen3moe", settings=settings)


@pytest.fixture
def long_run_command(tiny_model, tmp_path):
    """A `run` of 8 blocks. Its weights are quantized, so another batching would change logprobs."""
    rng = random.Random(0)
    row_count = 2000
    sentences = [" ".join(generate_sentence(rng) for _ in range(4)) for _ in range(row_count)]
    labels = [index % 2 for index in range(row_count)]
    write_split(tmp_path, "sst2", {"sentence": sentences, "label": labels})
    quantize(tiny_model, tmp_path / "q4.gguf", "Q4_0", {}, 1)
    return "run", "q4.gguf", "--data", tmp_path, "--tasks", "sst2", "--threads", 1, "--json"


def wait_for_logprobs(process):
    """Wait for a `long_run_command` process to succeed, and return its saved logprobs."""
    stdout, stderr = process.communicate(timeout=RUN_TIMEOUT_SECONDS)
    assert process.returncode == 0, stderr
    (results_file,) = get_results_files(json.loads(stdout))
    return read_run(Path(results_file)).results["sst2"].outputs["logprobs"]


def wait_until(condition, timeout_seconds=60):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(POLL_INTERVAL_SECONDS)


def list_results_files():
    return list(Path("results").glob("*.sqlite"))


def get_results_mtimes():
    return [path.stat().st_mtime_ns for path in list_results_files()]


def has_results_changed(earlier_mtimes):
    return get_results_mtimes() != earlier_mtimes


def has_process_group_exited(process):
    """Return whether the group that `process` leads has no member left but zombies."""
    lines = subprocess.check_output(["ps", "-A", "-o", "pgid=,stat="], text=True).splitlines()
    states = [state for group_id, state in map(str.split, lines) if int(group_id) == process.pid]
    return all("Z" in state for state in states)


def test_crash_names_the_model_and_cause_and_other_models_are_scored(
    cli, tiny_model, glue_data, crashing_model
):
    options = "--data", glue_data, "--tasks", "wnli", "--limit", 30, "--json"
    result = cli("compare", tiny_model, crashing_model, f"{tiny_model}@kv=q8_0", *options)
    summary = json.loads(result.stdout)
    assert result.exit_code == 1
    assert [c["candidate"] for c in summary["comparisons"]] == ["tiny-F16@kv=q8_0"]
    (failure,) = summary["failures"]
    assert str(crashing_model) in failure
    assert "GGML_ASSERT" in failure
    assert f"Error: {failure}" in result.stderr


def test_failed_reference_gives_no_summary_but_candidates_are_saved(
    tiny_model, glue_data, crashing_model
):
    candidates = tiny_model, f"{tiny_model}@kv=q8_0"
    with pytest.raises(gguf_glue.IncompleteError, match="results are saved") as error:
        gguf_glue.compare(crashing_model, *candidates, data=glue_data, tasks="wnli")
    assert error.value.summary is None
    assert len(list_results_files()) == 2


def test_crash_message_excludes_an_earlier_models_log(cli, glue_data, make_model, crashing_model):
    unloadable_model = make_model(architecture="novel")
    options = "--data", glue_data, "--tasks", "wnli"
    message = cli.get_error("run", unloadable_model, crashing_model, *options)
    load_error, _, crash_error = message.partition(str(crashing_model))
    assert "novel" in load_error
    assert "GGML_ASSERT" in crash_error
    assert "novel" not in crash_error


def test_windows_access_violation_is_a_model_error_and_the_worker_recovers():
    statement = "raise OSError('exception: access violation reading 0x0')"
    with closing(Worker()) as worker:
        with pytest.raises(ModelError, match=r"m\.gguf.*access violation"):
            worker.call("m.gguf", exec, statement, {})
        assert worker.call("next.gguf", int, "7") == 7


def test_unloadable_library_error_has_rebuild_instructions(start_cli, tmp_path):
    for file_name in ("libllama.so", "libllama.dylib"):
        Path(file_name).write_text("not a library")
    _, stderr = start_cli("info", env={"LLAMA_CPP_LIB_PATH": str(tmp_path)}).communicate()
    assert stderr.startswith("Error: ")
    assert "libllama" in stderr
    assert "CMAKE_ARGS" in stderr


@pytest.mark.slow
def test_run_resumed_after_sigkill_equals_uninterrupted_run(start_cli, long_run_command):
    expected = wait_for_logprobs(start_cli(*long_run_command, "--out", "uninterrupted"))
    exit_codes = []
    for delay_seconds in (0, 0.05, 0.2):  # 0 is likely to interrupt a transaction
        mtimes = get_results_mtimes()
        process = start_cli(*long_run_command)
        wait_until(partial(has_results_changed, mtimes))
        time.sleep(delay_seconds)
        process.kill()
        exit_codes.append(process.wait())
        wait_until(partial(has_process_group_exited, process), timeout_seconds=5)
    assert exit_codes[0] == -signal.SIGKILL
    np.testing.assert_array_equal(wait_for_logprobs(start_cli(*long_run_command)), expected)


def test_sigint_stops_within_a_batch_and_leaves_no_process(start_cli, smollm_model):
    def restore_sigint_handler():  # a shell's background jobs inherit an ignored SIGINT
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    # Decoding the prefix alone takes a minute with these options.
    options = "--tasks", "demo", "--wordings", 1, "--depth", 7000, "--threads", 1
    process = start_cli("run", smollm_model, *options, preexec_fn=restore_sigint_handler)
    assert process.stderr.readline().startswith("Scoring")
    time.sleep(1)
    os.killpg(process.pid, signal.SIGINT)
    _, stderr = process.communicate(timeout=EXIT_TIMEOUT_SECONDS)
    assert process.returncode == 1
    assert "Traceback" not in stderr
    assert has_process_group_exited(process)


def test_sigterm_deletes_partial_files_and_leaves_no_process(start_cli, smollm_model):
    options = "--tasks", "demo_answers", "--limit", 1, "--shots", 0, "--threads", 1
    process = start_cli("sweep", smollm_model, "--quants", "Q4_K_M", "--no-keep", *options)
    wait_until(lambda: list(Path("results").glob("scratch/*/.*.partial")))
    process.terminate()
    _, stderr = process.communicate(timeout=EXIT_TIMEOUT_SECONDS)
    assert process.returncode == 1
    assert stderr.strip().endswith("Aborted!")
    assert not [path for path in Path("results/scratch").rglob("*") if path.is_file()]
    assert has_process_group_exited(process)


@pytest.mark.slow
def test_full_disk_is_an_error_and_the_repeated_run_resumes(start_cli, long_run_command):
    expected = wait_for_logprobs(start_cli(*long_run_command, "--out", "unlimited"))
    (complete_file,) = Path("unlimited").glob("*.sqlite")
    max_file_bytes = complete_file.stat().st_size - 8192

    def set_file_size_limit():  # Python ignores SIGXFSZ, so a write past the limit fails
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))

    process = start_cli(*long_run_command, preexec_fn=set_file_size_limit)
    _, stderr = process.communicate()
    assert process.returncode == 1
    assert "Traceback" not in stderr
    assert "disk space" in stderr
    with closing(sqlite3.connect(list_results_files()[0])) as database:
        (block_count,) = database.execute("SELECT count(*) FROM blocks").fetchone()
    assert block_count > 1
    np.testing.assert_array_equal(wait_for_logprobs(start_cli(*long_run_command)), expected)


def test_concurrent_sweeps_quantize_and_score_each_file_once(start_cli, tiny_model, glue_data):
    options = "--data", glue_data, "--tasks", "sst2", "--limit", 600, "--threads", 1, "--json"
    first_process = start_cli("sweep", tiny_model, "--quants", "Q8_0,Q4_0", *options)
    second_process = start_cli("sweep", tiny_model, "--quants", "Q4_0,Q8_0", *options)
    first_stdout, first_stderr = first_process.communicate(timeout=RUN_TIMEOUT_SECONDS)
    second_stdout, second_stderr = second_process.communicate(timeout=RUN_TIMEOUT_SECONDS)
    assert (first_process.returncode, second_process.returncode) == (0, 0)
    assert json.loads(first_stdout)["runs"][1] == json.loads(second_stdout)["runs"][2]
    log = first_stderr + second_stderr
    assert log.count("Quantizing") == 2
    assert log.count("already scored") == 3
