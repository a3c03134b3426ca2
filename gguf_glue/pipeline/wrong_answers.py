"""The `errors` command: one run's wrong answers, or the flips between two runs."""

from collections.abc import Sequence
from dataclasses import replace

from gguf_glue.analysis.examples import ExampleList, select_notable_examples
from gguf_glue.analysis.predictions import compute_predictions, intersect_predictions
from gguf_glue.errors import GlueError, UsageError
from gguf_glue.records import Run


def find_wrong_answers(runs: Sequence[Run], max_count: int | None) -> ExampleList:
    """Return up to `max_count` wrong answers of one run, or flips between two runs.

    They are ranked by the first run's confidence. Raises if the runs have no task, number more than
    two, or have the same model and settings.
    """
    task_names = runs[0].eval_set.task_names
    if not task_names:
        raise GlueError(
            f"{runs[0].path} holds no task, so it has no answers. The page that `report` writes "
            "shows where a file diverges on a text."
        )
    if len(runs) > 2:
        raise UsageError(f"Found {len(runs)} results files. Pass one, or two to list the flips.")
    if len(runs) == 2 and _is_same_configuration(*runs):
        raise UsageError(
            f"{runs[0].path} and {runs[1].path} are runs of the same model, so nothing can flip. "
            "Pass one of them to list its wrong answers."
        )
    predictions = intersect_predictions(*compute_predictions(runs))
    return select_notable_examples(predictions, task_names, max_count)


def _is_same_configuration(first: Run, second: Run) -> bool:
    """Return whether two runs have the same model hash and settings.

    The engine digest and the thread count are ignored.
    """
    first_settings, second_settings = (
        replace(run.settings, engine="", threads=0) for run in (first, second)
    )
    return first.model.sha256 == second.model.sha256 and first_settings == second_settings
