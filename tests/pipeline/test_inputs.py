"""Resolving the arguments that name models."""

import shutil
from pathlib import Path

import pytest

import gguf_glue
from gguf_glue import UsageError


def test_missing_model_is_reported_before_any_model_is_scored(
    cli, tiny_model, sst2_options, decoded_batch_sizes
):
    message = cli.get_error("run", tiny_model, "absent.gguf", *sst2_options)
    assert "absent.gguf" in message
    assert "exist" in message
    assert not decoded_batch_sizes


def test_missing_model_is_reported_before_data_is_read(cli, tmp_path):
    assert "absent.gguf" in cli.get_error("run", "absent.gguf", "--data", tmp_path)


def test_model_named_directly_and_through_its_directory_is_scored_once(tiny_model):
    Path("models").mkdir()
    model = shutil.copy(tiny_model, "models")
    summary = gguf_glue.run(model, "models", tasks="demo_sentiment", limit=2)
    assert [run.model.name for run in summary.runs] == ["tiny-F16"]


def test_submit_rejects_a_directory_of_several_models(tiny_model, tmp_path):
    Path("models").mkdir()
    for file_name in ("a.gguf", "b.gguf"):
        shutil.copy(tiny_model, Path("models", file_name))
    with pytest.raises(UsageError, match="several models"):
        gguf_glue.submit("models", "out.zip", data=tmp_path)
