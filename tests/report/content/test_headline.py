"""The headline of a gate, in which no candidate is smaller than the reference."""

import numpy as np
import pytest
from synthetic_runs import make_logprobs, make_run, summarize

from gguf_glue.report.content.headline import format_headline

GOLD = np.arange(2000) % 2


@pytest.mark.parametrize(
    ("error_count", "verdict", "phrase"),
    [
        (100, "within_margin", "did not get worse"),
        (125, "undecided", "may or may not be worse"),
        (400, "worse", "got worse"),
    ],
)
def test_gate_headline_states_the_verdict(error_count, verdict, phrase):
    reference = make_run("old", {"t": GOLD}, {"t": make_logprobs(GOLD, range(1900, 2000))})
    candidate = make_run("new", {"t": GOLD}, {"t": make_logprobs(GOLD, range(error_count))})
    summary = summarize([reference, candidate], margin=2)
    assert summary.comparisons[0].verdict == verdict
    assert summary.recommended is None
    assert format_headline(summary).startswith(f"new {phrase} than old: it ")


def test_gate_on_a_text_quotes_kl_and_has_a_verdict_only_with_max_kl(cli, tiny_model, make_model):
    arguments = ["compare", tiny_model, make_model(seed=1), "--text", "chat", "--text-tokens", 300]
    summary = cli.get_json(*arguments)
    kl_text = f"KL {summary['comparisons'][0]['text']['chat']['kl']:.3f}"
    assert summary["conclusion"].startswith("Against tiny-F16, other ")
    assert kl_text in summary["conclusion"]

    conclusion = cli.get_json(*arguments, "--max-kl", 0.01)["conclusion"]
    assert conclusion.startswith("other got worse than tiny-F16")
    assert kl_text in conclusion
