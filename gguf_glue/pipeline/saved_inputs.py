"""Load the arguments that are results files, and reconcile them with each other and the options."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from gguf_glue.analysis.summary import Summary
from gguf_glue.common.paths import parse_user_path, split_name_suffix
from gguf_glue.common.progress import Progress
from gguf_glue.errors import GlueError, UsageError
from gguf_glue.options import Options
from gguf_glue.records import Run
from gguf_glue.request import Argument, Request
from gguf_glue.store import matching
from gguf_glue.store.database import is_results_file
from gguf_glue.store.directories import select_latest_runs
from gguf_glue.store.reader import read_run
from gguf_glue.store.samples import SampleReader
from gguf_glue.store.saved_requests import apply_last_request, read_requests
from gguf_glue.tasks.saved_tasks import resolve_saved_tasks
from gguf_glue.tasks.text_dataset import resolve_saved_texts


def load_request_inputs(request: Request, progress: Progress) -> Sequence[Run | Argument]:
    """Return the request's arguments, with runs in place of results files and their directories.

    The runs are restricted to what the options select. Raises if `report` gets anything else, or if
    `sweep` or `submit` gets a results file.
    """
    if request.command == "report":
        return load_results_files(request.arguments, request.options, progress)
    if request.command in ("sweep", "submit"):
        for argument in request.arguments:
            if is_results_file(parse_user_path(argument)):
                raise GlueError(
                    f"{argument} is a results file, but `{request.command}` needs a model. "
                    "Pass the GGUF file."
                )
        return request.arguments
    return _RunLoader(request.options, progress, verify_data=True).load_all(request.arguments)


def load_results_files(
    arguments: Sequence[Argument], options: Options, progress: Progress | None = None
) -> list[Run]:
    """Return the runs for `arguments`, restricted to the tasks, texts and limits in `options`.

    Raises unless each argument is a results file or a directory of them, and all the runs have the
    same examples.
    """
    if not arguments:
        raise UsageError("Pass at least one results file.")
    loader = _RunLoader(options, progress or Progress(), verify_data=False)
    runs = []
    for entry in loader.load_all(arguments):
        if not isinstance(entry, Run):
            path = parse_user_path(entry)
            if path.is_dir():
                problem = "is not a folder of results files"
            else:
                problem = "is not a results file" if path.exists() else "does not exist"
            raise GlueError(f"{entry} {problem}. Pass one that `gguf-glue run` or `compare` wrote.")
        runs.append(entry)
    return runs


def load_summary_runs(summary: Summary, options: Options) -> list[Run]:
    """Return the runs in a summary's results files, restricted to the examples that it counts.

    `tasks` and `limit` in `options` restrict them further.
    """
    runs = []
    for scores in summary.runs:
        run = read_run(Path(scores.results_file))
        counts = {s.name: s.examples for task in scores.tasks.values() for s in task.splits}
        samples = tuple(
            sample.take_first(counts[sample.split_name])
            for sample in run.eval_set.task_samples
            if sample.split_name in counts
        )
        run = replace(run, eval_set=replace(run.eval_set, task_samples=samples), limit=None)
        if "tasks" in options:
            task_names = resolve_saved_tasks(run.eval_set, options, verify_data=False)
            run = matching.select_tasks(run, task_names)
        runs.append(matching.apply_options(run, options))
    return runs


class _RunLoader:
    """Reads results files under one set of options."""

    def __init__(self, options: Options, progress: Progress, *, verify_data: bool) -> None:
        """Store the settings, and create caches of decoded samples and of request files.

        `options` select each run's tasks, texts and limits. `progress` receives the warnings about
        skipped or damaged files. With `verify_data`, a data file that `options` name must match the
        saved examples.
        """
        self._options = options
        self._progress = progress
        self._verify_data = verify_data
        self._sample_reader = SampleReader()
        self._read_requests = cache(partial(read_requests, warn=progress.warn))

    def load_all(self, arguments: Sequence[Argument]) -> list[Run | Argument]:
        """Return `arguments` with runs in place of results files and directories of them.

        Each run is truncated to the limits in the options, or else to its stored limits. The
        reference ignores its stored limits if all the candidates are saved runs too. Raises if an
        option conflicts with a run, or if the runs' examples differ.
        """
        entries = [entry for argument in arguments for entry in self._load_argument(argument)]
        runs = {index: entry for index, entry in enumerate(entries) if isinstance(entry, Run)}
        # Each saved candidate has its own limit, so their reference must keep all its examples.
        has_saved_candidates_only = len(runs) == len(entries) > 1
        first_run = None
        for index, run in runs.items():
            use_stored_limits = index > 0 or not has_saved_candidates_only
            run = matching.apply_options(run, self._options, use_stored_limits=use_stored_limits)
            first_run = first_run or run
            matching.require_same_eval_set(first_run, run)
            entries[index] = run
        return entries

    def _load_argument(self, argument: Argument) -> Sequence[Run | Argument]:
        """Return the runs that `argument` names, or `[argument]` if it names no results file.

        A directory gives the runs of `select_latest_runs`. A file's @name=NAME suffix renames its
        model.
        """
        location, name = split_name_suffix(argument)
        path = parse_user_path(location)
        if path.is_dir() and not name:
            runs = select_latest_runs(path, self._load_directory_member, self._progress.warn)
            return runs or [argument]
        if not is_results_file(path):
            return [argument]
        # Comparing results files must not change a later report on the same files.
        run = self._load_run(path, ignore_read_only_requests=True)
        return [replace(run, model=replace(run.model, name=name or run.model.name))]

    def _load_directory_member(self, path: Path) -> Run:
        """Return the run at `path`, and raise if the options conflict with it."""
        run = self._load_run(path, ignore_read_only_requests=False)
        matching.apply_options(run, self._options)
        return run

    def _load_run(self, path: Path, *, ignore_read_only_requests: bool) -> Run:
        """Return the run at `path`, with only the tasks and texts that the options select.

        With only one of --tasks and --text, the other kind is dropped. The run gets the thresholds
        and limits of its last comparison from `apply_last_request`, which also takes
        `ignore_read_only_requests`. Raises for a submission's unlabelled run.
        """
        run = read_run(path, self._sample_reader)
        if not all(sample.split.is_labelled for sample in run.eval_set.task_samples):
            raise GlueError(f"{path} holds a submission's unlabelled rows, so it has no score.")
        requests = self._read_requests(path.parent)
        run = apply_last_request(run, requests, ignore_read_only_requests=ignore_read_only_requests)

        options = self._options
        if "text" not in options and "tasks" not in options:
            return run
        text_names, task_names = [], []
        if "text" in options:
            samples = run.eval_set.text_samples
            text_names = resolve_saved_texts(
                samples, options["text"], verify_data=self._verify_data
            )
        run = matching.select_texts(run, text_names)
        if "tasks" in options:
            task_names = resolve_saved_tasks(run.eval_set, options, verify_data=self._verify_data)
        return matching.select_tasks(run, task_names)
