"""Resolving directories, sharded models and files with no extension."""

import shutil
from pathlib import Path

import gguf
import pytest
from tiny_models import write_and_close

from gguf_glue.common import hub_client
from gguf_glue.engine.llama.quantize import quantize


@pytest.fixture
def list_scored_models(cli, glue_data):
    """A function that runs a command on WNLI and returns the model names in order."""

    def run_command(*arguments):
        summary = cli.get_json(*arguments, "--data", glue_data, "--tasks", "wnli", "--limit", 30)
        return [run["model"]["name"] for run in summary["runs"]]

    return run_command


@pytest.fixture
def repo_directory(tiny_model, make_model):
    """A directory like a downloaded repo. File names reveal neither precision nor file kind."""
    directory = Path("models")
    (directory / "full").mkdir(parents=True)
    make_model(directory / "full/z.gguf", split_max_tensors=12)
    quantize(tiny_model, directory / "a.gguf", "Q4_0", {}, 1)
    quantize(tiny_model, directory / "b.GGUF", "Q8_0", {}, 1)
    write_and_close(gguf.GGUFWriter(directory / "vision.gguf", "clip"), None)
    imatrix_writer = gguf.GGUFWriter(directory / "calibration.gguf", "llama")
    imatrix_writer.add_type("imatrix")
    write_and_close(imatrix_writer, None)
    for unrelated_name in ("README", "._a.gguf", "config.json"):
        (directory / unrelated_name).write_text("text")
    return directory


def test_directory_is_ordered_by_precision(list_scored_models, repo_directory):
    assert list_scored_models("compare", repo_directory) == ["z", "b", "a"]


def test_reference_inside_directory_is_not_also_a_candidate(list_scored_models, repo_directory):
    shutil.rmtree(repo_directory / "full")
    reference_path = repo_directory / "a.gguf"
    assert list_scored_models("compare", reference_path, repo_directory) == ["a", "b"]
    assert list_scored_models("compare", reference_path.absolute(), repo_directory) == ["a", "b"]


def test_all_shards_as_arguments_resolve_to_one_model(list_scored_models, repo_directory):
    assert list_scored_models("run", *sorted(repo_directory.glob("full/*"))) == ["z"]


def test_missing_shard_error_names_the_shard(cli, repo_directory):
    (repo_directory / "full/z-00002-of-00002.gguf").unlink()
    assert "z-00002-of-00002.gguf does not exist" in cli.get_error("compare", repo_directory)


def test_sweep_quantizes_most_precise_model_in_directory(list_scored_models, repo_directory):
    assert list_scored_models("sweep", repo_directory, "--quants", "Q5_0") == ["z", "z-Q5_0"]


def test_directory_with_different_base_models_can_be_run_but_not_compared(
    cli, list_scored_models, repo_directory, make_model
):
    make_model(repo_directory / "other.gguf", seed=1)
    error = cli.get_error("compare", repo_directory)
    assert "different models" in error
    assert "other.gguf" in error
    assert len(list_scored_models("run", repo_directory)) == 4


def test_empty_directory_is_an_error(cli):
    Path("empty").mkdir()
    error = cli.get_error("compare", "empty")
    assert error.startswith("empty ")
    assert "no GGUF" in error


def test_compare_of_directory_with_one_model_is_a_usage_error(cli, tiny_model):
    assert "one model" in cli.get_error("compare", tiny_model.parent, exit_code=2)


def test_ollama_blob_is_named_from_its_metadata(list_scored_models, make_model):
    Path("blobs").mkdir()
    blob_name = "sha256-" + "1234abcd" * 8
    blob_path = make_model(f"blobs/{blob_name}", settings={"general.name": "../Tiny 1.5B"})
    template_blob_path = Path("blobs/sha256-" + "0" * 64)
    template_blob_path.write_text("{{ .Prompt }}")
    assert list_scored_models("run", blob_path) == ["Tiny-1.5B-1234abcd"]
    assert list_scored_models("run", "blobs") == ["Tiny-1.5B-1234abcd"]


def test_other_file_without_extension_keeps_its_file_name(list_scored_models, tiny_model):
    assert list_scored_models("run", shutil.copy(tiny_model, "plain")) == ["plain"]


@pytest.mark.usefixtures("repo_directory")
@pytest.mark.parametrize("argument", ["absent/model.gguf", "models/typo"])
def test_mistyped_path_is_not_sent_to_the_hub(cli, monkeypatch, argument):
    monkeypatch.setattr(hub_client, "list_files", lambda repo: pytest.fail(f"requested {repo}"))
    assert f"{argument} does not exist" in cli.get_error("run", argument)
