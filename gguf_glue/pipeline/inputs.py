"""Resolve the arguments that name models: files, directories, Ollama names and hub references."""

from collections.abc import Sequence

from gguf_glue.errors import UsageError
from gguf_glue.models.source import ModelSource
from gguf_glue.pipeline.comparability import require_candidates
from gguf_glue.pipeline.memory_filter import drop_oversized_candidates, move_most_precise_first
from gguf_glue.pipeline.session import ResolvedInput, Session
from gguf_glue.records import MemoryBudget, Run
from gguf_glue.request import Argument, Request


def resolve_inputs(
    session: Session, request: Request, inputs: Sequence[Run | Argument], budget: MemoryBudget
) -> list[ResolvedInput]:
    """Return `inputs` with each argument expanded into its models. A reference comes first.

    An implicit model, such as a directory member, is skipped if it duplicates an earlier one. If
    `budget` has a size (--fit), the largest file becomes the reference, which can download it, and
    candidates that do not fit are dropped. A sweep gets only the model to quantize; `plan_sweep`
    adds the candidates. Raises if `submit` finds several models, or `compare` only one.
    """
    entries: list[ResolvedInput] = []
    for item in inputs:
        if isinstance(item, Run):
            entries.append(item)
            continue
        for source in session.resolve_models(item, one_base_model=request.command != "run"):
            if not any(source.is_duplicate_of(other) for other in get_model_sources(entries)):
                entries.append(source)

    if request.command == "sweep":
        return entries[:1]
    if request.command == "submit" and len(entries) > 1:
        raise UsageError(
            f"{request.arguments[0]} holds several models. Pass one model that generates text."
        )
    require_candidates(request, len(entries))
    if budget.max_bytes:
        return drop_oversized_candidates(session, move_most_precise_first(entries), budget)
    return entries


def get_model_sources(entries: Sequence[ResolvedInput]) -> list[ModelSource]:
    """Return the entries that are models, and not saved runs."""
    return [entry for entry in entries if isinstance(entry, ModelSource)]
