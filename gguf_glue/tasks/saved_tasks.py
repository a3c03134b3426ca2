"""Match --tasks to the tasks of a results file, whose data files may no longer exist."""

from gguf_glue.common.paths import parse_user_path
from gguf_glue.errors import GlueError
from gguf_glue.options import EvalOptions, TableOptions, validate_options
from gguf_glue.records import EvalSet, TaskSample
from gguf_glue.tasks import registry
from gguf_glue.tasks.task_dataset import build_eval_set

_DATA_OPTION_NAMES = ("data", *TableOptions.__annotations__)


def resolve_saved_tasks(saved: EvalSet, options: EvalOptions, *, verify_data: bool) -> list[str]:
    """Return the task names, as `saved` has them, that `options["tasks"]` selects.

    An entry matches by task, split or file name. An existing file is matched by its content first,
    if `verify_data` is set or the entry matches no name. An unmatched entry resolves as in --tasks,
    so its names may be absent from `saved`. Raise if an in-memory table's content matches no task
    or, with `verify_data`, if a file has a saved file's name but different content.
    """
    task_by_alias: dict[str | None, str] = {}
    for sample in reversed(saved.task_samples):  # so that the first split wins
        task_by_alias[sample.split.file_name] = sample.split.task_name
        task_by_alias[sample.split.name] = sample.split.task_name
    task_by_alias.update({name: name for name in saved.task_names})

    entries, tables = registry.partition_entries_and_tables(options["tasks"])
    task_names = []
    for table in tables:
        name = _find_task_by_content(saved, table, options)
        if not name:
            raise GlueError("This table's rows differ from those of the saved run. Omit `tasks`.")
        task_names.append(name)
    for entry in entries:
        path = parse_user_path(entry)
        name = task_by_alias.get(str(entry))
        if path.suffix and path.is_file() and (verify_data or not name):
            name_by_file = task_by_alias.get(path.name)
            name_by_content = _find_task_by_content(saved, entry, options)
            if verify_data and name_by_file and not name_by_content:
                raise GlueError(
                    f"{entry} has changed since the saved run, which holds the old rows. To score "
                    "the reference again, pass its model instead of the results file. To use the "
                    f"old rows, pass --tasks {name_by_file}."
                )
            name = name_by_content or name_by_file
        task_names += [name] if name else [task.name for task in registry.resolve_tasks([entry])]
    return task_names


def _find_task_by_content(saved: EvalSet, entry: object, options: EvalOptions) -> str | None:
    """Return the name of the user task in `saved` whose examples `entry` yields, or None.

    The file or table `entry` is loaded with each task's saved options, overridden by the data
    options in `options`. A load error counts as a mismatch.
    """
    data_options = {name: value for name, value in options.items() if name in _DATA_OPTION_NAMES}
    for task_name in saved.task_names:
        saved_samples = saved.get_task_samples(task_name)
        split = saved_samples[0].split
        if not split.file_name:  # a built-in task
            continue
        rebuild_options = validate_options(
            {**split.options, **split.column_options, **data_options, "tasks": [entry]}
        )
        try:
            full_samples = build_eval_set(rebuild_options).task_samples
        except GlueError:  # for example, a template that only the saved task has
            continue
        has_same_splits = len(full_samples) == len(saved_samples)
        if has_same_splits and all(map(_contains_sample, full_samples, saved_samples)):
            return task_name
    return None


def _contains_sample(full_sample: TaskSample, saved_sample: TaskSample) -> bool:
    """Return whether `full_sample` has the definition and first-epoch examples of `saved_sample`.

    The order is ignored, because results files of format 2 use a different one.
    """
    first_epoch = saved_sample.take_first(saved_sample.split.row_count)
    if _get_definition(full_sample) != _get_definition(first_epoch):
        return False
    return _get_example_set(full_sample) >= _get_example_set(first_epoch)


def _get_definition(sample: TaskSample) -> object:
    """Return the row count, prompt, labels, label values and metrics of `sample`, to compare.

    The prompt and labels are one lower-case string, because results files of format 2 have
    lower-case labels.
    """
    split = sample.split
    prompt_and_labels = str((split.prompt, split.labels)).lower()
    return split.row_count, prompt_and_labels, split.label_values, split.metrics


def _get_example_set(sample: TaskSample) -> set[object]:
    """Return the sample's examples as (row index, input, gold, metadata) tuples."""
    metadata = sample.metadata or [None] * len(sample.row_indices)
    return set(zip(sample.row_indices, sample.inputs, sample.gold, metadata, strict=True))
