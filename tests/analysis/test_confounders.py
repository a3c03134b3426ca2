import shutil
from dataclasses import replace

import gguf
import pytest
from synthetic_runs import BALANCED_GOLD, make_balanced_run, make_logprobs, summarize

SMALL_SAMPLE = "--tasks", "demo_sentiment", "--limit", 6


def copy_with_edited_metadata(model_path, key, transform):
    """Return the path of a copy in which `transform` was applied to the last value of `key`."""
    edited_path = shutil.copy(model_path, "edited.gguf")
    field = gguf.GGUFReader(edited_path, "r+").fields[key]
    last_value = field.parts[field.data[-1]]
    last_value[0] = transform(last_value[0])
    return edited_path


def test_device_is_a_confounder_but_thread_count_is_not():
    runs = []
    changes_by_name = {"reference": {}, "threads": {"threads": 9}, "gpu": {"devices": ("a GPU",)}}
    for name, changes in changes_by_name.items():
        run = make_balanced_run(name, make_logprobs(BALANCED_GOLD))
        runs.append(replace(run, settings=replace(run.settings, **changes)))
    comparisons = summarize(runs, margin=2).comparisons
    assert [comparison.also_differs_in for comparison in comparisons] == [[], ["back end"]]


@pytest.mark.parametrize(
    ("key", "transform", "expected"),
    [
        ("llama.rope.freq_base", lambda base: 2 * base, "rope base"),
        ("llama.attention.layer_norm_rms_epsilon", lambda epsilon: 9 * epsilon, "norm epsilon"),
        ("llama.final_logit_softcapping", lambda cap: cap / 2, "soft cap"),
        ("tokenizer.ggml.token_type", lambda _: gguf.TokenType.UNUSED, "token types"),
        ("tokenizer.ggml.scores", lambda score: score + 1, "merges"),
    ],
)
def test_hyperparameter_that_affects_outputs_is_named(cli, make_model, key, transform, expected):
    reference = make_model(
        settings={"{arch}.rope.freq_base": 1e4, "{arch}.final_logit_softcapping": 30.0}
    )
    candidate = copy_with_edited_metadata(reference, key, transform)
    (comparison,) = cli.get_json("compare", reference, candidate, *SMALL_SAMPLE)["comparisons"]
    assert comparison["also_differs_in"] == [expected]


def test_missing_output_matrix_is_not_a_different_base_model(
    cli, tiny_model, make_model, monkeypatch
):
    original_add_tensor = gguf.GGUFWriter.add_tensor

    def add_tensor_except_output(writer, name, *arguments):
        """Call `GGUFWriter.add_tensor`, unless the tensor is the output matrix."""
        if name != "output.weight":
            original_add_tensor(writer, name, *arguments)

    monkeypatch.setattr(gguf.GGUFWriter, "add_tensor", add_tensor_except_output)
    summary = cli.get_json("compare", tiny_model, make_model(), *SMALL_SAMPLE)
    reference, candidate = summary["runs"]
    assert candidate["model"]["parameters"] < reference["model"]["parameters"]
    assert summary["comparisons"][0]["also_differs_in"] == []
