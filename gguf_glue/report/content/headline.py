"""The first sentence of a report, which says which file to use, and the next step to prove it."""

import math

from gguf_glue.analysis.decision import (
    find_unproven_candidate,
    get_kl_limit,
    get_longest_comparison,
    get_selected_name,
    is_decided_by_kl,
    is_gate,
)
from gguf_glue.analysis.next_steps import suggest_option_changes
from gguf_glue.analysis.summary import Comparison, RunScores, Summary
from gguf_glue.common.formatting import format_bytes, format_score, join_with_and
from gguf_glue.options import format_flag
from gguf_glue.records.suites import SUITES
from gguf_glue.report.content import divergence, messages, overview

_DIAGNOSTIC_TASKS = frozenset({"ax", "axb", "axg"})  # built in, but in no suite
_MIN_DISPLAYED_LOSS = 0.05  # points; a smaller loss rounds to 0.0
# The least favourable verdict comes first.
_GATE_PHRASES = {
    "worse": "got worse than",
    "undecided": "may or may not be worse than",
    "within_margin": "did not get worse than",
}


def format_conclusion(summary: Summary) -> str:
    """Return a comparison's headline followed by any next step, for `conclusion` in the JSON."""
    return " ".join(filter(None, [format_headline(summary), format_next_step(summary)]))


def format_headline(summary: Summary) -> str:
    """Return the sentence that says which file to use, or that none fits --fit.

    If no candidate is smaller than the reference and --fit is unset, it says whether any regressed.
    Without a comparison, it states the first run's score or, without tasks, its perplexity.
    """
    first_run = summary.runs[0]
    if not summary.comparisons:
        if first_run.tasks:
            return _describe_overall_score(first_run)
        return divergence.describe_perplexity(first_run)
    if summary.none_fits:
        return summary.none_fits
    if is_gate(summary) and not summary.fit_bytes:
        return _describe_gate_result(summary)
    selected_name = get_selected_name(summary)
    if selected_name == first_run.model.name:
        return _describe_selected_reference(summary)
    candidate, comparison = next(
        (run, comparison)
        for run, comparison in zip(summary.runs[1:], summary.comparisons, strict=True)
        if comparison.candidate == selected_name
    )
    return _describe_selected_candidate(candidate, comparison, summary)


def format_next_step(summary: Summary) -> str:
    """Return a sentence on how to prove the best guess, such as which options to change.

    Return "" under --fit, or if the best guess is the reference or no smaller than a proven file.
    If KL alone selected the best guess, no file is proven and no option change can help, the
    sentence instead states that the best guess is the smallest file under the KL limit.
    """
    if summary.fit_bytes:
        return ""
    unproven = find_unproven_candidate(summary)
    if not unproven:
        return ""
    option_changes = [
        f"no {format_flag(name)}" if value is None else f"{format_flag(name)} {value}"
        for name, value in suggest_option_changes(summary).items()
    ]
    if unproven.ran_out:
        action = "Comparing the models themselves"
    elif option_changes:
        action = f"Running with {join_with_and(option_changes)}"
    else:
        action = "Only more labelled examples"
    if summary.recommended:
        loss = _describe_loss(unproven, summary)
        return f"{unproven.candidate} may do too: it {loss}. {action} could settle it."
    if is_decided_by_kl(summary) and not option_changes:
        kl_limit = get_kl_limit(summary.max_kl)
        return f"{unproven.candidate} is the smallest with a KL under {kl_limit:g}."
    return f"{action} could settle it."


def _describe_overall_score(run: RunScores) -> str:
    """Return the headline for a single model: its overall score and the chance baseline."""
    qualifier = "about " if run.sampled else ""
    return (
        f"On {_describe_task_domain(run)}, {run.model.name} scores {qualifier}"
        f"{format_score(run.score)}, where guessing gets {format_score(run.guess)}."
    )


def _describe_task_domain(run: RunScores) -> str:
    """Return a phrase for what the tasks of `run` measure, to follow "On" in the headline.

    The demo tasks and the built-in benchmark tasks each have a fixed phrase, such as "short English
    understanding tasks". For any other set of tasks, the phrase lists their names.
    """
    if messages.has_only_demo_tasks(run):
        return "a built-in sample of short English tasks"
    suite_tasks = {name for suite in SUITES.values() for name in suite.tasks}
    is_built_in = set(run.tasks) <= suite_tasks | _DIAGNOSTIC_TASKS
    if is_built_in and all(task.official_examples for task in run.tasks.values()):
        return "short English understanding tasks"
    return join_with_and(list(run.tasks))


