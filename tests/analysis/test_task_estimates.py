import pytest

from gguf_glue.analysis.task_estimates import TaskEstimates, estimate_by_task
from gguf_glue.records.suites import SUITES
from gguf_glue.stats import metrics
from gguf_glue.stats.estimates import Estimate
from gguf_glue.tasks.registry import load_task

# The GLUE leaderboard's test rows by overall score. " " separates tasks, "," splits, "/" metrics.
LEADERBOARD_ROWS = {
    87.1: "66.4 97.8 86.3/80.8 92.7/92.6 59.5/80.4 92.0,92.8 91.2 93.6 95.9",  # human
    80.5: "60.5 94.9 89.3/85.4 87.6/86.5 72.1/89.3 86.7,85.9 92.7 70.1 65.1",  # BERT-large
    78.3: "52.1 93.5 88.9/84.8 87.1/85.8 71.2/89.2 84.6,83.4 90.5 66.4 65.1",  # BERT-base
}


def parse_leaderboard_row(row):
    """Return, by task, each split's metric values by name."""
    values_by_task = {}
    for task_name, task_cell in zip(SUITES["glue"].tasks, row.split(), strict=True):
        task = load_task(task_name)
        split_cells = task_cell.split(",")
        assert len(split_cells) == len(task.data)
        values_by_task[task_name] = [
            dict(zip(task.metrics, map(float, cell.split("/")), strict=True))
            for cell in split_cells
        ]
    return values_by_task


@pytest.mark.parametrize(("expected", "row"), LEADERBOARD_ROWS.items())
def test_leaderboard_rows_average_to_their_published_scores(monkeypatch, expected, row):
    # The published values replace the metrics. All the averaging above them is the real code.
    monkeypatch.setattr(metrics, "compute_metrics", lambda values, _predicted: values)
    scores = estimate_by_task(
        lambda values: Estimate(metrics.compute_score(values, None), variance=0),
        parse_leaderboard_row(row),
    )
    assert scores.overall.value == pytest.approx(expected, abs=0.06)


def test_overall_variance_is_variance_of_a_mean():
    estimates = TaskEstimates({"a": Estimate(1, variance=4), "b": Estimate(3, variance=12)})
    assert estimates.overall == Estimate(2, variance=4)
