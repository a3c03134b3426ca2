"""Warnings about metadata that a model file lacks."""

from pathlib import Path

import gguf
import pytest
from data_files import make_reviews, write_rows
from tiny_models import copy_with_patch

KEY_LENGTH_BYTES = 8  # a uint64 before each metadata key


def test_missing_chat_template_gives_plain_prompts_and_one_warning(cli, make_model, tiny_model):
    base_model = make_model("untemplated.gguf", chat_template=None)
    summary = cli.get_json("run", base_model, tiny_model, "--tasks", "demo_sentiment", "--limit", 4)
    assert [run["prompt"]["chat"] for run in summary["runs"]] == [False, True]
    (warning,) = [warning for warning in summary["warnings"] if "no chat template" in warning]
    assert "untemplated" in warning
    assert "tiny-F16" not in warning


@pytest.mark.slow
def test_missing_pre_tokenizer_gives_a_warning(cli, smollm_model):
    field = gguf.GGUFReader(smollm_model).fields["tokenizer.ggml.pre"]
    key_offset = field.offset + KEY_LENGTH_BYTES
    model_path = copy_with_patch(smollm_model, Path("legacy.gguf"), key_offset, b"x")
    summary = cli.get_json("run", model_path, "--tasks", write_rows(make_reviews(2)))
    model_path.unlink()  # pytest keeps its temporary directories, and this file is large
    warnings = summary["warnings"]
    assert any("pre-tokenizer" in warning and "legacy" in warning for warning in warnings)
