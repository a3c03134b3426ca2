"""Jinja for untrusted templates: they cannot run code, and their time and memory are limited."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import wraps
from math import prod
from time import thread_time
from typing import Any

from jinja2 import Template, nodes, pass_context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace
from jinja2.visitor import NodeTransformer

MAX_OUTPUT_CHARACTERS = 2_000_000  # in the output and in every intermediate value
MAX_SECONDS = 3  # of CPU time, so that a busy machine does not trigger the limit
_SECONDS_ADDED_PER_RENDER = 0.005  # a typical template takes 0.02 ms
_MAX_INTEGER_BITS = 4096
# The output of these filters and methods can be as large as the product of their arguments' sizes.
_EXPANDING_FUNCTIONS = {
    *("replace", "join", "translate", "indent", "expandtabs", "wordwrap", "tojson", "urlize"),
    *("center", "ljust", "rjust", "zfill", "batch", "slice", "to_bytes"),
}
_PRODUCT_TOLERANCE = 50  # most such calls return far less than that product
# A field of %-formatting or str.format whose width is huge or is taken from an argument.
_WIDE_FORMAT_FIELD = re.compile(
    r"%[^a-zA-Z%]*(\d{6}|\*)|%\(.*?\)\W*\d{6}|\{[^{}]*:[^{}]*(\d{6}|\{)"
)

_thread_state = threading.local()  # `deadline` is the thread_time() at which rendering must stop


class LimitError(Exception):
    """A template exceeded the limit on CPU time or on size."""


class Sandbox(ImmutableSandboxedEnvironment):
    """Jinja's sandbox, with limits checked at every call, operator, filter and loop iteration."""

    intercepted_binops = frozenset({"*", "**", "%", "+"})

    def __init__(self, filters: Mapping[str, Callable[..., Any]] = {}, **settings: Any) -> None:
        """Add `filters` to Jinja's own, wrap all of them in limit checks, and remove `lipsum`.

        `settings` are passed to Jinja's environment, whose optimizer is disabled.
        """
        super().__init__(optimized=False, **settings)
        del self.globals["lipsum"]
        all_filters = {**self.filters, **filters}
        self.filters = {
            name: _wrap_filter(name, function) for name, function in all_filters.items()
        }
        # `pass_context` stops Jinja from evaluating these at compile time.
        self.filters["check_limits"] = pass_context(lambda _, value: _check_limits(value))
        self.filters["check_deadline"] = pass_context(lambda _, items: _iter_until_deadline(items))

    def compile_renderer(self, source: str) -> Callable[[Mapping[str, Any]], str]:
        """Compile the template `source`, and return a function that renders it with variables.

        Both steps raise `LimitError` above the limits. All renders share one CPU time budget.
        """
        template = _with_time_limit(self._compile_with_checks)(source)
        template.globals = dict(template.globals)  # copying Jinja's ChainMap is half of a render
        return _with_time_limit(template.render)

    def compile_evaluator(self, expression: str) -> Callable[[Mapping[str, Any]], Any]:
        """Return a function that evaluates a Jinja `expression` with the given variables.

        It returns the Python value, not its text. Both steps raise `LimitError` above the limits.
        """
        render = self.compile_renderer(f"{{{{ _capture({expression}\n) }}}}")

        def evaluate(variables: Mapping[str, Any]) -> Any:
            """Return the value of `expression` for `variables`. It can raise `LimitError`."""
            results: list[Any] = []
            render({**variables, "_capture": lambda *values: results.extend(values)})
            return tuple(results) if len(results) > 1 else results[0]

        return evaluate

    def _compile_with_checks(self, source: str) -> Template:
        """Compile `source`, with limit checks inserted into its loops and literals."""
        return self.from_string(
            _LimitCheckInserter().visit(self.parse(source)).set_environment(self)
        )

    def call(self, context: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Call `function` for a template, checking the limits before and after."""
        # Jinja adds keyword arguments of its own, which start with an underscore.
        template_kwargs = [value for name, value in kwargs.items() if not name.startswith("_")]
        arguments = [getattr(function, "__self__", ""), *args, *template_kwargs]
        _require_bounded_result(getattr(function, "__name__", ""), arguments)
        return _check_limits(super().call(context, function, *args, **kwargs))

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        """Return whether a template may read `attr` of `obj`: on a `Namespace`, any public one."""
        # Jinja's type checks are slow on a namespace, which Gemma 4's template reads in a nested
        # loop over the messages. It holds only what the template put there.
        if type(obj) is Namespace:
            return not attr.startswith("_")
        return super().is_safe_attribute(obj, attr, value)

    def wrap_str_format(self, value: Any) -> Callable[..., str] | None:
        """Return Jinja's sandboxed wrapper if `value` is a string's format method, or else None.

        Raise `LimitError` if a field's width is huge or is taken from an argument.
        """
        safe_format = super().wrap_str_format(value)
        if safe_format:
            _require_bounded_result("format", [value.__self__])
        return safe_format

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        """Apply a binary operator for a template. Raise `LimitError` if it could exceed a limit."""
        if isinstance(left, int) and isinstance(right, int):
            result_bits = left.bit_length() * (right if operator == "**" else 1)
            if max(result_bits, right.bit_length()) > _MAX_INTEGER_BITS:
                raise LimitError(f"it computes an integer of more than {_MAX_INTEGER_BITS} bits")
        elif operator == "*" and not {type(left), type(right)} <= {int, float}:
            _require_size_within_limit(_estimate_size(left) * _estimate_size(right))
        elif operator == "%":
            _require_bounded_result("format", [left])
        return _check_limits(super().call_binop(context, operator, left, right))

    @staticmethod
    def concat(pieces: Iterable[str]) -> str:
        """Join a template's output, and raise as soon as it exceeds the size limit."""
        output, length = [], 0
        for piece in pieces:
            length += len(piece)
            _require_size_within_limit(length)
            output.append(piece)
        return "".join(output)


class _LimitCheckInserter(NodeTransformer):
    """Adds checks where the sandbox has no hook: loops, concatenations and container literals."""

    def generic_visit(self, node: nodes.Node, *_: Any, **__: Any) -> nodes.Node:
        """Return the syntax tree `node`, with limit checks inserted into it and its descendants.

        The iterable of a `for` loop is wrapped in the filter `check_deadline`, which checks the CPU
        time on each iteration. A `~` concatenation, and a list, dict or tuple literal, is wrapped
        in the filter `check_limits`, which checks its size and the CPU time.
        """
        node = super().generic_visit(node)
        if isinstance(node, nodes.For):
            node.iter = _apply_filter("check_deadline", node.iter)
        is_tuple_literal = isinstance(node, nodes.Tuple) and node.ctx == "load"
        if is_tuple_literal or isinstance(node, nodes.Concat | nodes.List | nodes.Dict):
            return _apply_filter("check_limits", node)
        return node


def _apply_filter(filter_name: str, node: nodes.Node) -> nodes.Filter:
    """Return the syntax tree of `node | filter_name`."""
    return nodes.Filter(node, filter_name, [], [], None, None, lineno=node.lineno)


def _with_time_limit(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Return a wrapper of `function` whose calls share a budget of `MAX_SECONDS` of CPU time.

    Each call sets this thread's deadline, which `_check_deadline` enforces by raising `LimitError`.
    A call adds only `_SECONDS_ADDED_PER_RENDER` to the budget, so a template that is slow on every
    row also stops.
    """
    budget_seconds: float = MAX_SECONDS

    def call_with_deadline(argument: Any) -> Any:
        """Call `function` with the remaining budget as its deadline, and deduct the time used."""
        nonlocal budget_seconds
        _thread_state.deadline = thread_time() + budget_seconds
        result = function(argument)
        budget_seconds = min(_check_deadline() + _SECONDS_ADDED_PER_RENDER, MAX_SECONDS)
        return result

    return call_with_deadline


def _check_deadline() -> float:
    """Return the CPU seconds until this thread's deadline. Raise if it has passed."""
    seconds_left: float = _thread_state.deadline - thread_time()
    if seconds_left < 0:
        raise LimitError(f"it runs for more than {MAX_SECONDS} seconds, which is the limit")
    return seconds_left


def _iter_until_deadline(items: Iterable[Any]) -> Iterator[Any]:
    """Yield `items`, and raise once the deadline has passed."""
    for item in items:
        _check_deadline()
        yield item


def _wrap_filter(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """Return the Jinja filter `function` with limit checks on its arguments and its result.

    A positional argument that is an iterator is converted to a list first.
    """
    first_value_index = 1 if hasattr(function, "jinja_pass_arg") else 0  # after Jinja's context

    @wraps(function)
    def call_with_limits(*args: Any, **kwargs: Any) -> Any:
        args = tuple(
            list(_iter_until_deadline(arg)) if isinstance(arg, Iterator) else arg for arg in args
        )
        _require_bounded_result(name, [*args[first_value_index:], *kwargs.values()])
        return _check_limits(function(*args, **kwargs))

    return call_with_limits


def _require_bounded_result(function_name: str, arguments: list[Any]) -> None:
    """Raise `LimitError` if `function_name` could far exceed the size limit on `arguments`.

    Only "format", by its field widths, and `_EXPANDING_FUNCTIONS` are checked.
    """
    if function_name == "format" and _WIDE_FORMAT_FIELD.search(str(arguments[0])):
        _require_size_within_limit(MAX_OUTPUT_CHARACTERS + 1)
    if function_name in _EXPANDING_FUNCTIONS:
        two_largest = sorted(map(_estimate_size, arguments))[-2:]
        _require_size_within_limit(prod(two_largest) // _PRODUCT_TOLERANCE)


def _check_limits(value: Any) -> Any:
    """Return `value`. Raise if it is too large, or if the deadline has passed."""
    _check_deadline()
    if isinstance(value, str | bytes | list | tuple | dict):
        _require_size_within_limit(_estimate_size(value))
    return value


def _estimate_size(value: Any) -> int:
    """Return an integer's magnitude, as it can be a repeat count, or else `len(str(value))`.

    The result is at least 1.
    """
    return max(abs(value) if isinstance(value, int) else len(str(value)), 1)


def _require_size_within_limit(character_count: int) -> None:
    if character_count > MAX_OUTPUT_CHARACTERS:
        raise LimitError(
            f"it produces more than {MAX_OUTPUT_CHARACTERS:,} characters, which is the limit"
        )
