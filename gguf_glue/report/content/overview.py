"""The overview table: a row per model file, with the numbers that its verdict depends on."""

from itertools import zip_longest
from typing import NamedTuple

from gguf_glue import defaults
from gguf_glue.analysis.summary import Comparison, Interval, RunScores, Summary
from gguf_glue.analysis.verdict import get_worst_verdict
from gguf_glue.common.formatting import format_bytes, format_score, join_with_and
from gguf_glue.report.content import divergence, messages, tables
from gguf_glue.report.content.tables import Table

_COMMON_GPU_SIZES_GIB = (4, 6, 8, 12, 16, 24, 32, 48, 80)
_MAX_TASK_NAMES = 3  # more are given as a count
_MIN_ONE_DECIMAL_BOUND = 0.05  # points; a smaller bound would round to 0.0


class OverviewRow(NamedTuple):
    """One model file's row in the overview."""

    name: str
    verdict: str  # as the JSON spells it, or "reference", or "measured" if it has no verdict
    cells: dict[str, str]  # by header, without the name column
    min_gpu_size: str  # the smallest common GPU that the file fits; "" if that is unknown
    worst_task: str


class DisplaySize(NamedTuple):
    """The measure of a file's size that a report shows."""

    header: str
    byte_count: int


class IntervalEstimate(NamedTuple):
    """A point estimate with its 95% interval."""

    value: float
    interval: Interval


def get_display_size(run: RunScores, summary: Summary) -> DisplaySize:
    """Return the size to show for `run` in bytes, with the header of its column.

    That is its GPU memory under --fit or --context, its memory with the KV cache if the runs' cache
    types differ, and otherwise its file size.
    """
    has_memory_options = summary.fit_bytes or summary.context != defaults.CONTEXT_TOKENS
    if has_memory_options and run.needs_bytes:
        return DisplaySize("needs", run.needs_bytes)
    if len({other.settings.kv_type for other in summary.runs}) > 1:
        return DisplaySize("memory", run.footprint.memory_bytes)
    return DisplaySize("size", run.model.bytes)


def get_loss(comparison: Comparison) -> IntervalEstimate:
    """Return the reference minus the candidate, in points of the score that decides the verdict."""
    delta = comparison.get_field(comparison.decided_by, "delta")
    low, high = comparison.get_field(comparison.decided_by, "interval")
    return IntervalEstimate(-delta, (-high, -low))


def has_verdicts(summary: Summary) -> bool:
    """Return whether candidates get verdicts, which requires tasks or --max-kl."""
    return bool(summary.comparisons and (summary.runs[0].tasks or summary.max_kl))


def build_overview_rows(summary: Summary) -> list[OverviewRow]:
    """Return a row per run: the reference first, and then the others in descending size."""
    first, *others = zip_longest(summary.runs, [None, *summary.comparisons])
    others.sort(key=lambda pair: -get_display_size(pair[0], summary).byte_count)
    return [_build_row(run, comparison, summary) for run, comparison in (first, *others)]


def _build_row(run: RunScores, comparison: Comparison | None, summary: Summary) -> OverviewRow:
    """Return the overview row of `run`. `comparison` is None unless `run` is a candidate.

    It has the size and, where they apply, the verdict, the loss or score, the KL and the generation
    rate. The verdict is the worst of `comparison.verdicts`, marked "*" if the candidate differs in
    more than its precision.
    """
    if summary.comparisons and not comparison:
        verdict = "reference"
    elif comparison and has_verdicts(summary):
        verdict = get_worst_verdict(comparison.verdicts)
    else:
        verdict = "measured"

    cells = {}
    if has_verdicts(summary):
        footnote_mark = "*" if comparison and comparison.also_differs_in else ""
        cells["verdict"] = tables.format_verdict(verdict) + footnote_mark
    size = get_display_size(run, summary)
    cells[size.header] = format_bytes(size.byte_count)
    if run.tasks and summary.comparisons:
        cells["loss [95%]"] = _format_loss(get_loss(comparison)) if comparison else ""
    elif run.tasks:
        cells["score"] = tables.format_score_cell(run, run.score)
    if any(other.text for other in summary.comparisons):
        kl_header = "KL" if run.tasks else "KL [95%]"
        cells[kl_header] = _format_highest_kl(comparison, with_interval=not run.tasks)
    if generation_rate := run.footprint.generated_tokens_per_second:
        decimals = 0 if generation_rate >= 10 else 1
        cells["tok/s"] = f"{generation_rate:,.{decimals}f}"
    return OverviewRow(
        name=run.model.name,
        verdict=verdict,
        cells=cells,
        min_gpu_size=_format_min_gpu_size(run),
        worst_task=_find_worst_task(comparison),
    )


