"""Parse and validate a task file. An error names the key at fault and the fix."""

from collections.abc import Callable
from difflib import get_close_matches
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from gguf_glue.common.paths import parse_user_path
from gguf_glue.data.limits import check_task_file_size
from gguf_glue.data.readers.decoding import decode_file
from gguf_glue.data.source import InlineRows, Source
from gguf_glue.errors import GlueError
from gguf_glue.tasks.schema import Task, Template

# These describe a task's own data, so a file that replaces `data` does not inherit them.
_DATA_SPECIFIC_KEYS = ("test_data", "categories", "attacks")
_FIXES_BY_INVALID_KEY = {
    "name": "A task is named after its file. Remove this key",
    "file": "Move this under `data`",
    "file_name": "Unknown key. Name a data file as in `data: {file: rows.csv}`",
    "notes": "Unknown key. Start a comment with #",
}
_SECTION_SCHEMAS: dict[object, type[BaseModel]] = {
    "data": Source,
    "test_data": Source,
    "templates": Template,
    "worked_examples": InlineRows,
}
# These are resolved before validation, and so are not fields of the schemas.
_INHERITANCE_KEYS: dict[type[BaseModel], list[str]] = {Task: ["extends"], Template: ["like"]}


class _TaskFileLoader(yaml.BaseLoader):
    """Leaves every scalar as text for the schema to convert, so a bare `no` is never False."""

    def __init__(self, text: str, path: Path) -> None:
        super().__init__(text)
        self._path = path

    def construct_document(self, node: yaml.Node) -> Any:
        """Return the document at `node`. Raise if it exceeds the size limit with aliases expanded.

        A few lines of aliases can expand to gigabytes.
        """

        @cache
        def measure_expanded_size(node: yaml.Node) -> int:
            """Return the characters in all scalars under `node`, and at least 1."""
            if isinstance(node, yaml.ScalarNode):
                return len(node.value) or 1
            children = chain(*node.value) if isinstance(node, yaml.MappingNode) else node.value
            return sum(map(measure_expanded_size, children)) or 1

        check_task_file_size(measure_expanded_size(node), self._path)
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        """Return the mapping at `node`. Raise for a duplicate key, which PyYAML would overwrite."""
        seen_keys = set()
        for key_node, _ in node.value:
            key = str(key_node.value)
            if key in seen_keys:
                raise yaml.MarkedYAMLError(
                    problem=f"`{key}` is a duplicate key", problem_mark=key_node.start_mark
                )
            seen_keys.add(key)
        return super().construct_mapping(node, deep)


def read_task_file(path: Path, name: str, get_builtin_path: Callable[[str], Path]) -> Task:
    """Parse and validate the task file at `path`, and return a Task whose name is `name`.

    The keys `extends` and `like` are resolved, and `get_builtin_path` returns the file of the
    built-in task that `extends` names. File paths under `data` are resolved against the directory
    of `path`. Raise GlueError, naming the key at fault, if the file is invalid.
    """
    content = _read_with_inheritance(path, get_builtin_path)
    if isinstance(content.get("templates"), dict):
        content["templates"] = _resolve_template_inheritance(content["templates"], path)
    try:
        task = Task.model_validate({**content, "name": name})
    except ValidationError as error:
        # A misspelled key also makes the intended key missing, and is the more useful error.
        details = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
        raise GlueError(f"{path}: {_format_validation_error(details)}") from None
    sources = [
        source.model_copy(update={"file": path.parent / parse_user_path(source.file)})
        if source.file
        else source
        for source in task.data
    ]
    return task.model_copy(update={"data": sources})


def _read_with_inheritance(path: Path, get_builtin_path: Callable[[str], Path]) -> dict[str, Any]:
    """Return the task file's mapping, with missing keys inherited from the task that it `extends`.

    Only top-level keys are merged. A file that sets `data` does not inherit _DATA_SPECIFIC_KEYS.
    """
    content = _read_yaml(path)
    if "extends" not in content:
        return content
    base_path = get_builtin_path(str(content.pop("extends")))
    inherited = _read_with_inheritance(base_path, get_builtin_path)
    if "data" in content:
        for key in _DATA_SPECIFIC_KEYS:
            inherited.pop(key, None)
    return inherited | content


def _read_yaml(path: Path) -> dict[str, Any]:
    """Return the top-level mapping of a task file, with any encoding warning under "notes".

    Every scalar is text. Raise if the file is too large, is not a valid YAML mapping, or has a key
    in _FIXES_BY_INVALID_KEY.
    """
    check_task_file_size(path.stat().st_size, path)
    decoded = decode_file(path)
    try:
        content = _TaskFileLoader(decoded.text, path).get_single_data()
    except RecursionError as error:
        raise GlueError(
            f"{path} is nested too deeply, or has a recursive alias. Remove that part."
        ) from error
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        location = f"{path}, line {mark.line + 1}" if mark else path
        raise GlueError(
            f"{location}: {getattr(error, 'problem', error)}. "
            "Check the indentation, and put quotes around text that holds {{, : or #."
        ) from error
    if not isinstance(content, dict):
        raise GlueError(f"{path} is not a task file. `gguf-glue tasks --new FILE` writes one.")
    for key, fix in _FIXES_BY_INVALID_KEY.items():
        if key in content:
            raise GlueError(f"{path}: {key}: {fix}.")
    return content | {"notes": decoded.notes}


def _resolve_template_inheritance(templates: dict[str, Any], path: Path) -> dict[str, Any]:
    """Return `templates`, adding to each the missing keys of the template that its `like` names.

    `like` is removed from the given templates in place. Raise, naming `path`, if `like` names no
    earlier template.
    """
    resolved: dict[str, Any] = {}
    for name, template in templates.items():
        resolved[name] = template
        if isinstance(template, dict) and "like" in template:
            base_template = resolved.get(str(template.pop("like")))
            if not isinstance(base_template, dict):
                raise GlueError(f"{path}: templates.{name}.like: Name a template above this one.")
            resolved[name] = base_template | template
    return resolved


def _format_validation_error(details: ErrorDetails) -> str:
    """Return one pydantic error as "dotted.key: problem and fix."."""
    location = details["loc"]
    key = _format_key_path(location)
    if details["type"] == "extra_forbidden":
        schema = _SECTION_SCHEMAS[location[0]] if len(location) > 1 else Task
        fields = schema.model_fields
        valid_keys = [field.alias or name for name, field in fields.items() if not field.exclude]
        valid_keys += _INHERITANCE_KEYS.get(schema, [])
        nearest = get_close_matches(str(location[-1]).lower(), valid_keys, n=1)
        fix = f"Did you mean `{nearest[0]}`?" if nearest else f"Use one of {', '.join(valid_keys)}."
        return f"{key}: Unknown key. {fix}"
    if details["type"] == "missing":
        return f"{key}: This key is required. Add it."
    message = details["msg"].removeprefix("Value error, ").partition(" or instance of")[0]
    if details["type"] == "string_type":
        message += ". Put quotes around text that starts with { or [, or holds a colon"
    return f"{key}: {message}." if key else f"{message}."


def _format_key_path(location: tuple[int | str, ...]) -> str:
    """Return a pydantic error location as a dotted key, without the list index 0.

    A single source or alternative may be written without a list, and then has no index in the file.
    """
    # The index follows `templates.NAME.KEY`, or else a top-level key.
    index_depth = 3 if location[:1] == ("templates",) else 1
    return ".".join(
        str(part) for depth, part in enumerate(location) if not (depth == index_depth and part == 0)
    )
