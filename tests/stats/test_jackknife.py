"""Expected values come from textbook formulas, as SciPy implements them."""

import numpy as np
import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats
from synthetic_targets import VARIANT_INDICES, make_targets

from gguf_glue.stats.estimates import compute_mean_estimate
from gguf_glue.stats.jackknife import estimate_from_replicates, estimate_paired_difference


def estimate_jackknife_mean(values, **clustering):
    """Return the jackknife estimate of the mean of `values`, with no pseudo-observations."""
    targets = make_targets(np.zeros(len(values)), **clustering)
    cell_indices = targets.cell_indices
    replicates = [values[cell_indices != cell].mean() for cell in np.unique(cell_indices)]
    return estimate_from_replicates(values.mean(), np.array(replicates), targets)


@given(
    values=arrays(
        np.int64,
        shape=st.tuples(st.integers(4, 8), st.integers(1, 6)),
        elements=st.integers(-50, 50),
        fill=st.nothing(),
    )
)
def test_interval_is_students_t_over_prompt_variant_means(values):
    variant_count, examples_per_variant = values.shape
    variant_means = values.mean(axis=1)
    assume(np.ptp(variant_means))
    variant_indices = np.arange(variant_count).repeat(examples_per_variant)
    estimate = estimate_jackknife_mean(values.ravel(), variant_indices=variant_indices)
    expected = stats.ttest_1samp(variant_means, 0).confidence_interval()
    assert estimate.interval == pytest.approx(expected, abs=1e-6)


@given(values=st.lists(st.integers(-50, 50), min_size=2, max_size=50), group_size=st.integers(1, 4))
def test_identical_examples_in_a_group_count_once(values, group_size):
    group_ids = np.arange(len(values)).repeat(group_size)
    estimate = estimate_jackknife_mean(np.array(values)[group_ids], group_ids=group_ids)
    assert estimate.variance == pytest.approx(np.var(values, ddof=1) / len(values))


def test_rows_repeated_across_prompt_variants_count_once():
    row_values = np.random.default_rng(0).normal(size=25)
    row_indices = np.arange(200) % 25
    estimate = estimate_jackknife_mean(
        row_values[row_indices], group_ids=row_indices, variant_indices=VARIANT_INDICES
    )
    assert estimate.variance**0.5 == pytest.approx(stats.sem(row_values), rel=0.08)


@given(loss_count=st.integers(0, 100), gain_count=st.integers(0, 100))
@example(loss_count=12, gain_count=4)
def test_accuracy_interval_is_paired_normal_interval_with_pseudo_loss_and_gain(
    loss_count, gain_count
):
    gold = np.tile([0.0, 1.0], 100)
    unchanged_count = len(gold) - loss_count - gain_count
    differences = np.repeat([-100, 100, 0], [loss_count, gain_count, unchanged_count])
    reference = np.where(differences > 0, 1 - gold, gold)
    candidate = np.where(differences < 0, 1 - gold, gold)
    estimate = estimate_paired_difference(make_targets(gold), reference, candidate)
    standard_error = stats.sem([*differences, -100, 100])
    assert estimate.value == pytest.approx(differences.mean())
    assert estimate.half_width == pytest.approx(stats.norm.ppf(0.975) * standard_error)


def test_pseudo_observations_give_nonzero_width_without_flips_and_count_once_in_a_mean():
    gold = np.tile([0.0, 1.0], 100)
    targets = make_targets(gold, variant_indices=VARIANT_INDICES)
    difference = estimate_paired_difference(targets, reference=gold, candidate=gold)
    assert difference.half_width == pytest.approx(1.96 * 100 * 2**0.5 / 200, rel=0.02)
    mean_difference = compute_mean_estimate([difference] * 4)
    assert mean_difference.half_width == pytest.approx(difference.half_width / 4)
