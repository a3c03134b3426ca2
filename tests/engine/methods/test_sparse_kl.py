from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import log_softmax, rel_entr, softmax

from gguf_glue.engine.methods import sparse_kl
from gguf_glue.engine.methods.sparse_kl import TOP_TOKEN_COUNT


class SparseOutputs(NamedTuple):
    next_tokens: np.ndarray
    reference: dict
    candidate: dict


def generate_zipf_logits(generator, row_count, vocabulary_size):
    """Return logits with a long tail, like a language model's, and a random entropy per row."""
    ordered_ranks = np.tile(np.arange(1, vocabulary_size + 1), (row_count, 1))
    ranks = generator.permuted(ordered_ranks, axis=1)
    exponents = generator.uniform(0.9, 2.5, (row_count, 1))
    return (-exponents * np.log(ranks)).astype(np.float32)


def compute_sparse_outputs(generator, reference_logits, candidate_logits):
    """Summarize the reference and compare the candidate, with random next tokens and offsets."""
    row_count, vocabulary_size = reference_logits.shape
    next_tokens = generator.integers(vocabulary_size, size=row_count)
    sample_offsets = 1 - generator.random(row_count)
    reference = sparse_kl.summarize_reference_logits(reference_logits, next_tokens, sample_offsets)
    candidate = sparse_kl.estimate_kl(
        candidate_logits, next_tokens, reference["ids"], reference["logps"], reference["tail"]
    )
    return SparseOutputs(next_tokens, reference, candidate)


def compute_exact_mean_kl(reference_logits, candidate_logits):
    reference = softmax(reference_logits.astype(float), axis=1)
    candidate = softmax(candidate_logits.astype(float), axis=1)
    return rel_entr(reference, candidate).sum(axis=1).mean()


@st.composite
def draw_extreme_logits(draw, shape):
    """Draw logits of any scale, with ties, of which any but each row's first can be -inf."""
    generator = np.random.default_rng(draw(st.integers(min_value=0)))
    scale = 10 ** draw(st.floats(-3, 3))
    tied_values = draw(arrays(np.float32, shape, elements=st.floats(-3, 3, width=32)))
    noise = generator.normal(0, draw(st.sampled_from([0, 1])), shape)
    # Logits that differ by less than 1e-7 have equal float32 weights, so round them to exact ties.
    logits = (scale * (tied_values + noise)).round(5).astype(np.float32)
    is_impossible = generator.random(shape) < draw(st.floats(0, 1))
    is_impossible[:, 0] = False
    logits[is_impossible] = -np.inf
    return logits


@pytest.mark.parametrize(
    ("vocabulary_size", "noise_std"), [(20, 0.5), (129, 0.5), (5000, 0.05), (5000, 0.7)]
)
def test_estimate_is_within_two_percent_of_exact_kl(vocabulary_size, noise_std):
    generator = np.random.default_rng(vocabulary_size)
    row_count = 1500
    reference = generate_zipf_logits(generator, row_count, vocabulary_size)
    candidate = reference + generator.normal(0, noise_std, reference.shape).astype(np.float32)
    outputs = compute_sparse_outputs(generator, reference, candidate)

    expected_kl = compute_exact_mean_kl(reference, candidate)
    assert outputs.candidate["kl"].mean() == pytest.approx(expected_kl, rel=0.02)
    expected_top_ids = np.argsort(-reference, axis=1)[:, :TOP_TOKEN_COUNT]
    np.testing.assert_array_equal(outputs.reference["ids"][:, :TOP_TOKEN_COUNT], expected_top_ids)
    expected_same_top = reference.argmax(axis=1) == candidate.argmax(axis=1)
    np.testing.assert_array_equal(outputs.candidate["same_top"], expected_same_top)
    logprobs = log_softmax(candidate.astype(float), axis=1)
    expected_logprobs = logprobs[range(row_count), outputs.next_tokens]
    np.testing.assert_allclose(outputs.candidate["logprob"], expected_logprobs, atol=1e-4)


def test_divergence_confined_to_tail_is_measured():
    generator = np.random.default_rng(0)
    reference = generate_zipf_logits(generator, row_count=1000, vocabulary_size=3000)
    is_in_tail = reference < np.sort(reference, axis=1)[:, [-TOP_TOKEN_COUNT]]
    noise = generator.normal(-0.125, 0.5, reference.shape)
    candidate = np.where(is_in_tail, reference + noise, reference).astype(np.float32)
    mean_kl = compute_sparse_outputs(generator, reference, candidate).candidate["kl"].mean()
    assert mean_kl == pytest.approx(compute_exact_mean_kl(reference, candidate), rel=0.05)


@given(data=st.data(), vocabulary_size=st.integers(TOP_TOKEN_COUNT + 1, 700))
def test_equal_logits_give_zero_kl_and_extreme_logits_give_finite_kl(data, vocabulary_size):
    logits_strategy = draw_extreme_logits(shape=(8, vocabulary_size))
    logits = data.draw(logits_strategy)
    other_logits = data.draw(logits_strategy)
    generator = np.random.default_rng(vocabulary_size)

    equal = compute_sparse_outputs(generator, logits, logits)
    assert not equal.candidate["kl"].any()
    assert equal.candidate["same_top"].all()
    assert equal.reference["ids"].max() < vocabulary_size
    different = compute_sparse_outputs(generator, logits, other_logits)
    assert np.isfinite(different.candidate["kl"]).all()
