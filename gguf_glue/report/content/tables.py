"""Tables with plain-text cells, which the terminal, HTML and Markdown formats all render."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gguf_glue.analysis.summary import (
    SCORE_KINDS,
    Change,
    Comparison,
    Difference,
    RunScores,
    Scores,
    Summary,
)
from gguf_glue.common.formatting import format_bytes, format_delta, format_interval, format_score
from gguf_glue.records import ModelMetadata
from gguf_glue.records.suites import SUITES
from gguf_glue.report.content import messages

DEFAULT_OVERALL_LABEL = "overall"

_CHANGE_HEADERS = ("difference", "95% interval")


@dataclass(frozen=True)
class Table:
    """A table of formatted cells, independent of the output format."""

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_column_count: int = 1  # leading left-aligned columns; the others hold numbers
    total_row_count: int = 0  # trailing rows that aggregate the others
    note: str = ""
    shades: Sequence[Sequence[float]] = ()  # heat map values from 0 to 1, per row and number column

    def is_total_row(self, row_index: int) -> bool:
        """Return whether the row at `row_index` is one of the trailing aggregate rows."""
        return row_index >= len(self.rows) - self.total_row_count


class _BenchmarkScore(NamedTuple):
    title: str
    score: float
    covers_all_tasks: bool  # whether the run has no task outside this benchmark


def format_score_cell(scores: Scores, value: float) -> str:
    """Format the score `value`, prefixed with "~" if `scores` come from a sample."""
    return f"{'~' if scores.sampled else ''}{format_score(value)}"


def format_change_cells(change: Change, kind: str) -> list[str]:
    """Return two cells: the delta and the interval of `change` for the score `kind`."""
    return [
        format_delta(change.get_field(kind, "delta")),
        format_interval(change.get_field(kind, "interval")),
    ]


def format_change(change: Change, kind: str) -> str:
    """Return the delta and the interval for the score `kind`, as in "-0.5 [-0.9, -0.1]"."""
    return " ".join(format_change_cells(change, kind))


def format_verdict(verdict: str) -> str:
    """Return a verdict as tables spell it: "within margin" for "within_margin"."""
    return verdict.replace("_", " ")


def format_tensor_types(model: ModelMetadata) -> str:
    """Return the number of tensors of each type, as in "5 F32, 16 Q4_0"."""
    return ", ".join(f"{count} {name}" for name, count in model.tensor_types.items())


def get_overall_label(run: RunScores) -> str:
    """Return a benchmark's title if `run` has exactly its tasks, and otherwise "overall"."""
    titles = (entry.title for entry in _iter_benchmark_scores(run) if entry.covers_all_tasks)
    return next(titles, DEFAULT_OVERALL_LABEL)


def _iter_benchmark_scores(run: RunScores) -> Iterator[_BenchmarkScore]:
    """Yield the title and score of each published benchmark whose tasks are all in `run`.

    Each item also says whether those are the only tasks of `run`.
    """
    for name, score in run.suites.items():
        suite = SUITES[name]
        if suite.title:
            yield _BenchmarkScore(suite.title, score, len(suite.tasks) == len(run.tasks))


def build_score_table(run: RunScores, title_suffix: str = "") -> Table:
    """Return a table of the raw and calibrated scores of `run`, each with its chance baseline.

    Each task's row also has its metrics and example count. An overall row follows, and then a row
    for each benchmark, such as GLUE, whose tasks are a proper subset of the run's. The title is the
    model's name followed by `title_suffix`.
    """
    task_rows = [
        [name, ", ".join(task.splits[0].metrics).replace("_", " "), *_format_score_cells(task)]
        for name, task in run.tasks.items()
    ]
    total_rows = [[get_overall_label(run), "mean of tasks", *_format_score_cells(run)]]
    total_rows += [
        [entry.title, "mean of its tasks", "", format_score_cell(run, entry.score), "", "", ""]
        for entry in _iter_benchmark_scores(run)
        if not entry.covers_all_tasks
    ]
    return Table(
        title=run.model.name + title_suffix,
        headers=("task", "metric", "examples", "score", "guessing", "calibrated", "guessing"),
        rows=task_rows + total_rows,
        text_column_count=2,
        total_row_count=len(total_rows),
    )


