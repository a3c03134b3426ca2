"""Downloading datasets from a mock hub."""

from pathlib import Path

import pytest


@pytest.fixture
def run_tasks(run_with_hub, tiny_model):
    """Like `run_with_hub`, for `run` with the tiny model on the given --tasks."""

    def run_command(tasks, **options):
        return run_with_hub("run", tiny_model, "--tasks", tasks, **options)

    return run_command


@pytest.mark.slow
def test_glue_from_hub_matches_local_data_and_is_cached(
    run_tasks, mock_hub, cli, tiny_model, glue_data
):
    files = {
        path.relative_to(glue_data).as_posix(): path.read_bytes() for path in glue_data.glob("*/*")
    }
    files["sst2/train-00000-of-00001.parquet"] = b"-"
    mock_hub.add("datasets", "nyu-mll/glue", files)

    first_result = run_tasks("sst2,mnli")
    assert first_result.exit_code == 0, first_result.stderr
    local_summary = cli.get_json("run", tiny_model, "--tasks", "sst2,mnli", "--data", glue_data)
    assert first_result.document == local_summary
    assert not any("train" in url or "qqp" in url for url in mock_hub.requests)

    mock_hub.requests.clear()
    assert run_tasks("sst2,mnli").stdout == first_result.stdout
    assert not any("glue" in url for url in mock_hub.requests)
    assert run_tasks("rte").exit_code == 0


@pytest.mark.parametrize("is_listening", [False, True], ids=["refused", "timeout"])
@pytest.mark.slow
def test_unreachable_hub_without_cache_suggests_data_option(
    run_tasks, unserved_socket, is_listening
):
    if is_listening:
        unserved_socket.listen()
    _, port = unserved_socket.getsockname()
    result = run_tasks("glue", port=port)
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.startswith("Error: ")
    assert "nyu-mll/glue" in result.error_message
    assert "--data DIR" in result.error_message


def test_task_file_loads_hub_dataset_and_names_missing_repo(run_tasks, mock_hub):
    csv_content = b"question,a,b,answer\nIs ice cold?,yes,no,A\nIs fire cold?,yes,no,B\n"
    mock_hub.add("datasets", "someone/quiz", {"test.csv": csv_content})
    task_yaml = "data: {repo: someone/quiz, split: test}\nchoices: '[a, b]'\nlabel: answer"
    Path("quiz.yaml").write_text(task_yaml)
    result = run_tasks("quiz.yaml")
    assert result.exit_code == 0, (result.stderr, mock_hub.requests)
    assert result.document["runs"][0]["tasks"]["quiz"]["examples"] == 2

    Path("quiz.yaml").write_text(task_yaml.replace("someone/quiz", "someone/absent"))
    result = run_tasks("quiz.yaml")
    assert result.exit_code == 1
    assert "someone/absent" in result.error_message


def test_row_limit_applies_to_hub_dataset(run_tasks, mock_hub):
    mock_hub.add("datasets", "someone/huge", {"test.csv": b"text,label\n" + b"a,b\n" * 1_000_001})
    Path("huge.yaml").write_text("data: {repo: someone/huge, split: test}")
    assert "1,000,000" in run_tasks("huge.yaml").error_message
