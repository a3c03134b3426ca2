"""A run's memory needs for --fit, and the explanation when no file fits."""

from collections.abc import Mapping

from gguf_glue.common.formatting import format_bytes
from gguf_glue.errors import GlueError
from gguf_glue.records import MemoryBudget, MemoryNeeds, Run

_QUANTIZED_KV_TYPES = "q8_0", "q4_0"  # the most precise first
_CONTEXT_STEP_TOKENS = 512


def get_memory_needs(run: Run) -> MemoryNeeds:
    """Return the memory needs saved with `run`. Raise GlueError for format 2, which has none."""
    if not run.footprint.needs:
        raise GlueError(
            f"{run.path} is too old for --fit: its results format stores no memory estimates. "
            "Pass its model file instead."
        )
    return run.footprint.needs


def explain_no_fit(needs_by_name: Mapping[str, MemoryNeeds], budget: MemoryBudget) -> str:
    """Return a message on how far the smallest model in `needs_by_name` exceeds `budget`.

    It suggests a shorter --context or a quantized KV cache, if either would make that model fit.
    """
    assert budget.max_bytes
    name = min(needs_by_name, key=lambda name: needs_by_name[name].estimate_bytes(budget.context))
    needs = needs_by_name[name]
    required_bytes = needs.estimate_bytes(budget.context)

    remedies = []
    if context := _find_longest_fitting_context(needs, budget):
        remedies.append(f"with --context {context}")
    if kv_type := _find_fitting_kv_type(needs, budget):
        remedies.append(f"with a smaller KV cache, by adding @kv={kv_type} to its name")
    if remedies:
        suggestion = f"It would fit {', or '.join(remedies)}."
    else:
        suggestion = "No context or KV type alone makes up for that: it takes a smaller file."
    return (
        f"No file fits {format_bytes(budget.max_bytes)} at {budget.context:,} tokens. "
        f"The smallest, {name}, needs {format_bytes(required_bytes)}, "
        f"which is {format_bytes(required_bytes - budget.max_bytes)} too much. {suggestion}"
    )


def _find_longest_fitting_context(needs: MemoryNeeds, budget: MemoryBudget) -> int | None:
    """Return the largest multiple of 512 tokens below `budget.context` at which `needs` fit.

    None if they do not fit even at 512 tokens.
    """
    longest = (budget.context - 1) // _CONTEXT_STEP_TOKENS * _CONTEXT_STEP_TOKENS
    for context in range(longest, 0, -_CONTEXT_STEP_TOKENS):
        if budget._replace(context=context).can_hold(needs):
            return context
    return None


def _find_fitting_kv_type(needs: MemoryNeeds, budget: MemoryBudget) -> str | None:
    """Return the more precise of the KV cache types q8_0 and q4_0 that fits `budget`, or None."""
    for kv_type in _QUANTIZED_KV_TYPES:
        if budget.can_hold(needs.with_kv_type(kv_type)):
            return kv_type
    return None
