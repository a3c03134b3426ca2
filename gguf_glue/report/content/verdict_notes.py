"""The notes that explain a comparison's verdicts on its tasks."""

from collections.abc import Iterator

from gguf_glue.analysis.decision import get_longest_comparison
from gguf_glue.analysis.next_steps import has_few_prompt_variants, has_unscored_examples
from gguf_glue.analysis.summary import SCORE_KINDS, Comparison, Summary
from gguf_glue.analysis.verdict import UndecidedReason
from gguf_glue.common.formatting import format_interval, join_with_and

_SCORE_NAMES = {kind: kind.replace("_", " ") for kind in SCORE_KINDS}
_MORE_VARIANTS_HINT = "With no --limit, `compare` asks many more wordings, which can help."


def build_verdict_notes(summary: Summary) -> list[str]:
    """Return the notes on the verdicts in `summary`: their reasons, and what could change them."""
    longest = get_longest_comparison(summary.comparisons)
    above_chance_scores = longest.judged
    lines = []
    if longest.doubt and longest.doubt.cause == "reference_at_chance":
        lines.append(_describe_reference_at_chance(longest.doubt, summary))
    lines += [
        f"Only the {_SCORE_NAMES[above_chance_scores[0]]} can show that a file is fine: the "
        f"reference's {score_name} is not significantly above guessing."
        for kind, score_name in _SCORE_NAMES.items()
        if above_chance_scores and kind not in above_chance_scores
    ]
    for comparison in summary.comparisons:
        lines += _iter_candidate_notes(comparison, summary)
    early_stops = [
        f"{comparison.candidate} ({comparison.examples:,})"
        for comparison in summary.comparisons
        if comparison.stopped_early
    ]
    if early_stops:
        lines.append(
            f"Settled early, after this many examples: {join_with_and(early_stops)}. "
            "Intervals are widened to allow for stopping."
        )
    lines += _iter_neighbour_notes(summary, can_compare_scores=bool(above_chance_scores))
    clean_tasks = [task.attacks for task in summary.runs[0].tasks.values() if task.attacks]
    if clean_tasks and above_chance_scores and not longest.under_attack:
        lines.append(
            f"To see whether more is lost under attack, add {','.join(clean_tasks)} to --tasks."
        )
    return lines


def _iter_candidate_notes(comparison: Comparison, summary: Summary) -> Iterator[str]:
    """Yield notes on one candidate: why it is undecided or worse, and its damaged tasks.

    Also note a significant gain that calibration removes.
    """
    name = comparison.candidate
    undecided_reason = comparison.doubt
    if undecided_reason and undecided_reason.cause == "improbable_answers":
        yield f"{name} is undecided, because its answers cannot be trusted."
    if comparison.ran_out:
        yield f"The saved results ran out before {name} was settled. Give `compare` the models."
    elif undecided_reason and undecided_reason.cause == "wide_interval":
        yield _describe_wide_interval(name, undecided_reason, summary)
    if comparison.worse_in:
        yield _describe_worse_score(comparison, summary)
    if comparison.damaged_tasks:
        yield f"{name} loses more than the margin on {join_with_and(comparison.damaged_tasks)}."
    if comparison.interval[0] > 0 >= comparison.calibrated_interval[0]:
        yield f"{name} scores higher, but not once calibrated: its label bias moved the lucky way."


def _describe_worse_score(comparison: Comparison, summary: Summary) -> str:
    """Return the note for a "worse" verdict, quoting the interval with the lowest upper bound."""
    intervals = {kind: comparison.get_field(kind, "interval") for kind in SCORE_KINDS}
    worst_kind = min(comparison.worse_in, key=lambda kind: intervals[kind][1])
    interval = intervals[worst_kind]
    note = (
        f"{comparison.candidate} is worse by its {_SCORE_NAMES[worst_kind]}, "
        f"{format_interval(interval)}."
    )
    min_loss = -interval[1]
    if min_loss < (summary.margin or 0):
        hint = ": a larger --limit can tell" if has_unscored_examples(summary) else ""
        note += f" The loss may still be within the margin{hint}."
    return note


def _describe_reference_at_chance(reason: UndecidedReason, summary: Summary) -> str:
    """Return the note for a reference that does not beat the chance baseline, with a next step."""
    if has_few_prompt_variants(summary):
        hint = _MORE_VARIANTS_HINT
    elif reason.larger_limit_can_help:
        hint = "A larger --limit may show that it is."
    else:
        hint = "A larger --limit will not help: try easier --tasks or a stronger model."
    return f"Undecided, because the reference is not significantly above guessing. {hint}"


def _describe_wide_interval(candidate_name: str, reason: UndecidedReason, summary: Summary) -> str:
    """Return the note for a candidate with too wide an interval: its noisiest task and a hint."""
    if has_few_prompt_variants(summary):
        hint = _MORE_VARIANTS_HINT
    elif reason.larger_limit_can_help:
        hint = (
            "A larger --limit can help: all the examples would narrow the interval from "
            f"±{reason.half_width:.1f} to about ±{reason.half_width_with_all_examples:.1f}."
        )
    else:
        hint = "A larger --limit cannot help, as too few examples are left; more --tasks can."
    variance_source = ""
    if reason.noisiest_share < 1:
        variance_source = (
            f", and {reason.noisiest_task} adds the most uncertainty ({reason.noisiest_share:.0%})"
        )
    return f"{candidate_name} is undecided{variance_source}. {hint}"


def _iter_neighbour_notes(summary: Summary, can_compare_scores: bool) -> Iterator[str]:
    """Yield at most one note for each two candidates that are adjacent in size.

    A note says that the smaller has significantly lower KL, or that the two do not differ
    significantly in score, in KL or in both. Scores are mentioned only if `can_compare_scores`.
    """
    names_with_kl = {comparison.candidate for comparison in summary.comparisons if comparison.text}
    for pair in summary.neighbours:
        both_names = f"{pair.larger} and {pair.smaller}"
        further = pair.further_from_reference
        compared_metrics = ["score"] if can_compare_scores else []
        if {pair.larger, pair.smaller} <= names_with_kl:
            compared_metrics.append("KL")
        if further == pair.larger:
            yield f"{pair.smaller} is smaller than {further}, and by KL nearer the reference too."
        elif pair.scores_differ:
            continue
        elif further and can_compare_scores:
            yield f"{both_names} cannot be told apart by score, but by KL {further} strays further."
        elif not further and compared_metrics:
            yield f"{both_names} cannot be told apart by {' or by '.join(compared_metrics)}."
