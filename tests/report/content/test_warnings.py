"""Warnings that qualify a result."""

import pytest


@pytest.mark.parametrize(
    ("model_changes", "difference"),
    [
        ({"seed": 1}, "base model"),
        ({"add_bos": False}, "tokenizer"),
        ({"chat_template": None}, "chat template"),
    ],
)
def test_differences_other_than_precision_are_flagged(
    cli, tiny_model, glue_data, make_model, model_changes, difference
):
    models = [tiny_model, make_model(**model_changes)]
    arguments = ["compare", *models, "--data", glue_data, "--tasks", "wnli", "--limit", 30]
    assert cli.get_json(*arguments)["comparisons"][0]["also_differs_in"] == [difference]
    assert f"other {difference}" in cli(*arguments).stdout
    # The lm-eval prompt uses no chat template.
    assert "other chat template" not in cli(*arguments, "--prompt", "lm-eval").stdout


def test_only_the_model_with_improbable_answers_is_flagged(cli, tiny_model, smollm_model):
    output = cli("run", tiny_model, smollm_model, "--tasks", "demo_sentiment", "--limit", 2).stdout
    assert "trust tiny-F16 on demo_sentiment" in output
    assert output.count("trust") == 1
