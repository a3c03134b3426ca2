"""Published GLUE and SuperGLUE scores, for scale. Those models were fine-tuned on each task."""

from statistics import fmean
from typing import NamedTuple

from gguf_glue.analysis.summary import RunScores
from gguf_glue.common.formatting import format_score
from gguf_glue.records.suites import SUITES
from gguf_glue.report.content.messages import PARTIAL_INPUT_PROMPT
from gguf_glue.report.content.tables import Table, format_score_cell

_SHARED_TASK = "rte"  # in both benchmarks


class _PublishedResult(NamedTuple):
    system: str
    split: str
    overall_score: str
    task_scores: str  # in the suite's task order; "/" joins a task's two metrics, "-" is missing


class _Benchmark(NamedTuple):
    suite_name: str
    results: tuple[_PublishedResult, ...]
    citation: str


_BENCHMARKS = (
    _Benchmark(
        suite_name="glue",
        results=(
            _PublishedResult(
                system="Human",
                split="test",
                overall_score="87.1",
                task_scores="66.4 97.8 86.3/80.8 92.7/92.6 59.5/80.4 92.0/92.8 91.2 93.6 95.9",
            ),
            _PublishedResult(
                system="BERT-large, fine-tuned",
                split="test",
                overall_score="80.5",
                task_scores="60.5 94.9 89.3/85.4 87.6/86.5 72.1/89.3 86.7/85.9 92.7 70.1 65.1",
            ),
            _PublishedResult(
                system="RoBERTa-base, fine-tuned",
                split="dev",
                overall_score="",
                task_scores="63.6 94.8 90.2 91.2 91.9 87.6 92.8 78.7 -",
            ),
        ),
        citation="From Liu et al., arXiv 1901.11504, and fairseq, which gives one metric a task.",
    ),
    _Benchmark(
        suite_name="superglue",
        results=(
            _PublishedResult(
                system="Human",
                split="test",
                overall_score="89.8",
                task_scores="89.0 95.8/98.9 100 81.8/51.9 91.7/91.3 93.6 80.0 100",
            ),
            _PublishedResult(
                system="BERT, fine-tuned",
                split="test",
                overall_score="69.0",
                task_scores="77.4 75.7/83.6 70.6 70.0/24.1 72.0/71.3 71.7 69.6 64.4",
            ),
        ),
        citation="From Wang et al., arXiv 1905.00537, as later papers quote it.",
    ),
)


def build_published_tables(run: RunScores) -> list[Table]:
    """Return up to two tables, for GLUE and SuperGLUE, of the scores of `run` and published ones.

    Only tasks whose data has the official row count are included. RTE is in both benchmarks: a
    benchmark with no other included task gets no table, unless RTE is the only included task, which
    gives a GLUE table. Return [] if no task is included, or for the partial-input prompt.
    """
    if run.prompt.name == PARTIAL_INPUT_PROMPT:
        return []
    official_tasks = {
        name for name, task in run.tasks.items() if task.official_examples == task.total_examples
    }
    tasks_by_benchmark = {
        benchmark: [name for name in SUITES[benchmark.suite_name].tasks if name in official_tasks]
        for benchmark in _BENCHMARKS
    }
    tasks_by_benchmark = {key: names for key, names in tasks_by_benchmark.items() if names}
    # RTE goes with the benchmark that the other tasks are from. Alone, it goes with the first.
    benchmarks = [key for key, names in tasks_by_benchmark.items() if names != [_SHARED_TASK]]
    benchmarks = benchmarks or list(tasks_by_benchmark)[:1]
    return [
        _build_benchmark_table(benchmark, run, tasks_by_benchmark[benchmark])
        for benchmark in benchmarks
    ]


def _build_benchmark_table(benchmark: _Benchmark, run: RunScores, task_names: list[str]) -> Table:
    """Return the published and measured scores on `task_names`.

    The overall column appears only if those are all of the benchmark's tasks.
    """
    suite = SUITES[benchmark.suite_name]
    headers = ["", "split", *task_names]
    rows = []
    for result in benchmark.results:
        scores = dict(zip(suite.tasks, result.task_scores.split(), strict=True))
        cells = [_format_published_score(scores[name]) for name in task_names]
        rows.append([result.system, result.split, *cells])
    cells = [format_score_cell(run.tasks[name], run.tasks[name].score) for name in task_names]
    rows.append([run.model.name, "dev", *cells])
    if tuple(task_names) == suite.tasks:
        headers.append(str(suite.title))
        overall_scores = [result.overall_score for result in benchmark.results]
        overall_scores.append(format_score_cell(run, run.suites[benchmark.suite_name]))
        for row, overall_score in zip(rows, overall_scores, strict=True):
            row.append(overall_score)
    return Table(
        title=f"Published {suite.title} scores",
        headers=headers,
        rows=rows,
        text_column_count=2,
        total_row_count=1,
        note=f"Test and dev are different rows, so these are only for scale. {benchmark.citation}",
    )


def _format_published_score(metric_values: str) -> str:
    """Return the mean of values such as "86.3/80.8" as a cell, or an empty cell for "-"."""
    if metric_values == "-":
        return ""
    return format_score(fmean(map(float, metric_values.split("/"))))
