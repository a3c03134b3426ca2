"""Suggested option changes that could turn an unproven best guess into a verdict."""

from gguf_glue.analysis.decision import find_unproven_candidate, is_decided_by_kl
from gguf_glue.analysis.summary import RunScores, Summary
from gguf_glue.records.suites import SUITES

_TEXT_TOKENS_FACTOR = 4  # which halves the width of an interval
_MIN_VARIANTS_PER_TASK = 16  # half of what a comparison without --limit can reach
_MIN_ROW_COUNT = 200  # with fewer, no number of prompt variants can exclude a loss of 2 points
_ADDITIONAL_SUITES = "glue", "superglue"


def suggest_option_changes(summary: Summary) -> dict[str, object]:
    """Return new option values, by Python name, that could prove the best guess.

    The options are `text_tokens`, `limit` and `tasks`, and a value of None means to omit that
    option. The result is empty if there is no unproven best guess, if its saved results ended
    before the stopping rule was met, or if no option would help.
    """
    comparison = find_unproven_candidate(summary)
    if not comparison or comparison.ran_out:
        return {}
    reference = summary.runs[0]
    decided_by_kl = is_decided_by_kl(summary)
    if comparison.text_verdict == "undecided" and (decided_by_kl or not comparison.doubt):
        return _build_more_text_options(reference)
    if decided_by_kl:
        return {}
    if has_few_prompt_variants(summary):
        return {"limit": None}
    if comparison.doubt:
        larger_limit_can_help = comparison.doubt.larger_limit_can_help
    else:
        larger_limit_can_help = has_unscored_examples(summary)
    return {"limit": "all"} if larger_limit_can_help else _build_additional_suite_options(reference)


def has_few_prompt_variants(summary: Summary) -> bool:
    """Return whether the run used so few prompt variants that omitting --limit would help.

    That requires --wordings all, no early stopping, a mean of fewer than 16 variants per task, and
    at least 200 rows in total.
    """
    reference = summary.runs[0]
    if reference.prompt.wordings != "all" or reference.stopping:
        return False
    variant_count = sum(task.wordings for task in reference.tasks.values())
    has_few_variants = variant_count < _MIN_VARIANTS_PER_TASK * len(reference.tasks)
    return has_few_variants and reference.total_examples >= _MIN_ROW_COUNT


def has_unscored_examples(summary: Summary) -> bool:
    """Return whether --limit all would score more examples than the reference was scored on.

    --limit all scores each row once, whereas a run without --limit can repeat a small task's rows
    in several prompt variants.
    """
    reference = summary.runs[0]
    return reference.sampled and reference.examples < reference.total_examples


def _build_more_text_options(reference: RunScores) -> dict[str, object]:
    """Return a `text_tokens` option of 4 times the most tokens scored on a partly scored text.

    The result is empty if every text was scored entirely.
    """
    token_counts = [t.tokens for t in reference.text.values() if t.passages < t.total_passages]
    return {"text_tokens": _TEXT_TOKENS_FACTOR * max(token_counts)} if token_counts else {}


def _build_additional_suite_options(reference: RunScores) -> dict[str, object]:
    """Return `tasks` and `limit` options that add a benchmark suite and omit --limit.

    The suite is GLUE or, if `reference` has all of GLUE, SuperGLUE. The result is empty if
    `reference` has both suites, or has a task that is not from a benchmark.
    """
    missing_suites = [name for name in _ADDITIONAL_SUITES if name not in reference.suites]
    if not missing_suites or not all(task.official_examples for task in reference.tasks.values()):
        return {}
    suite_name = missing_suites[0]
    other_tasks = [task for task in reference.tasks if task not in SUITES[suite_name].tasks]
    return {"tasks": ",".join([*other_tasks, suite_name]), "limit": None}
