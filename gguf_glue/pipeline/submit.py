"""The dataset and the output of `submit`: a benchmark's test splits, and its leaderboard's zip."""

from typing import Any

from gguf_glue import defaults
from gguf_glue.analysis.predictions import Predictions, RunPredictions
from gguf_glue.errors import UsageError
from gguf_glue.options import EvalOptions
from gguf_glue.records import EvalSet, TaskSample
from gguf_glue.report.formats import leaderboards
from gguf_glue.report.formats.leaderboards import LEADERBOARDS, Prediction, SubmissionFile
from gguf_glue.request import Request
from gguf_glue.tasks import registry
from gguf_glue.tasks.task_dataset import load_splits, sample_split


class Submission:
    """One leaderboard submission. Creating it checks the options and the output path."""

    def __init__(self, request: Request) -> None:
        """Select the benchmark's files, and raise for invalid options or an unwritable zip."""
        assert request.output_path
        benchmark = _resolve_benchmark(request.options)
        self.options: EvalOptions = request.options.copy()
        self.options.update({"tasks": benchmark, "wordings": 1})
        self._files = LEADERBOARDS[benchmark]
        self._zip_file = leaderboards.create_zip_file(request.output_path)
        self._zip_file.require_writable()
        self._row_ids_by_split: dict[str, list[Any]] = {}

    def build_eval_set(self, options: EvalOptions) -> EvalSet:
        """Return an eval set of every test row, with one split per submission file.

        Also stores the row ids for `write_zip`. Raises for a classifier or an incomplete split.
        """
        if options.get("prompt") == defaults.CLASSIFIER_PROMPT:
            raise UsageError(
                "A classifier is trained for one task. Pass a model that generates text."
            )
        task_names = dict.fromkeys(file.task for file in self._files)
        tasks = [registry.load_task(name) for name in task_names]
        splits = {
            split.name: (renderer, split)
            for renderer, split in load_splits(tasks, options, is_test=True)
        }
        for file in self._files:
            renderer, split = splits[file.split]
            row_ids = [row.get("idx", index) for index, row in enumerate(split.table.rows)]
            leaderboards.require_complete_split(
                file, split.table.origin, renderer.task.labels, row_ids
            )
            self._row_ids_by_split[file.split] = row_ids
        seed = options.get("seed", 0)
        # Each table is popped so that it can be freed as soon as it is rendered.
        return EvalSet(tuple(sample_split(*splits.pop(file.split), seed) for file in self._files))

    def write_zip(self, run_predictions: RunPredictions) -> None:
        """Write the leaderboard's zip from the predictions for `build_eval_set`."""
        contents = {}
        splits = run_predictions.get_splits()
        for file, (sample, predictions) in zip(self._files, splits, strict=True):
            labels = _get_labels_in_row_order(file, sample, predictions)
            row_ids = self._row_ids_by_split[file.split]
            contents[file.file_name] = leaderboards.format_submission_file(file, row_ids, labels)
        self._zip_file.write([leaderboards.build_zip(contents)])


def _resolve_benchmark(options: EvalOptions) -> str:
    """Return the leaderboard that --tasks names. Raise for options that it does not allow."""
    names = registry.split_entries(options.get("tasks", defaults.SUITE))
    benchmark = ",".join(map(str, names)).lower()
    if benchmark not in LEADERBOARDS:
        raise UsageError("A leaderboard takes a complete benchmark. Use --tasks glue or superglue.")
    if options.get("limit", "all") != "all":
        raise UsageError("A leaderboard needs every test row. Omit --limit.")
    if "text" in options:
        raise UsageError("A leaderboard takes only tasks. Omit --text.")
    if options.get("wordings", 1) != 1:
        raise UsageError("A leaderboard takes the answers to one prompt. Omit --wordings.")
    return benchmark


def _get_labels_in_row_order(
    file: SubmissionFile, sample: TaskSample, predictions: Predictions
) -> list[Prediction]:
    """Return the predictions for `sample`, sorted by row index, in the form that `file` takes.

    That is a number for regression, the label's name for a task with labels, and otherwise the
    choice's text (if `file.choices_as_text`) or its index.
    """
    split, choices = sample.split, predictions.choices
    labels: list[Prediction]
    if split.label_values:
        labels = predictions.raw_predictions.tolist()
    elif split.labels or file.choices_as_text:
        labels = [sample.get_choices(index)[choice] for index, choice in enumerate(choices)]
    else:
        labels = choices.tolist()
    return [label for _, label in sorted(zip(sample.row_indices, labels, strict=True))]
