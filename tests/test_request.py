"""Validation of a call's options, before any model is scored."""

import math
from pathlib import Path

import pytest

from gguf_glue import GlueError, UsageError, defaults
from gguf_glue.request import build_request


@pytest.mark.parametrize(
    ("command", "is_comparison"),
    [("run", False), ("compare", True), ("sweep", True), ("submit", False), ("report", False)],
)
def test_only_compare_and_sweep_are_comparisons(command, is_comparison):
    assert build_request(command, ["m.gguf"], {}, quants="Q8_0").is_comparison == is_comparison


def test_request_holds_only_the_passed_options_with_parsed_values():
    request = build_request("compare", ["a", "b"], {"limit": "20", "fit": "1G", "seed": None})
    assert request.arguments == ("a", "b")
    assert request.options == {"limit": 20, "fit": 1 << 30}
    assert request.margin is None
    assert request.output_directory == Path(defaults.OUTPUT_DIRECTORY)


@pytest.mark.parametrize("margin", [0, -1, math.inf, math.nan])
def test_margin_must_be_positive_and_finite(margin):
    with pytest.raises(UsageError, match=f"--margin .*{margin}"):
        build_request("compare", ["a", "b"], {}, margin=margin)


@pytest.mark.parametrize(
    ("command", "options", "expected_pattern"),
    [
        ("run", {"text": "chat", "max_kl": 1}, "--max-kl .*`compare`"),
        ("run", {"fit": "1G"}, "--fit .*`compare`"),
        ("submit", {"fit": "1G"}, "--fit .*`compare`"),
        ("run", {"text_tokens": 100}, "--text-tokens .*--text chat"),
        ("compare", {"tasks": "rte", "max_kl": 1}, "--max-kl .*--text chat"),
        ("report", {"tasks": "rte", "max_kl": 1}, "--max-kl .*--text chat"),
        ("compare", {"text": "chat", "predictions": "p.jsonl"}, "--predictions .*--tasks"),
    ],
)
def test_option_without_effect_is_rejected_with_a_remedy(command, options, expected_pattern):
    with pytest.raises(UsageError, match=expected_pattern):
        build_request(command, ["a", "b"], options)


@pytest.mark.parametrize("command", ["compare", "sweep", "report"])
def test_text_options_apply_to_the_default_text_if_tasks_are_not_passed(command):
    request = build_request(command, ["a"], {"max_kl": 0.1}, quants="Q8_0")
    assert request.options == {"max_kl": 0.1}


def test_system_file_is_read_and_the_original_argument_is_kept():
    Path("system.txt").write_text("Be brief.\n")
    request = build_request("run", ["a"], {"system": "@system.txt"})
    assert request.options["system"] == "Be brief."
    assert request.system_argument == "@system.txt"


@pytest.mark.parametrize(
    ("system", "expected_term"),
    [(" ", "empty"), ("@absent", "absent"), ("rows.csv", "--system @rows.csv")],
)
def test_mistaken_system_argument_is_rejected(system, expected_term):
    Path("rows.csv").write_text("text,label\n")
    with pytest.raises(UsageError, match=expected_term):
        build_request("run", ["a"], {"system": system})


def test_quants_are_parsed_into_distinct_recipes():
    request = build_request("sweep", ["a"], {}, quants=["q8_0, Q4_0", "Q8_0"])
    assert [str(recipe) for recipe in request.recipes] == ["Q8_0", "Q4_0"]


def test_missing_imatrix_file_is_rejected():
    with pytest.raises(GlueError, match=r"--imatrix absent\.gguf"):
        build_request("sweep", ["a"], {}, quants="Q8_0", imatrix="absent.gguf")


@pytest.mark.parametrize(
    ("option", "value", "expected_terms"),
    [
        ("--tasks", "sst", ["Did you mean 'sst2'?"]),
        ("--tasks", "mnil", ["Did you mean 'mnli'?"]),
        ("--tasks", ",", ["--tasks"]),
        ("--prompt", "lmeval", ["Did you mean 'lm-eval'?"]),
        ("--shots", "9", ["--shots", " 8"]),
        ("--limit", "0", ["--limit", "greater than 0", "'all'"]),
        ("--limit", "many", ["--limit", "'many'"]),
        ("--gpu-layers", "-1", ["--gpu-layers", "-1"]),
        ("--max-vram", "12", ["--max-vram", "12G"]),
        ("--method", "guess", ["--method", "'logits'", "'generate'"]),
        ("--method", "text", ["--method", "'logits'", "'generate'"]),
        ("--threads", "0", ["--threads"]),
    ],
)
def test_invalid_run_option_exits_with_code_2(
    cli, tiny_model, glue_data, option, value, expected_terms
):
    options = {"--data": glue_data, "--tasks": "sst2", option: value}
    arguments = [argument for pair in options.items() for argument in pair]
    message = cli.get_error("run", tiny_model, *arguments, exit_code=2)
    for term in expected_terms:
        assert term in message


@pytest.mark.parametrize(
    ("options", "expected_terms"),
    [
        (["--tasks", "rte", "--max-kl", 1], ["--max-kl", "--text"]),
        (["--text", "chat", "--check"], ["--check", "--max-kl"]),
        (["--max-kl", "nan"], ["--max-kl", "nan"]),
    ],
)
def test_invalid_compare_option_exits_with_code_2(cli, tiny_model, options, expected_terms):
    message = cli.get_error("compare", tiny_model, tiny_model, *options, exit_code=2)
    for term in expected_terms:
        assert term in message


@pytest.mark.parametrize(
    ("arguments", "options", "quoted_value"),
    [((["a", "b"],), {}, r"\['a', 'b'\]"), ((None,), {}, "None"), (("a",), {"margin": "5"}, "'5'")],
)
def test_argument_of_the_wrong_type_is_a_usage_error(arguments, options, quoted_value):
    with pytest.raises(UsageError, match=quoted_value):
        build_request("compare", arguments, {}, **options)
