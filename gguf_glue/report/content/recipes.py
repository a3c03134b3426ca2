"""Findings for publishers of quantized files: the Pareto frontier, recipes and the imatrix."""

from collections.abc import Iterator

from gguf_glue.analysis.summary import Gain, Summary
from gguf_glue.common.formatting import join_with_and
from gguf_glue.report.content.tables import format_change


def iter_recipe_findings(summary: Summary) -> Iterator[str]:
    """Yield a sentence on the Pareto frontier of size and KL, then one per `summary.gains` item.

    The sentence on the frontier is omitted if every candidate that has a KL is on the frontier.
    """
    dominated_names = [
        comparison.candidate
        for comparison in summary.comparisons
        if comparison.text and comparison.candidate not in summary.frontier
    ]
    if dominated_names and summary.frontier:
        if len(dominated_names) < len(summary.frontier):
            frontier = f"all but {join_with_and(dominated_names)}"
        else:
            frontier = join_with_and(summary.frontier)
        yield f"Unbeaten in both size and KL: {frontier}."
    for gain in summary.gains:
        yield _describe_recipe_gain(gain) if gain.kind == "recipe" else _describe_imatrix_gain(gain)


def _describe_recipe_gain(gain: Gain) -> str:
    """Describe how a recipe's KL compares with that of the stock types at the same size.

    If `gain` has no KL ratio interval, state what that comparison requires.
    """
    if not gain.kl_ratio_interval:
        return (
            f"To rank {gain.candidate}, it takes --text and a stock type on each side of its size."
        )
    if gain.kl_ratio_interval == (1, 1):
        return f"{gain.candidate} changes nothing from {join_with_and(gain.against)}."
    low, high = gain.kl_ratio_interval
    if high < 1:
        outcome = "beats"
    elif low > 1:
        outcome = "loses to"
    else:
        outcome = "ties with"
    return f"{gain.candidate} {outcome} the stock types at its size: KL {_format_kl_change(gain)}."


def _describe_imatrix_gain(gain: Gain) -> str:
    """Describe how the importance matrix changes a candidate's KL and score."""
    changes = []
    if gain.kl_ratio_interval:
        changes.append(f"KL by {_format_kl_change(gain)}")
    if gain.change:
        changes.append(f"the score by {format_change(gain.change, 'score')}")
    effect = join_with_and(changes) if changes else "KL by too little to tell"
    return f"For {gain.candidate}, the importance matrix changes {effect}."


def _format_kl_change(gain: Gain) -> str:
    """Return the KL ratio and its interval as relative changes, as in "-12% [-15%, -9%]"."""
    assert gain.kl_ratio
    assert gain.kl_ratio_interval
    value, low, high = (f"{ratio - 1:+z.0%}" for ratio in (gain.kl_ratio, *gain.kl_ratio_interval))
    return f"{value} [{low}, {high}]"
