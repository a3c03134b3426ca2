"""Warnings that qualify a result. Each appears once, and names all the files that it applies to."""

from collections.abc import Callable, Iterator, Sequence

from gguf_glue.analysis.decision import is_gate
from gguf_glue.analysis.summary import RunScores, Summary, TaskScores
from gguf_glue.common.formatting import format_bytes, join_with_and
from gguf_glue.report.content.overview import has_verdicts

_MAX_TASK_NAMES = 4  # more are called "some tasks"
_LARGER_FILE_RATIO = 1.05  # a candidate above this share of the reference's size counts as larger
_MAX_TOKENS_FACTOR = 4  # by which to raise --max-tokens if most replies were cut off
_MIN_SPARE_BYTES = 512 << 20  # with less of --fit unused, a file barely fits
_MIN_BUDGET_FOR_SPARE_CHECK_BYTES = 2 << 30


def collect_warnings(summary: Summary) -> list[str]:
    """Return all warnings on the runs, the comparisons and the memory budget of `summary`."""
    return [*iter_run_warnings(summary.runs, summary), *_iter_fit_warnings(summary)]


def iter_run_warnings(runs: Sequence[RunScores], summary: Summary) -> Iterator[str]:
    """Yield the warning messages that apply to `runs`, which are some or all of `summary.runs`.

    They cover improbable or constant answers, missing metadata, truncation, a quantized reference,
    and candidates that are not fully comparable with the reference. Warnings on --fit are excluded.
    """
    yield from _iter_answer_warnings(runs, summary)
    yield from _iter_metadata_warnings(runs, summary)
    yield from _iter_length_warnings(runs, summary)
    yield from _iter_reference_warnings(runs, summary)
    yield from _iter_comparability_warnings(runs, summary)


def _iter_answer_warnings(runs: Sequence[RunScores], summary: Summary) -> Iterator[str]:
    """Yield warnings on allowed answers with almost no probability, and on constant answers."""
    affected = _describe_affected_tasks(runs, summary, lambda task: task.improbable_answers)
    if affected:
        yield (
            f"Do not trust {affected}: the allowed answers get next to none of the probability, so "
            "the file is damaged, or its chat template or the prompt is wrong."
        )
    affected = _describe_affected_tasks(
        runs, summary, lambda task: bool(task.one_answer), all_files_phrase="each file"
    )
    if affected:
        yield f"Nearly every example gets one answer from {affected}."


def _describe_affected_tasks(
    runs: Sequence[RunScores],
    summary: Summary,
    is_affected: Callable[[TaskScores], bool],
    all_files_phrase: str = "any file",
) -> str:
    """Return "FILES on TASKS" for the `runs` and tasks that satisfy `is_affected`; "" if none do.

    FILES is `all_files_phrase` if `summary` has three or more runs and all are affected. TASKS is
    "some tasks" if the tasks differ between the runs, or there are more than `_MAX_TASK_NAMES`.
    """
    affected_runs = []
    task_name_lists = []
    for run in runs:
        if task_names := [name for name, task in run.tasks.items() if is_affected(task)]:
            affected_runs.append(run)
            task_name_lists.append(task_names)
    if not affected_runs:
        return ""
    task_names = task_name_lists[0]
    is_same_for_all_runs = all(other == task_names for other in task_name_lists)
    if is_same_for_all_runs and len(task_names) <= _MAX_TASK_NAMES:
        tasks = join_with_and(task_names)
    else:
        tasks = "some tasks"
    return f"{_format_file_names(affected_runs, summary, all_files_phrase)} on {tasks}"


def _format_file_names(
    runs: Sequence[RunScores], summary: Summary, all_files_phrase: str = "any file"
) -> str:
    """Return the model names of `runs`, as in "a, b and c".

    Return `all_files_phrase` instead if `summary` has three or more runs, and `runs` has them all.
    """
    if len(runs) == len(summary.runs) and len(runs) > 2:
        return all_files_phrase
    return join_with_and([run.model.name for run in runs])


def _iter_metadata_warnings(runs: Sequence[RunScores], summary: Summary) -> Iterator[str]:
    """Yield warnings on files whose metadata lacks a pre-tokenizer or a chat template."""
    if without_pre_tokenizer := [run for run in runs if run.model.lacks_pre_tokenizer]:
        file_names = _format_file_names(without_pre_tokenizer, summary)
        yield (
            f"There is no pre-tokenizer in {file_names}, and llama.cpp warns that quality will be "
            "degraded. Get a newer file, or convert the model again."
        )
    decoders = [run for run in runs if run.model.kind == "decoder"]
    if without_template := [run for run in decoders if not run.model.has_chat_template]:
        file_names = _format_file_names(without_template, summary)
        yield f"There is no chat template in {file_names}, so the prompts were plain text."


