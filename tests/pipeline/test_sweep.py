"""How `sweep` generates, reuses and deletes its quantized files."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from gguf_glue.errors import ResourceError
from gguf_glue.models.quantize.quantizer import Quantizer
from gguf_glue.pipeline.model_run import ModelRunner

MODELS_DIRECTORY = Path("results/models")


@pytest.fixture
def build_arguments(tiny_model, glue_data):
    """A function that returns the arguments of a short sweep over `quants`."""

    def build_sweep_arguments(quants, *options, model=tiny_model):
        task_options = "--data", glue_data, "--tasks", "wnli", "--limit", 30
        return "sweep", model, "--quants", quants, *task_options, *options

    return build_sweep_arguments


def read_model_mtimes():
    """Return the modification time of each kept model, by path."""
    return {path: path.stat().st_mtime_ns for path in MODELS_DIRECTORY.iterdir()}


def list_generated_files():
    """Return the paths of all kept and temporary models."""
    return list(Path("results").rglob("*.gguf"))


def set_free_disk_space(monkeypatch, free_bytes):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=free_bytes))


def test_repeated_sweep_quantizes_and_decodes_nothing(cli, build_arguments, decoded_batch_sizes):
    arguments = build_arguments("q8_0, Q4_0")
    summary = cli.get_json(*arguments)
    comparisons = summary["comparisons"]
    assert [comparison["candidate"] for comparison in comparisons] == ["tiny-Q8_0", "tiny-Q4_0"]
    assert [comparison["also_differs_in"] for comparison in comparisons] == [[], []]

    original_mtimes = read_model_mtimes()
    decoded_batch_sizes.clear()
    assert cli.get_json(*arguments) == summary
    assert not decoded_batch_sizes
    assert read_model_mtimes() == original_mtimes


def test_no_keep_deletes_only_new_files_and_reuses_their_results(
    cli, build_arguments, decoded_batch_sizes
):
    cli.get_json(*build_arguments("Q8_0"))
    arguments = build_arguments("Q8_0,Q4_0", "--no-keep")
    summary = cli.get_json(*arguments)
    assert list_generated_files() == [MODELS_DIRECTORY / "tiny-Q8_0.gguf"]

    decoded_batch_sizes.clear()
    assert cli.get_json(*arguments) == summary
    assert not decoded_batch_sizes


@pytest.mark.parametrize("keep_option", ["--keep", "--no-keep"])
def test_unrelated_file_with_the_output_name_is_not_overwritten(
    cli, build_arguments, tiny_model, keep_option
):
    MODELS_DIRECTORY.mkdir(parents=True)
    existing_path = Path(shutil.copy(tiny_model, MODELS_DIRECTORY / "tiny-Q4_0.gguf"))
    summary = cli.get_json(*build_arguments("Q4_0", keep_option))
    assert "Q4_0" in summary["runs"][1]["model"]["tensor_types"]
    assert existing_path.read_bytes() == tiny_model.read_bytes()


def test_changed_source_is_quantized_again(cli, build_arguments, make_model):
    base_model_digests = set()
    for seed in (0, 1):  # both models have the same path
        summary = cli.get_json(*build_arguments("Q8_0", model=make_model(seed=seed)))
        base_model_digests.add(summary["runs"][1]["model"]["base_model"])
    assert len(base_model_digests) == 2
    assert len(list(MODELS_DIRECTORY.rglob("*.gguf"))) == 2


def test_failed_write_leaves_no_file(cli, build_arguments, monkeypatch):
    def write_partial_file(_quantizer, _source_path, _recipe, output_path):
        output_path.write_bytes(b"GGUF")
        raise OSError("No space left on device")

    monkeypatch.setattr(Quantizer, "write_file", write_partial_file)
    assert "No space left" in cli.get_error(*build_arguments("Q8_0"))
    assert not list(MODELS_DIRECTORY.iterdir())


def test_disk_space_is_checked_before_scoring(
    cli, build_arguments, tiny_model, monkeypatch, decoded_batch_sizes
):
    set_free_disk_space(monkeypatch, 0.7 * tiny_model.stat().st_size)  # enough for one of the two
    assert "--no-keep" in cli.get_error(*build_arguments("Q8_0,Q5_0"))
    assert not decoded_batch_sizes
    assert len(cli.get_json(*build_arguments("Q8_0,Q5_0", "--no-keep"))["runs"]) == 3


@pytest.mark.parametrize("error", [KeyboardInterrupt, ResourceError("no memory")])
def test_no_keep_file_survives_interruption_and_is_reused_then_deleted(
    cli, build_arguments, monkeypatch, error
):
    original_score = ModelRunner._score

    def raise_for_generated_model(runner, *arguments):
        if runner.metadata is None:  # the file did not exist when the runner was created
            raise error
        return original_score(runner, *arguments)

    arguments = build_arguments("Q8_0", "--no-keep")
    with monkeypatch.context() as patch:
        patch.setattr(ModelRunner, "_score", raise_for_generated_model)
        interrupted_result = cli(*arguments)
    assert interrupted_result.exit_code == 1
    assert "Quantizing" in interrupted_result.stderr
    assert len(list_generated_files()) == 1

    set_free_disk_space(monkeypatch, 1000)  # the existing file must count as available space
    resumed_result = cli(*arguments)
    assert resumed_result.exit_code == 0
    assert "Quantizing" not in resumed_result.stderr
    assert not list_generated_files()
