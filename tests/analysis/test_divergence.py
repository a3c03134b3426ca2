from types import SimpleNamespace

import numpy as np
import pytest

from gguf_glue.analysis.divergence import PairedText, summarize_divergence
from gguf_glue.records import to_ragged_array


def summarize_passages(kl_by_passage, max_kl=None, group_ids=None):
    """Return the divergence on a text with this per-token KL. By default, passages are distinct."""
    outputs = {
        "kl": to_ragged_array(kl_by_passage),
        "logprob": to_ragged_array([-token_kl for token_kl in kl_by_passage]),
        "same_top": to_ragged_array([np.ones_like(token_kl) for token_kl in kl_by_passage]),
    }
    sample = SimpleNamespace(group_ids=group_ids or tuple(range(len(kl_by_passage))))
    return summarize_divergence(PairedText(sample, reference=outputs, candidate=outputs), max_kl)


def test_duplicate_passages_do_not_narrow_the_interval():
    kl_by_passage = list(np.random.default_rng(0).gamma(1, size=(6, 20)))
    duplicated = summarize_passages(kl_by_passage * 5, group_ids=tuple(range(6)) * 5)
    assert duplicated.kl_interval == pytest.approx(summarize_passages(kl_by_passage).kl_interval)


@pytest.mark.parametrize(
    ("max_kl", "expected"), [(0.5, "within_margin"), (0.1, "undecided"), (0.02, "worse")]
)
def test_text_verdict_depends_on_kl_interval(max_kl, expected):
    kl_by_passage = [np.full(10, kl) for kl in (0.08, 0.09, 0.1, 0.11)]
    assert summarize_passages(kl_by_passage, max_kl).verdict == expected


def test_single_passage_has_no_interval_and_is_undecided():
    divergence = summarize_passages([np.full(255, 0.001)], max_kl=1)
    assert divergence.kl_interval is None
    assert divergence.verdict == "undecided"
