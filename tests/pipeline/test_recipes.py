"""How a sweep names, compares and ranks recipes with tensor overrides or @imatrix=off."""

import math
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from imatrix_files import write_full_imatrix
from synthetic_runs import make_run

from gguf_glue.analysis import recipes
from gguf_glue.analysis.divergence import PairedText
from gguf_glue.records import Recipe


@pytest.fixture
def build_arguments(make_model):
    """A function that returns the arguments of a short KL sweep over `quants`, with an imatrix."""
    width = 256  # the block size of K-quants
    model_path = make_model("m-F16.gguf", width=width)
    imatrix_path = write_full_imatrix(
        Path("imatrix.gguf"), model_path, np.arange(1, width + 1) ** 2
    )

    def build_sweep_arguments(quants):
        options = "--imatrix", imatrix_path, "--text", "chat", "--text-tokens", 300
        return "sweep", model_path, "--quants", quants, *options

    return build_sweep_arguments


def get_kl_by_candidate(summary):
    """Return each candidate's mean KL on the chat text, from a sweep's JSON `summary`."""
    return {
        comparison["candidate"]: comparison["text"]["chat"]["kl"]
        for comparison in summary["comparisons"]
    }


class FakeTextSample:
    """A text sample in which each chunk is its own cluster."""

    def __init__(self, chunk_count):
        self.group_ids = range(chunk_count)

    def __len__(self):
        return len(self.group_ids)


def make_comparison(file_bytes, token_kls, overrides=()):
    """Return a fake PairedComparison named `file_bytes`, with KLs by chunk and token."""
    name = str(file_bytes)
    run = make_run(name, {}, {})
    model = replace(run.model, bytes=file_bytes, recipe=Recipe(name, overrides))
    return SimpleNamespace(
        candidate=SimpleNamespace(run=replace(run, model=model)),
        memory_bytes=file_bytes,
        texts={"text": PairedText(FakeTextSample(len(token_kls)), {}, {"kl": token_kls})},
    )


def test_recipe_gets_canonical_name_and_gains_and_is_reused_in_any_spelling(
    cli, build_arguments, decoded_batch_sizes
):
    quants = "Q8_0,Q4_0,Q4_0@ffn_up=q8_0@attn_v=q8_0,Q4_0@imatrix=off"
    summary = cli.get_json(*build_arguments(quants))
    override_gain, imatrix_gain = summary["gains"]
    assert override_gain["candidate"] == "m-Q4_0@attn_v=q8_0@ffn_up=q8_0-imatrix"
    assert override_gain["against"] == ["m-Q4_0-imatrix", "m-Q8_0-imatrix"]
    kl_by_candidate = get_kl_by_candidate(summary)
    expected_ratio = kl_by_candidate["m-Q4_0-imatrix"] / kl_by_candidate["m-Q4_0@imatrix=off"]
    assert imatrix_gain["kl_ratio"] == pytest.approx(expected_ratio)

    decoded_batch_sizes.clear()
    repeated_result = cli(*build_arguments("q4_0@attn_v=Q8_0@ffn_up=q8_0"))
    assert repeated_result.exit_code == 0
    assert "Quantizing" not in repeated_result.stderr
    assert not decoded_batch_sizes


def test_best_guess_between_imatrix_on_and_off_has_lower_kl_in_any_order(cli, build_arguments):
    for quants in ("Q8_0,Q5_K_M@imatrix=off", "Q5_K_M@imatrix=off,Q8_0"):
        summary = cli.get_json(*build_arguments(quants))
        q5_kls = {name: kl for name, kl in get_kl_by_candidate(summary).items() if "Q5" in name}
        assert len(q5_kls) == 2
        assert summary["best_guess"] == min(q5_kls, key=q5_kls.get)


def test_kl_ratio_interval_covers_true_gain_over_interpolated_stock_types():
    chunk_count = 40
    tokens_per_chunk = 20
    mean_kl_by_size = {100: 0.16, 200: 0.01, 125: 0.064, 150: 0.3}
    recipe_size = 125  # a quarter of the way from the stock type of size 100 to that of size 200
    interpolated_kl = math.exp(0.75 * math.log(0.16) + 0.25 * math.log(0.01))
    true_ratio = mean_kl_by_size[recipe_size] / interpolated_kl

    generator = np.random.default_rng(0)
    covered_count = 0
    for _ in range(200):
        chunk_difficulty = generator.lognormal(0, 0.5, (chunk_count, 1))  # shared by all models
        comparisons = []
        for size, mean_kl in mean_kl_by_size.items():
            noise = generator.lognormal(0, 1, (chunk_count, tokens_per_chunk))
            overrides = (("a", "b"),) if size == recipe_size else ()
            comparisons.append(make_comparison(size, mean_kl * chunk_difficulty * noise, overrides))
        (gain,) = recipes.compute_gains(comparisons)
        lower_bound, upper_bound = gain.kl_ratio_interval
        if lower_bound < true_ratio < upper_bound:
            covered_count += 1
    assert 182 <= covered_count <= 198  # 95% of 200 is 190
    assert recipes.find_pareto_frontier(comparisons) == ["200", "125", "100"]
