"""End to end: an invalid model or data file gives one error that names its cause, and no score."""

import re
from pathlib import Path

import gguf
import pyarrow as pa
import pytest
from fake_glue import write_split
from tiny_models import write_and_close


@pytest.fixture
def get_run_error(cli, glue_data):
    """A function that returns the error message of `run` on SST-2."""

    def run_expecting_error(*models, data=glue_data):
        return cli.get_error("run", *models, "--tasks", "sst2", "--data", data)

    return run_expecting_error


@pytest.mark.parametrize("kept_fraction", [0.001, 0.02, 0.999])
def test_truncated_model_is_rejected(get_run_error, tiny_model, kept_fraction, capfd):
    content = tiny_model.read_bytes()
    Path("partial.gguf").write_bytes(content[: int(kept_fraction * len(content))])
    message = get_run_error("partial.gguf")
    assert "partial.gguf" in message
    assert "truncated" in message
    assert capfd.readouterr().err == ""  # the C library prints nothing either


@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>"])
def test_file_without_gguf_magic_is_rejected(get_run_error, content):
    Path("page.gguf").write_bytes(content)
    message = get_run_error("page.gguf")
    assert "page.gguf" in message
    assert "not a GGUF" in message


@pytest.mark.parametrize(
    ("model_arguments", "expected_terms"),
    [
        ({"architecture": "dream"}, {"dream", "diffusion"}),
        ({"architecture": "t5encoder"}, {"t5encoder", "encoder"}),
        ({"architecture": "bert", "settings": {"{arch}.attention.causal": False}}, {"encoder"}),
        ({"settings": {"{arch}.pooling_type": 3}}, {"embedding", "reranking"}),
        ({"architecture": "clip"}, {"projector"}),
        ({"settings": {"general.type": "adapter"}}, {"LoRA"}),
    ],
)
def test_unsupported_model_kind_is_named(
    get_run_error, make_model, model_arguments, expected_terms
):
    message = get_run_error(make_model(**model_arguments))
    assert expected_terms <= set(re.findall(r"\w+", message))


def test_unknown_architecture_reports_llama_cpp_error(get_run_error, make_model):
    assert "unknown model architecture" in get_run_error(make_model(architecture="novel"))


def test_model_without_weights_is_rejected(get_run_error):
    write_and_close(gguf.GGUFWriter("vocabulary.gguf", "llama"), None)
    message = get_run_error("vocabulary.gguf")
    assert "vocabulary.gguf" in message
    assert "weights" in message


def test_nan_logit_fails_and_saves_no_results(get_run_error, make_model):
    assert "NaN" in get_run_error(make_model(has_nan_logits=True))
    assert not list(Path("results").glob("*.sqlite"))


def test_prompt_longer_than_trained_context_is_reported_before_scoring(
    get_run_error, tiny_model, make_model, tmp_path, decoded_batch_sizes
):
    write_split(tmp_path, "sst2", {"sentence": ["a", "the " * 900, "b"], "label": [0, 1, 0]})
    message = get_run_error(tiny_model, make_model(context=800), data=tmp_path)
    assert "sst2 row 1 " in message
    assert re.search(r"\b1,\d{3} tokens", message)
    assert "other.gguf" in message
    assert re.search(r"\b800\b", message)
    assert not decoded_batch_sizes


def test_split_without_rows_is_rejected(get_run_error, tiny_model):
    columns = {"sentence": pa.array([], pa.string()), "label": pa.array([], pa.int64())}
    data_directory = write_split(Path("data"), "sst2", columns)
    assert "empty" in get_run_error(tiny_model, data=data_directory)


def test_split_without_labels_is_rejected(get_run_error, tiny_model):
    columns = {"sentence": ["a"], "label": [-1]}
    data_directory = write_split(Path("data"), "sst2", columns, ["negative", "positive"])
    assert "unlabelled" in get_run_error(tiny_model, data=data_directory)


def test_data_directory_without_the_task_names_the_expected_files(
    get_run_error, tiny_model, tmp_path
):
    assert "sst2/validation-*.parquet" in get_run_error(tiny_model, data=tmp_path)
