"""Estimate KL over the whole vocabulary from 32 of the reference's log-probabilities per position.

The top tokens contribute exactly, and so does the total mass of all others, the *tail*. The
divergence within the tail has an unbiased estimate, from a systematic sample of the reference's
tail. Each function takes a few rows of logits, and returns arrays with one row per row of logits.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gguf_glue.engine.llama.context import Logits
from gguf_glue.records import Outputs

TOP_TOKEN_COUNT = 16
TAIL_SAMPLE_COUNT = 16
# Sorting and cumulative sums are slow, so both run over groups of tokens and then within a few.
_GROUP_SIZE = 128
# A token can have a probability of 0. These bounds keep every result finite.
_MIN_LOGPROB = -1e4
_MIN_MASS = 1e-38
_MAX_LOG_RATIO = 50


def summarize_reference_logits(
    logits: Logits, next_tokens: NDArray[Any], sample_offsets: NDArray[Any]
) -> Outputs:
    """Return the sparse summary of the reference's `logits` that `estimate_kl` needs.

    `sample_offsets`, in (0, 1], are the random starts of the systematic samples. The outputs are
    `ids` (the top tokens, then the tail sample), their log-probabilities `logps`, the tail's log
    mass `tail`, and the `logprob` of `next_tokens`.
    """
    softmax = _Softmax(logits)
    top_ids = softmax.find_top_tokens()
    tail_log_mass = softmax.remove_tokens(top_ids)
    sampled_ids = softmax.sample_remaining_tokens(sample_offsets)
    token_ids = np.hstack([top_ids, sampled_ids]).astype(np.int32)
    return {
        "ids": token_ids,
        "logps": softmax.get_logprobs(token_ids),
        "tail": tail_log_mass,
        "logprob": softmax.get_logprob_per_row(next_tokens),
    }


def estimate_kl(
    logits: Logits,
    next_tokens: NDArray[Any],
    token_ids: NDArray[Any],
    reference_logprobs: NDArray[Any],
    reference_tail_log_mass: NDArray[Any],
) -> Outputs:
    """Compare a candidate's `logits` with the outputs of `summarize_reference_logits`.

    `token_ids`, `reference_logprobs` and `reference_tail_log_mass` are its `ids`, `logps` and
    `tail`. The outputs are `kl`, which is KL(reference || candidate) clipped at 0, `same_top`, and
    the candidate's `logprob` of `next_tokens`.
    """
    softmax = _Softmax(logits)
    log_ratios = softmax.get_logprobs(token_ids).astype(np.float64) - reference_logprobs
    tail_log_mass = softmax.remove_tokens(token_ids[:, :TOP_TOKEN_COUNT])
    tail_log_ratio = tail_log_mass.astype(np.float64) - reference_tail_log_mass
    # The same ratios for the sampled tokens, with both distributions conditioned on the tail.
    conditional_log_ratios = np.minimum(
        log_ratios[:, TOP_TOKEN_COUNT:] - tail_log_ratio[:, None], _MAX_LOG_RATIO
    )
    kl_within_tail = (np.expm1(conditional_log_ratios) - conditional_log_ratios).mean(axis=1)
    tail_term = np.exp(reference_tail_log_mass) * (kl_within_tail - tail_log_ratio)
    top_term = -(np.exp(reference_logprobs) * log_ratios)[:, :TOP_TOKEN_COUNT].sum(axis=1)
    # Compare logits and not ids, so that any of several tied tokens counts as the top one.
    reference_top_logits = np.take_along_axis(logits, token_ids[:, :1], axis=1)
    return {
        "kl": np.maximum(tail_term + top_term, 0).astype(np.float32),
        "same_top": (reference_top_logits == softmax.max_logits)[:, 0],
        "logprob": softmax.get_logprob_per_row(next_tokens),
    }


class _Softmax:
    """A row-wise softmax, as unnormalized weights from which tokens can be removed."""

    def __init__(self, logits: Logits) -> None:
        """Compute the weights `exp(logits - row maximum)`, and each row's log normalizer."""
        row_count, self._vocabulary_size = logits.shape
        self._logits = logits
        self.max_logits = logits.max(axis=1, keepdims=True)
        self._row_indices = np.arange(row_count)[:, None]
        # Three views of one buffer, which is padded with zeros to a multiple of _GROUP_SIZE.
        group_count = (self._vocabulary_size + _GROUP_SIZE - 1) // _GROUP_SIZE
        self._padded_weights = np.empty((row_count, group_count * _GROUP_SIZE), np.float32)
        self._grouped_weights = self._padded_weights.reshape(row_count, group_count, _GROUP_SIZE)
        self._weights = self._padded_weights[:, : self._vocabulary_size]
        self._padded_weights[:, self._vocabulary_size :] = 0
        with np.errstate(invalid="ignore"):  # the caller reports NaN
            np.subtract(logits, self.max_logits, out=self._weights)
            np.exp(self._weights, out=self._weights)
        self._log_normalizers = np.log(self._weights.sum(axis=1))

    def get_logprobs(self, token_ids: NDArray[Any]) -> Logits:
        """Return the log-probabilities of `token_ids`, which has a row of ids per row of logits.

        They are clipped at _MIN_LOGPROB, and `remove_tokens` does not affect them.
        """
        shifted_logits = self._logits[self._row_indices, token_ids] - self.max_logits
        return np.asarray(np.maximum(shifted_logits - self._log_normalizers[:, None], _MIN_LOGPROB))

    def get_logprob_per_row(self, token_ids: NDArray[Any]) -> Logits:
        """Return the log-probabilities of `token_ids`, which has one id per row of logits."""
        return self.get_logprobs(token_ids[:, None])[:, 0]

    def find_top_tokens(self) -> NDArray[np.intp]:
        """Return the ids of each row's TOP_TOKEN_COUNT top tokens, most probable first."""
        rows = self._row_indices
        # Those tokens all lie in the groups with the largest maxima.
        group_maxima = self._grouped_weights.max(axis=2)
        top_groups = np.argsort(-group_maxima, axis=1, kind="stable")[:, :TOP_TOKEN_COUNT]
        grouped_ids = top_groups[:, :, None] * _GROUP_SIZE + np.arange(_GROUP_SIZE)
        candidate_ids = grouped_ids.reshape(len(rows), -1)
        is_token = candidate_ids < self._vocabulary_size
        sort_keys = np.where(
            is_token, -self._padded_weights[rows, candidate_ids], 1
        )  # padding last
        top_columns = np.argpartition(sort_keys, TOP_TOKEN_COUNT, axis=1)[:, :TOP_TOKEN_COUNT]
        order = sort_keys[rows, top_columns].argsort(axis=1)
        return np.asarray(candidate_ids[rows, top_columns[rows, order]])

    def remove_tokens(self, token_ids: NDArray[Any]) -> Logits:
        """Set the weights of `token_ids` to 0, and return the log of each row's remaining mass.

        That mass is summed, because subtracting from 1 would round a small one to 0.
        """
        self._padded_weights[self._row_indices, token_ids] = 0
        remaining_weights = np.maximum(self._weights.sum(axis=1), _MIN_MASS)
        return np.asarray(np.log(remaining_weights) - self._log_normalizers)

    def sample_remaining_tokens(self, offsets: NDArray[Any]) -> NDArray[np.intp]:
        """Return the ids of a systematic sample of TAIL_SAMPLE_COUNT unremoved tokens per row.

        The sample points are evenly spaced along the cumulative weights, shifted by `offsets`.
        """
        rows = self._row_indices
        group_weights = self._grouped_weights.sum(axis=2).astype(np.float64)
        group_ends = group_weights.cumsum(axis=1)
        quantiles = (np.arange(TAIL_SAMPLE_COUNT) + offsets[:, None]) / TAIL_SAMPLE_COUNT
        points = quantiles * group_ends[:, -1:]
        groups = (group_ends[:, None, :] < points[:, :, None]).sum(axis=2)

        distances_to_end = group_ends[rows, groups] - points
        fractions = 1 - distances_to_end / np.maximum(group_weights[rows, groups], _MIN_MASS)
        token_ends = self._grouped_weights[rows, groups].cumsum(axis=2)
        indices_in_group = (token_ends < fractions[:, :, None] * token_ends[:, :, -1:]).sum(axis=2)
        return np.asarray(groups * _GROUP_SIZE + indices_in_group)
