"""The built-in tasks, and the resolution of --tasks to built-in tasks, files and tables."""

import os
from functools import cache
from itertools import chain, count
from pathlib import Path
from typing import Any

from gguf_glue.common.paths import decode_file_name, parse_user_path
from gguf_glue.data.readers import files, in_memory
from gguf_glue.data.source import InMemorySource, Source
from gguf_glue.errors import GlueError, UsageError, build_unknown_name_error
from gguf_glue.options import NamesOrPaths, split_names
from gguf_glue.records.suites import SUITES
from gguf_glue.tasks.schema import TASK_FILE_SUFFIXES, Task
from gguf_glue.tasks.task_file import read_task_file

# A wheel has prompts/ inside the package, and a checkout has it beside the package.
_PACKAGE_DIRECTORY = Path(__file__).parent.parent
PROMPTS_DIRECTORY = next(
    directory
    for directory in (_PACKAGE_DIRECTORY / "prompts", _PACKAGE_DIRECTORY.parent / "prompts")
    if directory.is_dir()
)


def list_task_names() -> list[str]:
    """Return the built-in tasks' names: those of the suites in order, then the others sorted."""
    suite_tasks = [name for suite in SUITES.values() for name in suite.tasks]
    all_tasks = sorted(path.stem for path in PROMPTS_DIRECTORY.glob("*.yaml"))
    return list(dict.fromkeys(suite_tasks + all_tasks))


def get_task_path(name: str) -> Path:
    """Return the task file of the built-in task `name`. Raise UsageError if there is none."""
    if name not in list_task_names():
        raise build_unknown_name_error("task", name, list_task_names())
    return PROMPTS_DIRECTORY / f"{name}.yaml"


@cache
def load_task(name: str) -> Task:
    """Return the built-in task `name`, cached. Raise UsageError if there is none."""
    return read_task_file(get_task_path(name), name, get_task_path)


@cache
def load_filler_text() -> str:
    """Return the text that --depth inserts, which is unrelated to any task."""
    return (PROMPTS_DIRECTORY / "filler.txt").read_text(encoding="utf-8").strip()


def resolve_tasks(tasks_option: object, prompt: str | None = None) -> list[Task]:
    """Return the distinct tasks of --tasks: built-in ones in registry order, then the user's.

    `tasks_option` may hold task names, suite names, paths and in-memory tables. A suite contributes
    only the tasks that have the template `prompt`, if any of them has it. Task files are parsed,
    but no data is loaded. Raise for an unknown name or a missing file.
    """
    builtin_names: set[str] = set()
    user_tasks: dict[object, Task] = {}  # by resolved path, or by a table's id
    entries, tables = partition_entries_and_tables(tasks_option)
    for entry in map(_resolve_entry, entries):
        if isinstance(entry, Path):
            used_names = [task.name for task in user_tasks.values()]
            user_tasks.setdefault(entry.resolve(), _load_user_task(entry, used_names))
        elif entry in SUITES:
            builtin_names.update(_filter_by_template(SUITES[entry].tasks, prompt))
        else:
            builtin_names.add(entry)
    for table in tables:
        name = _choose_unique_name(["table"], [task.name for task in user_tasks.values()])
        source = InMemorySource.model_construct(table=table)
        task = Task.model_construct(name=name, file_name=name, data=[source])
        user_tasks.setdefault(id(table), task)
    builtin_tasks = [load_task(name) for name in list_task_names() if name in builtin_names]
    return [*builtin_tasks, *user_tasks.values()]


def partition_entries_and_tables(tasks_option: object) -> tuple[list[str | Path], list[object]]:
    """Return the names and paths in --tasks, and the in-memory tables that the API also accepts.

    Comma-separated strings are split. Raise UsageError for an empty value or an unsupported type.
    """
    is_list = isinstance(tasks_option, list | tuple) and not in_memory.is_table(tasks_option)
    items: Any = tasks_option if is_list else [tasks_option]
    names_and_paths: list[str | Path] = []
    tables = []
    for item in items:
        if isinstance(item, str | Path):
            names_and_paths.append(item)
        elif in_memory.is_table(item):
            tables.append(item)
        else:
            raise UsageError(
                f"--tasks cannot take a {type(item).__name__}. Give names, paths, a DataFrame, "
                "one split of a Dataset, or a list of dicts."
            )
    if tables and not names_and_paths:
        return [], tables
    return split_entries(names_and_paths), tables


def split_entries(value: NamesOrPaths, option: str = "--tasks") -> list[str | Path]:
    """Split the comma-separated `value` of `option`. An existing file's name may hold a comma.

    Raise UsageError if `value` names nothing or has an item that is "".
    """
    entries: list[str | Path] = []
    for item in [value] if isinstance(value, str | Path) else value:
        if item == "":
            raise UsageError(
                f"{option} is empty, possibly from an unset shell variable. Give a name or a path."
            )
        # Unlike Path.is_file, os.path.isfile does not raise for a name that is too long.
        if isinstance(item, Path) or ("," in item and os.path.isfile(item)):  # noqa: PTH113
            entries.append(item)
        else:
            entries += split_names(item)
    if not entries:
        raise UsageError(f"{option} names nothing. `gguf-glue run --help` lists its values.")
    return entries


def _resolve_entry(entry: str | Path) -> str | Path:
    """Return the canonical name of a built-in task or suite, or the Path of a user's file.

    Names ignore letter case and hyphens. Any other string is a path if it has an extension or a
    directory, and otherwise raises UsageError.
    """
    builtin_names = [*SUITES, *list_task_names()]
    name = str(entry).lower().replace("-", "")  # papers write SST-2 and STS-B
    if isinstance(entry, str) and name in builtin_names:
        return name
    if isinstance(entry, Path) or Path(entry).suffix or Path(entry).name != entry:
        return parse_user_path(entry)
    raise build_unknown_name_error("task", entry, builtin_names)


def _filter_by_template(task_names: tuple[str, ...], template_name: str | None) -> list[str]:
    """Return the `task_names` that have the template `template_name`, or all if none has it."""
    matching_names = [name for name in task_names if template_name in load_task(name).templates]
    return matching_names or list(task_names)


def _load_user_task(path: Path, used_names: list[str]) -> Task:
    """Return the task for a user's task file or data file, under a name not in `used_names`.

    A data file is not read yet. Raise if `path` is not a file, or has an unsupported extension.
    """
    if not path.is_file():
        problem = "is a folder" if path.is_dir() else "does not exist"
        raise GlueError(
            f"{path} {problem}. Give --tasks a task's name, a task file or a data file."
        )
    # A task's name is published, so it never includes a directory.
    file_name = decode_file_name(path.name)
    name = _choose_unique_name([Path(file_name).stem, file_name], used_names)
    if path.suffix.lower() in TASK_FILE_SUFFIXES:
        return read_task_file(path, name, get_task_path).model_copy(update={"file_name": file_name})
    files.require_supported_format(path)
    return Task(name=name, file_name=file_name, data=[Source(file=path)])


def _choose_unique_name(preferred_names: list[str], used_names: list[str]) -> str:
    """Return the first of `preferred_names` that is not in `used_names` or a built-in task's.

    If there is none, return the last one with the first unused suffix of " #2", " #3" and so on.
    """
    reserved_names = list_task_names() + used_names
    numbered_names = (f"{preferred_names[-1]} #{number}" for number in count(2))
    candidates = chain(preferred_names, numbered_names)
    return next(name for name in candidates if name not in reserved_names)
