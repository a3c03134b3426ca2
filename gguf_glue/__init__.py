"""Measure what a quantized GGUF file loses against full precision."""

from importlib import import_module
from typing import TYPE_CHECKING

from gguf_glue.errors import GlueError, IncompleteError, UsageError

if TYPE_CHECKING:
    from gguf_glue.analysis.summary import Summary
    from gguf_glue.api import (
        compare,
        demo,
        info,
        list_errors,
        list_models,
        predictions,
        run,
        submit,
        sweep,
        write_report,
    )
    from gguf_glue.tasks.scaffold import new_task
    from gguf_glue.tasks.task_info import list_tasks

__all__ = [
    "GlueError",
    "IncompleteError",
    "Summary",
    "UsageError",
    "compare",
    "demo",
    "info",
    "list_errors",
    "list_models",
    "list_tasks",
    "new_task",
    "predictions",
    "run",
    "submit",
    "sweep",
    "write_report",
]

# Every other lazily imported name is in `api`.
_MODULES_BY_NAME = {
    "Summary": "analysis.summary",
    "list_tasks": "tasks.task_info",
    "new_task": "tasks.scaffold",
}


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> object:
    """Import a public name on first use, so that `--help` loads no heavy library."""
    if name not in __all__:
        raise AttributeError(f"module 'gguf_glue' has no attribute '{name}'")
    module = import_module(f"gguf_glue.{_MODULES_BY_NAME.get(name, 'api')}")
    return getattr(module, name)
