"""The built-in suites. A suite's score is the mean over all of its tasks."""

from collections.abc import Collection
from typing import NamedTuple


class Suite(NamedTuple):
    title: str | None  # None unless it is a published benchmark
    tasks: tuple[str, ...]


SUITES = {
    "glue": Suite("GLUE", ("cola", "sst2", "mrpc", "stsb", "qqp", "mnli", "qnli", "rte", "wnli")),
    "superglue": Suite(
        "SuperGLUE", ("boolq", "cb", "copa", "multirc", "record", "rte", "wic", "wsc")
    ),
    "advglue": Suite("AdvGLUE", ("adv_sst2", "adv_qqp", "adv_mnli", "adv_qnli", "adv_rte")),
    "demo": Suite(None, ("demo_sentiment", "demo_inference", "demo_answers")),
}


def find_complete_suites(task_names: Collection[str]) -> dict[str, Suite]:
    """Return the suites, by name, whose tasks are all in `task_names`."""
    return {name: suite for name, suite in SUITES.items() if set(suite.tasks) <= set(task_names)}
