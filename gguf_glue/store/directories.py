"""Select the runs that a directory of results files stands for."""

from collections.abc import Callable, Hashable
from pathlib import Path

from gguf_glue import defaults
from gguf_glue.common.formatting import join_with_and
from gguf_glue.errors import GlueError
from gguf_glue.records import Run
from gguf_glue.store.database import RESULTS_SUFFIX
from gguf_glue.store.matching import describe_eval_set_difference


def select_latest_runs(
    directory: Path, read: Callable[[Path], Run], warn: Callable[[str], None]
) -> list[Run]:
    """Return each model's newest run on one set of tasks in `directory`, the largest model first.

    The set is the most recently scored one, preferring sets with several runs. Without tasks, only
    candidates with KL against the first run are kept. Files for which `read` raises GlueError are
    skipped, and `warn` gets the names of all omitted files. Returns [] if `directory` has GGUF
    files. Raises if `read` rejects every file, or if the runs have different base models.
    """
    if any(directory.glob("*.gguf")):
        return []
    paths = sorted(directory.glob(f"[!.]*{RESULTS_SUFFIX}"))
    groups = _group_by_datasets(_read_runs(paths, read))
    runs = sorted(max(groups, key=_rank_group, default=[]), key=_rank_by_precision)
    if runs and not runs[0].eval_set.task_names:
        reference, *candidates = runs
        runs = [reference, *(run for run in candidates if any(run.find_paired_texts(reference)))]

    names_by_base_model = {run.model.base_model: run.model.name for run in runs}
    if len(names_by_base_model) > 1:
        examples = join_with_and(list(names_by_base_model.values())[:2])
        raise GlueError(
            f"{directory} holds different models, such as {examples}. "
            "Pass the results files to compare, the reference first."
        )
    selected_paths = {run.path for run in runs}
    if skipped := [path.name for path in paths if path not in selected_paths]:
        reasons = "older, unreadable, unfinished or of other questions"
        warn(f"Left out as {reasons}: {join_with_and(skipped)}.")
    return runs


def _read_runs(paths: list[Path], read: Callable[[Path], Run]) -> list[Run]:
    """Return the runs that `read` accepts. If it accepts none, raise its first error."""
    runs, errors = [], []
    for path in paths:
        try:
            runs.append(read(path))
        except GlueError as error:
            errors.append(error)
    if errors and not runs:
        raise errors[0]
    return runs


def _group_by_datasets(runs: list[Run]) -> list[list[Run]]:
    """Return one group per set of tasks (or of texts), with the newest run of each model.

    A model is identified by its hash, name and KV cache type. A run whose examples differ from
    those of its group's newest run is dropped, since the data can have been corrected.
    """
    groups: dict[frozenset[Hashable], dict[Hashable, Run]] = {}
    for run in sorted(runs, key=lambda run: (run.date, run.eval_set.example_count), reverse=True):
        corpora = [sample.corpus for sample in run.eval_set.text_samples]
        group = groups.setdefault(frozenset(run.eval_set.task_names or corpora), {})
        newest_run = next(iter(group.values()), None)
        if not (newest_run and describe_eval_set_difference(newest_run, run)):
            group.setdefault((run.model.sha256, run.settings.kv_type, run.model.name), run)
    return [list(group.values()) for group in groups.values()]


def _rank_group(runs: list[Run]) -> tuple[bool, str]:
    """Return a sort key that prefers a comparison to a single run, and then the latest date."""
    return len(runs) > 1, max(run.date for run in runs)


def _rank_by_precision(run: Run) -> tuple[int, bool, int]:
    """Return a sort key: the largest file first, then the default KV type, then the most memory."""
    return -run.model.bytes, run.settings.kv_type != defaults.KV_TYPE, -run.footprint.memory_bytes