def _format_score_cells(scores: Scores) -> list[str]:
    """Return five cells: the example count, and each kind of score with its chance baseline.

    The raw score comes first, and then the calibrated score.
    """
    cells = [f"{scores.examples:,}"]
    for kind in SCORE_KINDS:
        cells.append(format_score_cell(scores, scores.get_field(kind, "score")))
        cells.append(format_score(scores.get_field(kind, "guess")))
    return cells


def build_difference_table(candidate: RunScores, comparison: Comparison) -> Table:
    """Return a table of a candidate's differences from the reference, per task and overall.

    Each row has the raw and the calibrated score, each with its difference and interval, and then
    the flip rate. The table's note counts the flips for the worse and for the better.
    """
    rows = [
        [name, *_format_difference_cells(task, comparison.tasks[name])]
        for name, task in candidate.tasks.items()
    ]
    rows.append([get_overall_label(candidate), *_format_difference_cells(candidate, comparison)])
    return Table(
        title=candidate.model.name,
        headers=("task", "score", *_CHANGE_HEADERS, "calibrated", *_CHANGE_HEADERS, "flips"),
        rows=rows,
        total_row_count=1,
        note=messages.describe_flips(candidate, comparison),
    )


def _format_difference_cells(scores: Scores, difference: Difference) -> list[str]:
    """Return each kind of score with its delta and interval, and then the flip rate."""
    cells = []
    for kind in SCORE_KINDS:
        cells.append(format_score_cell(scores, scores.get_field(kind, "score")))
        cells += format_change_cells(difference, kind)
    return [*cells, f"{difference.flip_rate:.1%}"]


def build_verdict_table(summary: Summary) -> Table:
    """Return each candidate's verdict with its overall raw and calibrated difference."""
    rows = [
        [
            comparison.candidate,
            format_verdict(comparison.verdict),
            *(format_change(comparison, kind) for kind in SCORE_KINDS),
        ]
        for comparison in summary.comparisons
    ]
    return Table(
        title=f"Verdicts, with a margin of {summary.margin:g}",
        headers=("candidate", "verdict", "difference", "calibrated"),
        rows=rows,
        text_column_count=2,
    )


def build_flip_table(summary: Summary) -> Table:
    """Return each candidate's flip rate, and its counts of answers that got worse and better."""
    rows = [
        [c.candidate, f"{c.flip_rate:.1%}", f"{c.losses:,}", f"{c.gains:,}"]
        for c in summary.comparisons
    ]
    return Table("", ("candidate", "flips", "for the worse", "for the better"), rows)


def build_performance_table(runs: list[RunScores]) -> Table:
    """Return a table of each run's file size, bits per weight, memory and speed.

    Speed is the scoring rate, the latency of one example and any generation rate. The table's note
    states the context length and the devices.
    """
    headers = (
        "file",
        "size",
        "bits per\nweight",
        "memory",
        "scoring\ntokens/s",
        "one\nexample",
        "generation\ntokens/s",
    )
    rows = []
    for run in runs:
        generation_rate = run.footprint.generated_tokens_per_second
        rows.append(
            [
                run.model.name,
                format_bytes(run.model.bytes),
                f"{run.model.bits_per_weight:.2f}",
                format_bytes(run.footprint.memory_bytes),
                f"{run.tokens / run.seconds:,.0f}",
                f"{1000 * run.footprint.latency_seconds:,.0f} ms",
                f"{generation_rate:,.1f}" if generation_rate else "",
            ]
        )
    return Table("", headers, rows, note=messages.describe_performance_conditions(runs))


def build_file_hash_table(runs: list[RunScores]) -> Table:
    """Return each model's tensor types and SHA-256."""
    rows = [[run.model.name, format_tensor_types(run.model), run.model.sha256] for run in runs]
    return Table("", ("file", "tensors", "SHA-256"), rows, text_column_count=3)


def build_data_source_table(run: RunScores) -> Table:
    """Return a table of the origin, sample size and total size of each split and text in `run`.

    A split is counted in examples and has its template version. A text is counted in passages.
    """
    rows = [
        [
            split.name,
            str(split.source),
            f"{split.examples:,}",
            f"{split.total_examples:,}",
            str(split.template_version),
        ]
        for task in run.tasks.values()
        for split in task.splits
    ]
    rows += [
        [name, str(text.source), f"{text.passages:,}", f"{text.total_passages:,}", ""]
        for name, text in run.text.items()
    ]
    headers = ("task", "data", "examples", "of", "template\nversion")
    return Table("", headers, rows, text_column_count=2)
