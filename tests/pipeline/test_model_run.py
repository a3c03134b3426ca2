"""No finished block is lost or scored twice, and no stale block is reused."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
from summary_json import get_results_files

import gguf_glue
from gguf_glue.common import scoring_version
from gguf_glue.store.writer import ResultsWriter
from gguf_glue.tasks.registry import PROMPTS_DIRECTORY

SST2_ROW_COUNT = 600
SST2_BLOCK_COUNT = 4


@pytest.fixture
def increment_scoring_version(monkeypatch):
    next_version = scoring_version.SCORING_VERSION + 1
    return lambda: monkeypatch.setattr(scoring_version, "SCORING_VERSION", next_version)


@pytest.fixture
def set_kernel_variable(monkeypatch):
    return lambda: monkeypatch.setenv("GGML_CUDA_CUBLAS_COMPUTE_TYPE", "f32")


@pytest.mark.parametrize(
    "change_fixture", ["simulate_rebuild", "increment_scoring_version", "set_kernel_variable"]
)
def test_engine_change_rescores_every_block_and_is_reported_as_another_back_end(
    cli, tiny_model, sst2_options, scored_block_keys, request, change_fixture
):
    (old_results_file,) = get_results_files(cli.get_json("run", tiny_model, *sst2_options))
    change_engine = request.getfixturevalue(change_fixture)
    change_engine()
    (new_results_file,) = get_results_files(cli.get_json("run", tiny_model, *sst2_options))
    assert len(set(scored_block_keys)) == 2 * SST2_BLOCK_COUNT
    (comparison,) = cli.get_json("compare", old_results_file, new_results_file)["comparisons"]
    assert "back end" in comparison["also_differs_in"]


def test_comment_in_engine_source_neither_rescores_nor_counts_as_another_back_end(
    cli, start_cli, tiny_model, make_model, sst2_options, tmp_path
):
    package_copy = tmp_path / "edited" / "gguf_glue"
    shutil.copytree(Path(gguf_glue.__file__).parent, package_copy)
    shutil.copytree(PROMPTS_DIRECTORY, package_copy / "prompts", dirs_exist_ok=True)
    with (package_copy / "engine" / "evaluate.py").open("a") as file:
        file.write("# This comment changes no output.\n")
    variables = {"PYTHONPATH": str(package_copy.parent)}
    probe = [sys.executable, "-c", "import gguf_glue; print(gguf_glue.__path__[0])"]
    imported_path = subprocess.check_output(probe, env=os.environ | variables, text=True)
    assert Path(imported_path.strip()) == package_copy

    def run_package_copy(*arguments):
        process = start_cli(*arguments, "--json", env=variables)
        stdout, stderr = process.communicate(timeout=100)
        assert process.returncode == 0, stderr
        return json.loads(stdout)

    (results_file,) = get_results_files(cli.get_json("run", tiny_model, *sst2_options))
    saved_content = Path(results_file).read_bytes()
    assert get_results_files(run_package_copy("run", tiny_model, *sst2_options)) == [results_file]
    assert Path(results_file).read_bytes() == saved_content

    (comparison,) = run_package_copy("compare", results_file, make_model(seed=1))["comparisons"]
    assert "back end" not in comparison["also_differs_in"]


@pytest.mark.parametrize(
    "change_file_metadata", [lambda path: path.chmod(0o600), os.utime], ids=["chmod", "touch"]
)
def test_model_whose_file_metadata_changes_during_the_run_is_scored(
    cli, make_model, sst2_options, run_after_first_call, change_file_metadata
):
    model = make_model()
    run_after_first_call(ResultsWriter, "save_block", lambda: change_file_metadata(model))
    assert cli.get_json("run", model, *sst2_options)["runs"][0]["examples"] == SST2_ROW_COUNT


def test_model_that_is_removed_during_the_run_is_named(
    cli, make_model, sst2_options, run_after_first_call
):
    model = make_model()
    run_after_first_call(ResultsWriter, "save_block", model.unlink)
    message = cli.get_error("run", model, *sst2_options)
    assert str(model) in message
    assert "deleted" in message


def test_run_saves_all_blocks_after_the_output_directory_is_deleted(
    cli, tiny_model, sst2_options, run_after_first_call, scored_block_keys
):
    run_after_first_call(ResultsWriter, "save_block", lambda: shutil.rmtree("results"))
    first_summary = cli.get_json("run", tiny_model, *sst2_options)
    assert cli.get_json("run", tiny_model, *sst2_options) == first_summary
    assert len(scored_block_keys) == SST2_BLOCK_COUNT


def test_run_interrupted_after_the_output_directory_is_deleted_rescores_only_the_lost_block(
    cli, tiny_model, sst2_options, run_after_first_call, scored_block_keys
):
    run_after_first_call(ResultsWriter, "save_block", lambda: shutil.rmtree("results"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ResultsWriter, "finish", Mock(side_effect=KeyboardInterrupt))
        assert cli("run", tiny_model, *sst2_options).exit_code == 1
    assert cli.get_json("run", tiny_model, *sst2_options)["runs"][0]["examples"] == SST2_ROW_COUNT
    assert scored_block_keys[SST2_BLOCK_COUNT:] == scored_block_keys[:1]


def test_block_key_depends_on_a_data_files_content_but_not_its_name_or_other_tasks(
    cli, tiny_model, scored_block_keys
):
    rows = (f"{'cold ' * (index % 7)}{index},{'ab'[index % 2]}\n" for index in range(60))
    content = "text,label\n" + "".join(rows)
    Path("a.csv").write_text(content)
    Path("b.csv").write_text(content)
    Path("other").mkdir()
    Path("other/a.csv").write_text(f"{content}x,a\n")
    for tasks in ("a.csv", "b.csv", "other/a.csv", "other/a.csv,a.csv"):
        cli.get_json("run", tiny_model, "--tasks", tasks, "--limit", 59)
    assert len(scored_block_keys) == 2