def _iter_length_warnings(runs: Sequence[RunScores], summary: Summary) -> Iterator[str]:
    """Yield warnings on replies, reasoning and inputs that were truncated at a token limit.

    The warning on replies needs more than half of a task's replies to be truncated, and is never
    given for a candidate in a comparison.
    """
    non_candidates = [run for run in runs if run is summary.runs[0] or not summary.comparisons]
    for run in non_candidates:
        for task_name, task in run.tasks.items():
            if task.replies and 2 * task.replies.cut_off > task.examples:
                max_tokens = task.replies.max_tokens
                yield (
                    f"Most of {run.model.name}'s replies on {task_name} were cut off at "
                    f"{max_tokens:,} tokens, and count as wrong. "
                    f"Use --max-tokens {_MAX_TOKENS_FACTOR * max_tokens}."
                )
    if counts := _format_example_counts(runs, lambda task: task.reasoning_cut_short):
        yield f"Reasoning ran out of tokens, and an answer was forced, on {counts}."
    if counts := _format_example_counts(runs, lambda task: task.truncated):
        yield f"The text was cut to the length that the model can read in {counts}."


def _format_example_counts(
    runs: Sequence[RunScores], get_count: Callable[[TaskScores], int]
) -> str:
    """Return "N of M examples for FILE" for each run whose sum of `get_count` is not 0, or ""."""
    phrases = []
    for run in runs:
        if count := sum(get_count(task) for task in run.tasks.values()):
            phrases.append(f"{count:,} of {run.examples:,} examples for {run.model.name}")
    return join_with_and(phrases) if phrases else ""


def _iter_reference_warnings(runs: Sequence[RunScores], summary: Summary) -> Iterator[str]:
    """Yield up to two warnings if `summary` is a comparison whose reference is quantized.

    One says that losses are not measured against F16. It requires that `runs` includes the
    reference, and that some candidate is smaller than the reference. The other names the files in
    `runs` that are over 5% larger than the reference.
    """
    reference = summary.runs[0].model
    if not summary.comparisons or not reference.is_quantized:
        return
    if not is_gate(summary) and any(run.model.name == reference.name for run in runs):
        yield f"Losses are against {reference.name}, which is itself quantized, not against F16."
    min_larger_bytes = _LARGER_FILE_RATIO * reference.bytes
    if larger_names := [run.model.name for run in runs if run.model.bytes > min_larger_bytes]:
        yield (
            f"The reference is smaller than {join_with_and(larger_names)}. "
            "To see what it loses, name it last."
        )


def _iter_comparability_warnings(runs: Sequence[RunScores], summary: Summary) -> Iterator[str]:
    """Yield warnings on candidates among `runs` that are not fully comparable with the reference.

    Such a candidate differs in more than its precision, shares only some examples with the
    reference, or lacks a KL on one of its texts. If a chat template differs and only texts were
    scored, a further warning says that KL does not measure that difference.
    """
    runs_by_name = {run.model.name: run for run in runs}
    comparisons = [c for c in summary.comparisons if c.candidate in runs_by_name]
    if any("chat template" in c.also_differs_in and not c.tasks for c in comparisons):
        yield "KL cannot see a template: all files read the reference's."

    names_by_differences: dict[str, list[str]] = {}
    for comparison in comparisons:
        if comparison.also_differs_in:
            differences = join_with_and(comparison.also_differs_in)
            names_by_differences.setdefault(differences, []).append(comparison.candidate)
    footnote_mark = "* " if has_verdicts(summary) else ""  # the overview marks their verdicts
    for differences, names in names_by_differences.items():
        yield (
            f"{footnote_mark}{join_with_and(names)}: other {differences}, so not all of the change "
            "is from the weights' precision."
        )

    shared_counts = [f"{c.candidate} ({c.examples:,})" for c in comparisons if c.unshared_examples]
    if shared_counts:
        yield (
            "These were run with different limits from the reference, and are compared on the "
            f"examples that they share: {join_with_and(shared_counts)}."
        )
    names_without_kl = [
        c.candidate for c in comparisons if runs_by_name[c.candidate].text.keys() - c.text.keys()
    ]
    if names_without_kl:
        yield (
            f"There is no KL against this reference for {join_with_and(names_without_kl)}. "
            "Give `compare` the model in place of its results file."
        )


def _iter_fit_warnings(summary: Summary) -> Iterator[str]:
    """Yield a warning on the files that were not scored because they exceed --fit, if any.

    Yield another if --fit is above 2 GiB and the selected file leaves under 512 MiB of it unused.
    """
    if summary.too_large:
        files = [f"{name} ({format_bytes(size)})" for name, size in summary.too_large.items()]
        yield f"Too large, and not scored: {join_with_and(files)}."
    budget_bytes = summary.fit_bytes or 0
    if budget_bytes <= _MIN_BUDGET_FOR_SPARE_CHECK_BYTES:
        return
    for run in summary.runs:
        spare_bytes = budget_bytes - (run.needs_bytes or 0)
        if run.model.name == summary.best_fit and spare_bytes < _MIN_SPARE_BYTES:
            yield (
                f"{run.model.name} only just fits. If that is the whole card, give --fit 1 GiB "
                "less, for the driver and the desktop."
            )
