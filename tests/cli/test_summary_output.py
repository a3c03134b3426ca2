"""The exit codes of --check."""

import shutil
from pathlib import Path

import gguf
import pytest
from report_parsing import collapse_whitespace


def test_check_exits_with_4_if_the_reference_is_at_chance(cli, tiny_model, glue_data):
    models = [tiny_model, f"{tiny_model}@kv=q8_0"]
    arguments = ["compare", *models, "--data", glue_data, "--tasks", "sst2", "--limit", 99]
    (comparison,) = cli.get_json(*arguments)["comparisons"]  # exits with 0
    assert comparison["verdict"] == "undecided"
    assert comparison["judged"] == []
    result = cli(*arguments, "--check")
    assert result.exit_code == 4
    assert "guessing" in result.stdout


@pytest.mark.slow
def test_check_exits_with_3_for_damaged_tensors(cli, smollm_model):
    damaged_model = shutil.copy(smollm_model, "damaged.gguf")
    for tensor in gguf.GGUFReader(damaged_model, "r+").tensors:
        if "attn_v" in tensor.name:
            tensor.data[:] = 0
    options = ["--tasks", "demo_sentiment", "--limit", 60, "--check"]
    result = cli("compare", smollm_model, damaged_model, *options)
    Path(damaged_model).unlink()
    assert result.exit_code == 3
    assert "damaged got worse" in collapse_whitespace(result.stdout)