def _describe_selected_candidate(
    candidate: RunScores, comparison: Comparison, summary: Summary
) -> str:
    """Return the headline that selects `candidate`, with its size, its saving and its loss."""
    name = comparison.candidate
    if summary.fit_bytes:
        recommendation = f"Use {name}, the best that fits {_format_memory_budget(summary)}"
    elif name == summary.recommended:
        recommendation = f"Use {name}"
    else:
        recommendation = f"The best guess is {name}"
    reference = summary.runs[0]
    candidate_bytes = overview.get_display_size(candidate, summary).byte_count
    reference_bytes = overview.get_display_size(reference, summary).byte_count
    return (
        f"{recommendation}: it takes {format_bytes(candidate_bytes)}, "
        f"{1 - candidate_bytes / reference_bytes:.0%} less than {reference.model.name}, and "
        f"{_describe_loss(comparison, summary)}{_format_damaged_task_clause(comparison)}."
    )


def _describe_selected_reference(summary: Summary) -> str:
    """Return the headline that keeps the reference, with its size and the reason."""
    reference = summary.runs[0]
    size = format_bytes(overview.get_display_size(reference, summary).byte_count)
    if summary.fit_bytes:
        reason = f"it fits {_format_memory_budget(summary)}"
    else:
        reason = _describe_rejection_reason(summary)
    return f"Keep {reference.model.name} ({size}): {reason}."


def _describe_rejection_reason(summary: Summary) -> str:
    """Return a clause on why no smaller candidate was selected."""
    if is_decided_by_kl(summary):
        reason = f"no smaller file has a KL under {get_kl_limit(summary.max_kl):g}"
        if any(comparison.worse_in for comparison in summary.comparisons):
            reason += " without being worse on the tasks"
        return reason
    if all("worse" in comparison.verdicts for comparison in summary.comparisons):
        return "every smaller file is measurably worse"
    if not get_longest_comparison(summary.comparisons).judged:
        return "it is not significantly above guessing here, so no file can be shown to be fine"
    kl_limit = f" and a KL of {summary.max_kl:g}" if summary.max_kl else ""
    return f"no smaller file is shown to be within {messages.format_margin(summary)}{kl_limit}"


def _describe_gate_result(summary: Summary) -> str:
    """Return the headline for when no candidate is smaller: whether any of them regressed.

    It names only the candidates with the least favourable verdict or, if there are no verdicts, the
    one with the highest KL.
    """
    reference = summary.runs[0]
    if not overview.has_verdicts(summary):
        worst = max(
            summary.comparisons,
            key=lambda comparison: divergence.get_highest_kl_text(comparison).divergence.kl,
        )
        behaviour = divergence.describe_divergence(worst)
        return f"Against {reference.model.name}, {worst.candidate} {behaviour}."
    for verdict, phrase in _GATE_PHRASES.items():
        matches = [c for c in summary.comparisons if verdict in c.verdicts]
        if not matches:
            continue
        sentence = (
            f"{join_with_and([c.candidate for c in matches])} {phrase} {reference.model.name}"
        )
        if len(matches) == 1:
            sentence += f": it {_describe_loss(matches[0], summary)}"
            sentence += _format_damaged_task_clause(matches[0])
        return f"{sentence}."
    raise AssertionError(f"No comparison has a verdict in {list(_GATE_PHRASES)}.")


def _describe_loss(comparison: Comparison, summary: Summary) -> str:
    """Return a verb phrase for a candidate's loss, as in "loses 0.5 points (at most 0.9) on GLUE".

    The phrase describes the candidate's KL instead if it has a KL, no task score is "worse", and
    either the reference is not above chance or the verdict on the texts is "worse".
    """
    are_tasks_informative = comparison.judged and comparison.text_verdict != "worse"
    if comparison.text and not (are_tasks_informative or comparison.worse_in):
        return divergence.describe_divergence(comparison)
    loss = overview.get_loss(comparison)
    max_loss = max(loss.interval[1], comparison.largest_loss or 0, 0)
    upper_bound = f"at most {math.ceil(10 * max_loss) / 10:.1f}"  # rounded up, to stay a bound
    if loss.value >= _MIN_DISPLAYED_LOSS:
        amount = f"{format_score(loss.value)} points ({upper_bound})"
    else:
        amount = f"nothing ({upper_bound} points)"
    verb = "seems to lose" if comparison.verdict == "undecided" else "loses"
    return f"{verb} {amount} on {overview.format_task_set_name(summary.runs[0])}"


def _format_damaged_task_clause(comparison: Comparison) -> str:
    """Return ", though it is worse on TASKS" for the tasks that lose more than the margin.

    Return "" if that is true of no task, or of every task.
    """
    damaged_tasks = comparison.damaged_tasks
    if not damaged_tasks or set(comparison.tasks) <= set(damaged_tasks):
        return ""
    return f", though it is worse on {join_with_and(damaged_tasks)}"


def _format_memory_budget(summary: Summary) -> str:
    """Return --fit and --context, as in "12.00 GiB at 4,096 tokens"."""
    return f"{format_bytes(summary.fit_bytes or 0)} at {summary.context:,} tokens"
