"""Render a report as CSV: for each model, a row per task, an overall row, and a row per text."""

import csv
import io
import re
from collections.abc import Iterator

from gguf_glue.analysis.summary import (
    DIFFERENCE_COLUMNS,
    SCORE_COLUMNS,
    Comparison,
    RunScores,
    Summary,
    build_table_cells,
)
from gguf_glue.report.content import messages, warnings

_Row = dict[str, object]  # by column; a missing column is left empty

_COLUMNS = (
    *("model", "task", "split"),
    *SCORE_COLUMNS,
    *DIFFERENCE_COLUMNS,
    "verdict",
    *("prompt", "shots", "depth", "method", "reasoning_tokens", "seed"),
    *("memory_bytes", "bits_per_weight", "sha256"),
    "notes",
    *("text", "tokens", "perplexity", "kl", "kl_low", "kl_high", "kl_p99", "top_agreement"),
    "checksum",
)
# Where a spreadsheet would see a formula: at a cell's start, or after a ";" in some locales.
_FORMULA_START = re.compile(r"(^|[;\t\r\n])(?=\s*[=+@-])")


def render_csv(summary: Summary) -> str:
    """Return `summary` as CSV without a final newline, so the checksum can fill the last cell."""
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, _COLUMNS, lineterminator="\n")
    writer.writeheader()
    for run, comparison in zip(summary.runs, [None, *summary.comparisons], strict=True):
        for row in _build_run_rows(run, comparison, summary):
            writer.writerow({column: _escape_formula(cell) for column, cell in row.items()})
    return buffer.getvalue().removesuffix("\n")


def _build_run_rows(run: RunScores, comparison: Comparison | None, summary: Summary) -> list[_Row]:
    """Return the task rows and then the text rows of `run`, each with the model's columns."""
    model_cells: _Row = {
        "model": run.model.name,
        "seed": run.prompt.seed,
        "memory_bytes": run.footprint.memory_bytes,
        "bits_per_weight": run.model.bits_per_weight,
        "sha256": run.model.sha256,
    }
    rows = list(_iter_task_rows(run, comparison, summary)) if run.tasks else []
    rows += _iter_text_rows(run, comparison)
    return [model_cells | row for row in rows]


def _iter_task_rows(
    run: RunScores, comparison: Comparison | None, summary: Summary
) -> Iterator[_Row]:
    """Yield a dict of cells by column for each task of `run`, then one for its overall score.

    `comparison` adds the differences from the reference and, in the overall row, the verdict. Every
    row has the prompt options, and `notes` with the run's setup and warnings.
    """
    notes = [messages.describe_evaluation(run), *warnings.iter_run_warnings([run], summary)]
    shared_cells = {
        "prompt": run.prompt.name,
        "depth": run.prompt.depth,
        "method": run.prompt.method,
        "reasoning_tokens": run.prompt.reasoning_tokens,
        "notes": " ".join(notes),
    }
    all_split_names = []
    for task_name, task in run.tasks.items():
        split_names = [split.source.split for split in task.splits]
        all_split_names += split_names
        yield {
            **shared_cells,
            "task": task_name,
            "split": " + ".join(split_names),
            "shots": task.splits[0].shots,
            **build_table_cells(task, comparison.tasks[task_name] if comparison else None),
        }
    yield {
        **shared_cells,
        "task": f"overall of {' '.join(run.tasks)}",
        "split": " + ".join(dict.fromkeys(all_split_names)),
        "shots": run.prompt.shots,
        "verdict": comparison.verdict if comparison else "",
        **build_table_cells(run, comparison),
    }


def _iter_text_rows(run: RunScores, comparison: Comparison | None) -> Iterator[_Row]:
    """Yield a row for each text of `run`, with its divergence from the reference if it has one."""
    for text_name, text in run.text.items():
        divergence = comparison.text.get(text_name) if comparison else None
        if not divergence:
            yield {"text": text_name, "tokens": text.tokens, "perplexity": text.perplexity}
            continue
        kl_low, kl_high = divergence.kl_interval or ("", "")
        yield {
            "text": text_name,
            "tokens": divergence.tokens,
            "perplexity": divergence.perplexity,
            "kl": divergence.kl,
            "kl_low": kl_low,
            "kl_high": kl_high,
            "kl_p99": divergence.kl_p99,
            "top_agreement": divergence.top_agreement,
            "verdict": divergence.verdict,
        }


def _escape_formula(cell: object) -> object:
    """Return `cell` with an apostrophe before any text that a spreadsheet would evaluate."""
    return _FORMULA_START.sub(r"\1'", cell) if isinstance(cell, str) else cell