def _format_loss(loss: IntervalEstimate) -> str:
    """Return `loss` as "VALUE [LOW, HIGH]", with one decimal.

    A nonzero bound that would round to 0.0 gets two decimals, as its sign can decide the verdict.
    """
    low, high = (
        f"{bound:.2f}" if 0 < abs(bound) < _MIN_ONE_DECIMAL_BOUND else format_score(bound)
        for bound in loss.interval
    )
    return f"{format_score(loss.value)} [{low}, {high}]"


def _format_highest_kl(comparison: Comparison | None, with_interval: bool) -> str:
    """Format the candidate's highest KL over its texts. Return "" if it has none."""
    if not comparison or not comparison.text:
        return ""
    highest = divergence.get_highest_kl_text(comparison).divergence
    if with_interval:
        return divergence.format_kl_with_interval(highest)
    return divergence.format_kl(highest.kl)


def _format_min_gpu_size(run: RunScores) -> str:
    """Return the smallest common GPU size that holds `run`, with the headroom of --fit auto.

    Return "over 80 GB" if none does, and "" if `run.needs_bytes` is unknown.
    """
    if not run.needs_bytes:
        return ""
    for size_gib in _COMMON_GPU_SIZES_GIB:
        if run.needs_bytes <= (size_gib << 30) - defaults.GPU_HEADROOM_BYTES:
            return f"{size_gib} GB"
    return f"over {_COMMON_GPU_SIZES_GIB[-1]} GB"


def _find_worst_task(comparison: Comparison | None) -> str:
    """Return the task with the largest loss, or "" if there is no loss or only one task."""
    if not comparison or len(comparison.tasks) < 2:
        return ""
    deltas = {
        task_name: difference.get_field(comparison.decided_by, "delta")
        for task_name, difference in comparison.tasks.items()
    }
    worst_task = min(deltas, key=lambda task_name: deltas[task_name])
    return worst_task if deltas[worst_task] < 0 else ""


def build_overview_table(rows: list[OverviewRow]) -> Table:
    """Return `rows` as a table with a column for each header that any row has."""
    headers = list(dict.fromkeys(header for row in rows for header in row.cells))
    cells = [[row.name, *(row.cells.get(header, "") for header in headers)] for row in rows]
    return Table("", ["file", *headers], cells, text_column_count=2 if "verdict" in headers else 1)


def format_task_set_name(run: RunScores) -> str:
    """Return a short name for the tasks of `run`: a benchmark's title, their names, or a count."""
    if messages.has_only_demo_tasks(run):
        return "a model-labelled sample"
    overall_label = tables.get_overall_label(run)
    if overall_label != tables.DEFAULT_OVERALL_LABEL:
        return overall_label
    return messages.format_task_list(run, _MAX_TASK_NAMES)


def format_overview_legend(summary: Summary) -> str:
    """Return the sentences that define the overview's loss and KL columns; "" if it has neither."""
    reference = summary.runs[0]
    sentences = []
    if reference.tasks and summary.comparisons:
        variant_count = messages.count_prompt_variants(reference)
        if variant_count == 1 or reference.prompt.wordings != "all":
            variants = "in one wording"
        else:
            variants = f"in {variant_count:,} wordings"
        sentences.append(
            f"Loss is in points on {format_task_set_name(reference)} ({reference.examples:,} "
            f"examples {variants}), and the margin is {messages.format_margin(summary)}."
        )
    if text_names := divergence.list_compared_texts(summary):
        texts = join_with_and(text_names)
        if len(text_names) > 1:
            texts += ", at worst"
        kl_limit = f", and the limit is {summary.max_kl:g}" if summary.max_kl else ""
        sentences.append(f"KL is how far its words drift on {texts}: 0 is not at all{kl_limit}.")
    return " ".join(sentences)
