"""The errors that a user can act on. Each message names the cause and the next step."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gguf_glue.analysis.summary import Summary

_MAX_OPTIONS_COLUMN_WIDTH = 50


class GlueError(Exception):
    """Something is wrong with a model, the data, a results file or the machine. Exit code 1."""

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle the message and attributes. The default would call a subclass's __init__."""
        return _restore_error, (type(self), self.args), vars(self)


def _restore_error(error_type: type[GlueError], args: tuple[object, ...]) -> GlueError:
    """Return an error with these `args`, without calling its __init__."""
    return error_type.__new__(error_type, *args)


class UsageError(GlueError):
    """The request has an unknown name, a value out of range or conflicting options. Exit code 2."""


class AmbiguityError(GlueError):
    """The data has several valid interpretations, and an option must select one."""

    def __init__(self, problem: str, choices: dict[str, str]) -> None:
        """`choices` maps command-line options to the interpretation that they select."""
        width = min(max(map(len, choices), default=0), _MAX_OPTIONS_COLUMN_WIDTH)
        lines = [f"  {options:<{width}}    {meaning}" for options, meaning in choices.items()]
        super().__init__("\n".join([problem, *lines]))
        self.choices = choices


class ModelError(GlueError):
    """One model cannot be scored. The request's other models still can."""


class UnsupportedError(ModelError):
    """An intact file in a format that llama.cpp cannot read. A directory or repo skips it."""


class LoadError(ModelError):
    """llama.cpp refused to load the file."""


class NonFiniteError(ModelError):
    """A model produced NaN or infinite logits."""


class ResourceError(ModelError):
    """The machine lacked a resource, such as memory or the network, so a retry may succeed."""


class WorkerKilledError(ResourceError):
    """Another process, such as the out-of-memory killer, killed the worker process."""


class OutOfMemoryError(ResourceError):
    """An allocation failed. A smaller offload plan may still work."""


class IncompleteError(GlueError):
    """Some models failed. `summary` covers the others; it is None if too few are left."""

    def __init__(self, message: str, summary: "Summary | None" = None) -> None:
        super().__init__(message)
        self.summary = summary


@contextmanager
def convert_to_model_error() -> Iterator[None]:
    """Re-raise any GlueError as a ModelError, so that it fails one model and not the request."""
    try:
        yield
    except ModelError:
        raise
    except GlueError as error:
        raise ModelError(str(error)) from None


def build_unknown_name_error(kind: str, name: str, valid_names: Iterable[str]) -> UsageError:
    """Return the error for an unknown `name` of a `kind` such as "task", with the closest match."""
    names_by_lower_case = {valid_name.lower(): valid_name for valid_name in valid_names}
    matches = get_close_matches(name.lower(), names_by_lower_case, n=1, cutoff=0.5)
    hint = f" Did you mean '{names_by_lower_case[matches[0]]}'?" if matches else ""
    choices = ", ".join(names_by_lower_case.values())
    return UsageError(f"Unknown {kind} '{name}'.{hint} Choose from: {choices}.")
