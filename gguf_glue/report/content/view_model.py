"""The content of a report, built once. Each format chooses which parts to show, and their order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gguf_glue.analysis.decision import get_selected_name
from gguf_glue.analysis.summary import Summary
from gguf_glue.report.content import (
    breakdown_tables,
    commands,
    divergence,
    headline,
    messages,
    overview,
    published_scores,
    recipes,
    reply_tables,
    tables,
    verdict_notes,
    warnings,
)
from gguf_glue.report.content.short_names import ShortNames, build_short_names
from gguf_glue.report.content.tables import Table


class RunSection(NamedTuple):
    """The task-level tables of one run."""

    task_table: Table  # its scores or, for a candidate, its differences from the reference
    category_tables: Sequence[Table] = ()
    attack_tables: Sequence[Table] = ()


@dataclass(frozen=True)
class ViewModel:
    """The formatted messages and tables of a summary. Model names in them are not yet shortened."""

    short_names: ShortNames
    selected_name: str | None  # the file that the headline tells the user to use
    headline: str
    overview_rows: list[overview.OverviewRow]
    overview_table: Table
    overview_legend: str
    findings: list[str]  # how to prove the best guess, and what each recipe gains
    warnings: list[str]
    scope: str  # which data and prompts the numbers cover
    notes: list[str]  # the reasons for the verdicts
    run_sections: list[RunSection]  # one per run; empty if there are no tasks
    text_tables: list[Table]
    reply_tables: list[Table]
    performance_table: Table
    published_tables: list[Table]
    reproduce_command: str
    quantize_commands: list[str]
    data_source_table: Table
    file_hash_table: Table
    environments: list[str]

    @property
    def task_tables(self) -> list[Table]:
        """The tables of all `run_sections`, in order."""
        return [
            table
            for section in self.run_sections
            for table in (section.task_table, *section.category_tables, *section.attack_tables)
        ]


def build_view_model(summary: Summary) -> ViewModel:
    """Return all the messages and tables that a report on `summary` can show."""
    first_run = summary.runs[0]
    overview_rows = overview.build_overview_rows(summary)
    next_step = headline.format_next_step(summary)
    findings = [next_step] if next_step else []
    findings += recipes.iter_recipe_findings(summary)
    notes = []
    if summary.comparisons:
        notes = [*verdict_notes.build_verdict_notes(summary), *divergence.iter_kl_notes(summary)]
    task_scope = messages.describe_task_scope(first_run) if first_run.tasks else ""
    text_scope = divergence.describe_text_scope(first_run)
    return ViewModel(
        short_names=build_short_names(summary),
        selected_name=get_selected_name(summary),
        headline=headline.format_headline(summary),
        overview_rows=overview_rows,
        overview_table=overview.build_overview_table(overview_rows),
        overview_legend=overview.format_overview_legend(summary),
        findings=findings,
        warnings=warnings.collect_warnings(summary),
        scope=" ".join(filter(None, [task_scope, text_scope])),
        notes=notes,
        run_sections=_build_run_sections(summary),
        text_tables=divergence.build_text_tables(summary),
        reply_tables=reply_tables.build_reply_tables(summary),
        performance_table=tables.build_performance_table(summary.runs),
        published_tables=published_scores.build_published_tables(first_run),
        reproduce_command=commands.build_reproduce_command(summary),
        quantize_commands=commands.build_quantize_commands(summary),
        data_source_table=tables.build_data_source_table(first_run),
        file_hash_table=tables.build_file_hash_table(summary.runs),
        environments=messages.describe_environments(summary.runs),
    )


def _build_run_sections(summary: Summary) -> list[RunSection]:
    """Return a section per run: differences for a candidate, and scores for any other run.

    A section also has any category and attack tables. Return [] if `summary` has no tasks.
    """
    reference, *candidates = summary.runs
    if not reference.tasks:
        return []
    if not summary.comparisons:
        return [
            RunSection(
                task_table=tables.build_score_table(run),
                category_tables=breakdown_tables.build_category_score_tables(run),
            )
            for run in summary.runs
        ]
    sections = [RunSection(tables.build_score_table(reference, title_suffix=" (reference)"))]
    sections += [
        RunSection(
            task_table=tables.build_difference_table(run, comparison),
            category_tables=breakdown_tables.build_category_change_tables(run, comparison),
            attack_tables=breakdown_tables.build_attack_tables(comparison),
        )
        for run, comparison in zip(candidates, summary.comparisons, strict=True)
    ]
    return sections
