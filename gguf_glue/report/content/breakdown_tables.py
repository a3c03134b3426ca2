"""Tables that break a score or a loss down by category, attack, label or quartile."""

from itertools import zip_longest

from gguf_glue.analysis.error_analysis import ConfusionMatrix, QuartileRates, Rates
from gguf_glue.analysis.summary import SCORE_KINDS, CategoryScores, Change, Comparison, RunScores
from gguf_glue.common.formatting import format_delta, format_score, join_with_and
from gguf_glue.report.content.tables import Table, format_change_cells

_CATEGORY_HEADERS = ("category", "examples", "score")
# These follow the header of the raw delta, whose name differs between the tables.
_INTERVAL_HEADERS = ("95% interval", "calibrated", "95% interval")
_TESTS_PER_FALSE_POSITIVE = 20  # with 95% intervals


def build_category_score_tables(run: RunScores) -> list[Table]:
    """Return a table of scores by diagnostic category for each task that has categories."""
    headers = (*_CATEGORY_HEADERS, "calibrated")
    note = "Compare models within a category, never categories with each other."
    tables = []
    for task_name, task in run.tasks.items():
        rows = [
            [*_format_category_cells(category, scores), format_score(scores.calibrated_score)]
            for category, scores in task.categories.items()
        ]
        if rows:
            tables.append(Table(f"{run.model.name} on {task_name}", headers, rows, note=note))
    return tables


def build_category_change_tables(candidate: RunScores, comparison: Comparison) -> list[Table]:
    """Return a table of differences by diagnostic category for each task that has categories."""
    headers = (*_CATEGORY_HEADERS, "difference", *_INTERVAL_HEADERS)
    tables = []
    for task_name, difference in comparison.tasks.items():
        scores = candidate.tasks[task_name].categories
        rows = [
            [*_format_category_cells(category, scores[category]), *_format_all_changes(change)]
            for category, change in difference.categories.items()
        ]
        if rows:
            note = _describe_category_losses(difference.categories)
            tables.append(Table(f"{candidate.model.name} on {task_name}", headers, rows, note=note))
    return tables


def build_attack_tables(comparison: Comparison) -> list[Table]:
    """Return a list of one table: the candidate's differences on clean and adversarial tasks.

    Each row also has the extra difference under attack, raw and calibrated, with intervals. The
    list is empty unless an adversarial task ran together with the task that it perturbs.
    """
    if not comparison.under_attack:
        return []
    rows = [
        [
            task_name,
            format_delta(cost.clean_delta),
            format_delta(cost.attacked_delta),
            *_format_all_changes(cost),
        ]
        for task_name, cost in comparison.under_attack.items()
    ]
    overall_cost = list(comparison.under_attack.values())[-1]
    verb = "loses" if _is_significant_loss(overall_cost) else "does not lose"
    table = Table(
        title=f"{comparison.candidate} under attack: differences from the reference",
        headers=("task", "clean", "attacked", "extra", *_INTERVAL_HEADERS),
        rows=rows,
        note=f"It {verb} significantly more under attack.",
    )
    return [table]


def build_confusion_tables(matrix: ConfusionMatrix, model_names: list[str]) -> list[Table]:
    """Return each model's confusion matrix, with a recall column and a precision row."""
    headers = ("right answer \N{DOWNWARDS ARROW}", *matrix.answers, "recall")
    tables = []
    for model_name, counts, precision, recall in zip(
        model_names, matrix.counts, matrix.precision, matrix.recall, strict=True
    ):
        rows = [
            [gold_label, *(f"{count:,}" for count in row), _format_percent(rate, decimals=0)]
            for gold_label, row, rate in zip_longest(matrix.labels, counts, recall)
        ]
        precision_row = ["precision", *(_format_percent(rate, decimals=0) for rate in precision)]
        precision_row += [""] * (len(headers) - len(precision_row))
        shades = [[count / (sum(row) or 1) for count in row] for row in counts]
        tables.append(
            Table(
                title=model_name,
                headers=headers,
                rows=[*rows, precision_row],
                total_row_count=1,
                shades=[*shades, []],
            )
        )
    return tables


def build_quartile_tables(
    rates: QuartileRates, model_names: list[str], first_label: str, last_label: str
) -> list[Table]:
    """Return the error rates by quartile and, in a comparison, the candidates' flip rates.

    `first_label` and `last_label` are the headers of the lowest and the highest quartile.
    """
    headers = ("file", first_label, "2nd", "3rd", last_label)
    tables = [_build_rate_table("Wrong answers", headers, model_names, rates.error_rates)]
    if len(model_names) > 1:
        tables.append(_build_rate_table("Flips", headers, model_names[1:], rates.flip_rates[1:]))
    return tables


def _build_rate_table(
    title: str, headers: tuple[str, ...], model_names: list[str], rates_by_model: list[Rates]
) -> Table:
    """Return a table with a row per model: its name, and its rates as percentages.

    Each cell is shaded relative to the highest rate in `rates_by_model`. None gives an empty cell.
    """
    rows = [
        [model_name, *(_format_percent(rate, decimals=1) for rate in rates)]
        for model_name, rates in zip(model_names, rates_by_model, strict=True)
    ]
    max_rate = max(rate or 0 for rates in rates_by_model for rate in rates) or 1
    shades = [[(rate or 0) / max_rate for rate in rates] for rates in rates_by_model]
    return Table(title, headers, rows, shades=shades)


def _format_percent(rate: float | None, decimals: int) -> str:
    """Format the fraction `rate` as a percentage with `decimals` decimals; "" if it is None."""
    return "" if rate is None else f"{rate:.{decimals}%}"


def _format_category_cells(category: str, scores: CategoryScores) -> list[str]:
    """Return three cells: the name of `category`, its example count and its raw score.

    A subcategory, named "PARENT: CHILD", is shown as an indented CHILD.
    """
    _, separator, subcategory = category.partition(": ")
    label = f"  {subcategory}" if separator else category
    return [label, f"{scores.examples:,}", format_score(scores.score)]


def _format_all_changes(change: Change) -> list[str]:
    """Return a delta cell and an interval cell for each kind of score."""
    return [cell for kind in SCORE_KINDS for cell in format_change_cells(change, kind)]


def _is_significant_loss(change: Change) -> bool:
    """Return whether the interval of any kind of score lies entirely below 0."""
    return any(change.get_field(kind, "interval")[1] < 0 for kind in SCORE_KINDS)


def _describe_category_losses(changes: dict[str, Change]) -> str:
    """Name the categories with a significant loss, and how many false positives to expect."""
    categories = [
        category.rpartition(": ")[2]
        for category, change in changes.items()
        if _is_significant_loss(change)
    ]
    if not categories:
        return "No category shows a significant loss."
    false_positive_count = max(1, round(len(changes) / _TESTS_PER_FALSE_POSITIVE))
    return (
        f"It loses on {join_with_and(categories)}. Among {len(changes)} categories, "
        f"up to about {false_positive_count} can look that way by chance."
    )
