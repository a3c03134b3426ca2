"""Size against KL: the Pareto frontier, and the gain from a recipe or an importance matrix."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from gguf_glue.analysis.breakdowns import build_change
from gguf_glue.analysis.divergence import estimate_kl_difference
from gguf_glue.analysis.paired_comparison import PairedComparison, compare_candidate_scores
from gguf_glue.analysis.summary import Gain, GainKind
from gguf_glue.records import ModelMetadata
from gguf_glue.stats.estimates import Estimate, compute_mean_estimate
from gguf_glue.stats.kl import estimate_log_kl_ratio


class _Baseline(NamedTuple):
    """A file that a gain is measured against, with its weight in a geometric mean of KL."""

    pair: PairedComparison
    weight: float


def find_pareto_frontier(pairs: Sequence[PairedComparison]) -> list[str]:
    """Return the names of the candidates on the Pareto frontier of memory and KL, largest first.

    A candidate is omitted if it has no texts, or if another has significantly lower KL and needs no
    more memory.
    """
    measured = sorted((pair for pair in pairs if pair.texts), key=lambda pair: -pair.memory_bytes)
    return [
        _get_model(pair).name
        for pair in measured
        if not any(_is_dominated_by(pair, other) for other in measured)
    ]


def compute_gains(pairs: Sequence[PairedComparison]) -> list[Gain]:
    """Return a `Gain` for each recipe with tensor overrides, and for each imatrix ablation.

    A recipe's KL is relative to that of stock types (those without overrides) at the same file
    size. An ablation compares one recipe with and without the importance matrix, and needs both in
    `pairs`. Candidates that no sweep generated have no recipe, and are ignored.
    """
    by_recipe = {recipe: pair for pair in pairs if (recipe := _get_model(pair).recipe)}
    stock_pairs = [
        pair
        for recipe, pair in by_recipe.items()
        if not recipe.overrides and not recipe.imatrix_disabled and pair.texts
    ]
    results = []
    for recipe, pair in by_recipe.items():
        if recipe.imatrix_disabled:
            with_imatrix = by_recipe.get(replace(recipe, imatrix_disabled=False))
            if with_imatrix:
                results.append(_compute_imatrix_gain(with_imatrix, without_imatrix=pair))
        elif recipe.overrides:
            results.append(_compute_recipe_gain(pair, stock_pairs))
    return results


def _get_model(pair: PairedComparison) -> ModelMetadata:
    """Return the metadata of the candidate in `pair`."""
    return pair.candidate.run.model


def _is_dominated_by(pair: PairedComparison, other: PairedComparison) -> bool:
    """Return whether the candidate in `other` needs no more memory, at significantly lower KL."""
    if other.memory_bytes > pair.memory_bytes:
        return False
    kl_difference = estimate_kl_difference(other.texts, pair.texts)
    return kl_difference is not None and kl_difference.lower_bound > 0


def _compute_imatrix_gain(
    with_imatrix: PairedComparison, without_imatrix: PairedComparison
) -> Gain:
    """Return the KL ratio and any score difference of one recipe with and without its imatrix."""
    gain = _compute_kl_gain("imatrix", with_imatrix, [_Baseline(without_imatrix, weight=1)])
    if not without_imatrix.candidate.tasks:
        return gain
    change = build_change(compare_candidate_scores(without_imatrix, with_imatrix))
    return replace(gain, change=change)


def _compute_recipe_gain(pair: PairedComparison, stock_pairs: Sequence[PairedComparison]) -> Gain:
    """Return the ratio of the KL of `pair` to the KL that `stock_pairs` give at its file size.

    Log KL is interpolated linearly between two stock types, because KL falls by a constant factor
    with each bit per weight. Of all such interpolations, the one with the highest ratio is used.
    The ratio is None if no two stock types enclose the size.
    """
    size = _get_model(pair).bytes
    interpolated_gains = []
    for smaller, larger in product(stock_pairs, repeat=2):
        smaller_size = _get_model(smaller).bytes
        larger_size = _get_model(larger).bytes
        if smaller_size <= size <= larger_size:
            weight = (size - smaller_size) / (larger_size - smaller_size or 1)
            baselines = [_Baseline(smaller, 1 - weight), _Baseline(larger, weight)]
            interpolated_gains.append(_compute_kl_gain("recipe", pair, baselines))
    if not interpolated_gains:
        name = _get_model(pair).name
        return Gain("recipe", name, against=[], kl_ratio=None, kl_ratio_interval=None)
    return max(interpolated_gains, key=lambda gain: gain.kl_ratio or 0)


def _compute_kl_gain(kind: GainKind, pair: PairedComparison, baselines: list[_Baseline]) -> Gain:
    """Return the ratio of the candidate's KL to the weighted geometric mean of the baselines'.

    The result's ratio and interval are None if a KL is 0, or if no text has two shared passages.
    """
    kl_ratio = None
    kl_ratio_interval = None
    if log_ratio := _estimate_mean_log_ratio(pair, baselines):
        kl_ratio = math.exp(log_ratio.value)
        kl_ratio_interval = math.exp(log_ratio.lower_bound), math.exp(log_ratio.upper_bound)
    return Gain(
        kind=kind,
        candidate=_get_model(pair).name,
        against=[_get_model(baseline.pair).name for baseline in baselines if baseline.weight],
        kl_ratio=kl_ratio,
        kl_ratio_interval=kl_ratio_interval,
    )


def _estimate_mean_log_ratio(pair: PairedComparison, baselines: list[_Baseline]) -> Estimate | None:
    """Return the log KL ratio to `baselines`, paired by token and averaged over shared texts.

    None if any file has a KL of 0, or if no text has at least two shared passages.
    """
    weights = [baseline.weight for baseline in baselines]
    log_ratios = []
    for name, text in pair.texts.items():
        if not all(name in baseline.pair.texts for baseline in baselines):
            continue
        baseline_texts = [baseline.pair.texts[name] for baseline in baselines]
        passage_count = min(len(t.sample) for t in [text, *baseline_texts])
        token_kl = text.get_token_kl(passage_count)
        baseline_kls = [t.get_token_kl(passage_count) for t in baseline_texts]
        if not all(kl.any() for kl in [token_kl, *baseline_kls]):
            return None
        cluster_ids = text.get_cluster_ids(passage_count)
        if log_ratio := estimate_log_kl_ratio(token_kl, baseline_kls, weights, cluster_ids):
            log_ratios.append(log_ratio)
    return compute_mean_estimate(log_ratios) if log_ratios else None
