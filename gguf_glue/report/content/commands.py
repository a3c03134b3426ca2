"""Command lines that reproduce a report, remake its quantized files, or prove its best guess."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from gguf_glue import defaults
from gguf_glue.analysis.next_steps import suggest_option_changes
from gguf_glue.analysis.summary import RunScores, Summary
from gguf_glue.options import FLAGS, format_flag

# Options that are also attributes of `RunScores.prompt`, in the order of the command line.
_PROMPT_OPTIONS = (
    "wordings",
    "shots",
    "depth",
    "seed",
    "method",
    "reasoning_tokens",
    "max_tokens",
    "system",
)
_DEFAULT_PROMPT_VALUES = (None, 0, "all", defaults.METHOD)
_TASK_SPECIFIC_OPTIONS = ("data", "shots", "label", "columns", "answers")
_BYTE_COUNT_OPTIONS = ("max_vram", "fit")
_HASH_PREFIX_LENGTH = 8


def build_reproduce_command(summary: Summary) -> str:
    """Return the command that reproduces `summary`. It is published, so it has no local path.

    It is a `sweep` if one sweep of the reference generates all candidates, and otherwise a
    `compare` or a `run`.
    """
    reference, *candidates = summary.runs
    model_arguments = [_format_model_argument(run, summary) for run in summary.runs]
    options = _collect_request_options(summary)
    recipes = [
        run.model.recipe
        for run in candidates
        if run.model.recipe and run.model.recipe.source_sha256 == reference.model.sha256
    ]
    is_one_sweep = (
        len(recipes) == len(candidates)
        and len({run.settings.kv_type for run in summary.runs}) == 1
        and len({recipe.imatrix for recipe in recipes}) == 1
    )
    if is_one_sweep:
        arguments = ["sweep", model_arguments[0], "--quants", ",".join(map(str, recipes))]
        return _format_command_line(arguments, {"imatrix": recipes[0].imatrix, **options})
    command = "compare" if summary.comparisons else "run"
    return _format_command_line([command, *model_arguments], options)


def build_quantize_commands(summary: Summary) -> list[str]:
    """Return a `llama-quantize` command for each file in `summary` that a sweep generated."""
    commands = []
    for run in summary.runs:
        recipe = run.model.recipe
        if not recipe:
            continue
        arguments = ["llama-quantize"]
        if recipe.uses_imatrix:
            arguments += ["--imatrix", str(recipe.imatrix)]
        for pattern, tensor_type in recipe.patterns:
            arguments += ["--tensor-type", f"{pattern}={tensor_type.lower()}"]
        commands.append(shlex.join([*arguments, recipe.source, run.model.file, recipe.quant]))
    return commands


def build_next_command(
    summary: Summary, request_arguments: Sequence[str], request_options: Mapping[str, object]
) -> str | None:
    """Return a command with local paths that could prove `summary.best_guess`, or None.

    `request_arguments` (the command name and its arguments) and `request_options` are what produced
    `summary`. The result is a `compare` of the reference and the best guess, with the suggested
    changes to those options. If --no-keep deleted either model, it repeats `request_arguments`
    instead. Return None if no change can help, a model's path is unknown, or a task is an in-memory
    table.
    """
    option_changes = suggest_option_changes(summary)
    if not option_changes:
        return None
    runs = [summary.runs[0], *(run for run in summary.runs if run.model.name == summary.best_guess)]
    model_paths = [_append_kv_type(run.model_path, run) for run in runs if run.model_path]
    if len(model_paths) > 1:
        arguments = ["compare", *model_paths]
    elif not request_options.get("keep", True):
        arguments = [*request_arguments, "--no-keep"]
    else:
        return None  # a results file does not store the path of its model

    options = {name: value for name, value in request_options.items() if name in FLAGS}
    if "tasks" in option_changes:
        options |= dict.fromkeys(_TASK_SPECIFIC_OPTIONS)  # they may not apply to the new tasks
        if summary.runs[0].text:  # --tasks without --text would omit the default text
            options.setdefault("text", defaults.CHAT_TEXT)
    options |= option_changes
    if _has_in_memory_table(options.get("tasks", "")):
        return None
    options = {name: _format_option_value(name, value) for name, value in options.items()}
    options["margin"] = f"{summary.margin:g}"
    return _format_command_line(arguments, options)


def _has_in_memory_table(tasks: object) -> bool:
    """Return whether the `tasks` option holds a table, which no command line can express."""
    entries = tasks if isinstance(tasks, list | tuple) else [tasks]
    return not all(isinstance(entry, str | Path) for entry in entries)


def _format_option_value(name: str, value: object) -> object:
    """Return the validated `value` of option `name` as the command line would spell it.

    A --system path becomes "@PATH", a list is joined with commas, and a byte count becomes a size
    such as "12G". Any other value is returned unchanged.
    """
    if name == "system" and isinstance(value, Path):
        return f"@{value}"
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    if name in _BYTE_COUNT_OPTIONS and isinstance(value, int):
        return _format_gibibytes(value)
    return value


def _format_gibibytes(byte_count: int) -> str:
    """Return `byte_count` as a size argument, such as "12G"."""
    return f"{byte_count / 2**30:.9g}G"


def _format_command_line(arguments: list[str], options: Mapping[str, object]) -> str:
    """Return a shell-quoted `gguf-glue` command. An option whose value is None is omitted."""
    command_line = ["gguf-glue", *arguments]
    for name, value in options.items():
        if value is not None:
            command_line += [format_flag(name), str(value)]
    return shlex.join(command_line)


def _collect_request_options(summary: Summary) -> dict[str, object]:
    """Return the options that reproduce `summary`, by Python name. None stands for the default.

    A system prompt is replaced with the placeholder "@system.txt".
    """
    run = summary.runs[0]
    options = _collect_task_options(run) if run.tasks else {}
    options["system"] = "@system.txt" if run.prompt.system else None  # its text is private
    options["seed"] = run.prompt.seed or None
    options["margin"] = f"{summary.margin:g}" if summary.margin and run.tasks else None
    if run.text:
        options["text"] = ",".join(text.file or name for name, text in run.text.items())
        options["text_tokens"] = max(text.limit or 0 for text in run.text.values()) or "all"
        options["text_context"] = max(text.chunk_tokens or 0 for text in run.text.values()) or None
    options["fit"] = _format_gibibytes(summary.fit_bytes) if summary.fit_bytes else None
    options["context"] = None if summary.context == defaults.CONTEXT_TOKENS else summary.context
    options["max_kl"] = summary.max_kl
    return options


def _collect_task_options(run: RunScores) -> dict[str, object]:
    """Return the options that select the tasks, sample and prompts of `run`, by Python name.

    An option with its default value is generally absent or None. A user's file is named without its
    real directory.
    """
    splits = [split for task in run.tasks.values() for split in task.splits]
    task_files = [task.file or name for name, task in run.tasks.items()]
    # Data files with equal names get numbered directories, because the real ones are private.
    task_arguments = [
        f"{number}/{file}" if task_files.count(file) > 1 else file
        for number, file in enumerate(task_files, start=1)
    ]
    options: dict[str, object] = {"tasks": ",".join(task_arguments)}
    if not run.stopping:
        options["limit"] = max(split.limit or 0 for split in splits) or "all"
    for task in run.tasks.values():
        options |= task.reading
    options["prompt"] = run.prompt.name
    for name in _PROMPT_OPTIONS:
        value = getattr(run.prompt, name)
        if value not in _DEFAULT_PROMPT_VALUES:
            options[name] = value
    # Without --shots, each task has its own number of few-shot examples.
    options["shots"] = run.prompt.shots if len({split.shots for split in splits}) == 1 else None
    return options


def _format_model_argument(run: RunScores, summary: Summary) -> str:
    """Return the argument that names the model of `run`, with any "@kv=TYPE" but no real directory.

    Different files with equal names get a directory that is named after their hash prefix.
    """
    file_name = run.model.file
    hashes = {other.model.sha256 for other in summary.runs if other.model.file == file_name}
    if len(hashes) > 1:
        path = f"{run.model.sha256[:_HASH_PREFIX_LENGTH]}/{file_name}"
    elif file_name.startswith("-"):  # it would be parsed as an option
        path = f"./{file_name}"
    else:
        path = file_name
    return _append_kv_type(path, run)


def _append_kv_type(path: str, run: RunScores) -> str:
    """Return `path` with "@kv=TYPE" appended, unless `run` used the default KV cache type."""
    kv_type = run.settings.kv_type
    return path if kv_type == defaults.KV_TYPE else f"{path}@kv={kv_type}"
