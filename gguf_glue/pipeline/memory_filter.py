"""Under --fit, drop the candidates that cannot fit before they are downloaded, made or scored."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from gguf_glue import defaults
from gguf_glue.analysis.memory_fit import explain_no_fit, get_memory_needs
from gguf_glue.common.formatting import format_bytes
from gguf_glue.engine.offload.gpu_memory import estimate_inference_memory
from gguf_glue.errors import GlueError
from gguf_glue.models.gguf.metadata import read_model_file
from gguf_glue.models.source import ModelSource
from gguf_glue.pipeline.session import ResolvedInput, Session
from gguf_glue.records import MemoryBudget, MemoryNeeds, Run

# Input embeddings stay on the CPU. This bounds their share of a file that is not yet downloaded.
_MAX_EMBEDDING_FRACTION = 0.5
_EQUAL_SIZE_RATIO = 1.01  # F16 and BF16 files of one model are closer than this


def drop_oversized_candidates(
    session: Session,
    entries: Sequence[ResolvedInput],
    budget: MemoryBudget,
    planned_weight_bytes: Mapping[ModelSource, int] = {},
) -> list[ResolvedInput]:
    """Return the reference, `entries[0]`, and the candidates that fit in `budget`.

    The others are recorded in `session.too_large`. Raises if no candidate fits. The reference is
    downloaded if necessary, and the needs of a candidate that is not local are estimated from it.
    `planned_weight_bytes` gives the GPU weight bytes of files that a sweep has not generated yet.
    """
    assert budget.max_bytes
    reference, *candidates = entries
    local_reference = reference
    if isinstance(reference, ModelSource) and not reference.is_local:
        _require_plausible_candidate(candidates, budget.max_bytes)
        local_reference = session.fetch(reference)
    reference_needs = _measure_needs(session, local_reference)

    fitting_candidates, too_large = [], {}
    for candidate in candidates:
        if isinstance(candidate, Run) or candidate.is_local:
            needs = _measure_needs(session, candidate)
        else:
            estimate = _estimate_weight_bytes(candidate, reference, reference_needs)
            weights = planned_weight_bytes.get(candidate, estimate)
            needs = replace(reference_needs.with_kv_type(candidate.kv_type), weights=weights)
        if budget.can_hold(needs):
            fitting_candidates.append(candidate)
        else:
            too_large[_get_name(candidate)] = needs

    if not fitting_candidates:
        name = _get_name(reference)
        if budget.can_hold(reference_needs):
            raise GlueError(f"Only {name} fits, so use it. No candidate is left to compare.")
        raise GlueError(explain_no_fit({name: reference_needs} | too_large, budget))
    session.too_large = {
        name: needs.estimate_bytes(budget.context) for name, needs in too_large.items()
    }
    return [reference, *fitting_candidates]


def move_most_precise_first(entries: Sequence[ResolvedInput]) -> list[ResolvedInput]:
    """Return `entries` with the largest file first, so that --fit ignores the argument order.

    Among files of nearly equal size the widest KV cache type wins, and then the earliest.
    """
    max_bytes = max(map(_get_file_bytes, entries))
    largest = [e for e in entries if _EQUAL_SIZE_RATIO * _get_file_bytes(e) >= max_bytes]
    reference = max(largest, key=_get_kv_bits)
    return [reference, *(entry for entry in entries if entry is not reference)]


def _require_plausible_candidate(candidates: Sequence[ResolvedInput], max_bytes: int) -> None:
    """Raise if file sizes alone rule out every candidate, to avoid a useless download."""
    smallest = min(candidates, key=_get_file_bytes)
    file_bytes = _get_file_bytes(smallest)
    if file_bytes * (1 - _MAX_EMBEDDING_FRACTION) > max_bytes:
        raise GlueError(
            f"No file fits {format_bytes(max_bytes)}: the smallest, {_get_name(smallest)}, has "
            f"{format_bytes(file_bytes)}. Choose a smaller model."
        )


def _estimate_weight_bytes(
    candidate: ModelSource, reference: ResolvedInput, reference_needs: MemoryNeeds
) -> int:
    """Return the estimated GPU weight bytes of `candidate`, which is not downloaded yet.

    This is its file size less its input embeddings, whose size is estimated from `reference`.
    """
    reference_bytes = _get_file_bytes(reference)
    embedding_fraction = 1 - reference_needs.weights / reference_bytes
    # Quantizers often keep the embeddings more precise than the rest, so allow twice their share.
    embedding_bytes = min(
        reference_bytes - reference_needs.weights, 2 * candidate.bytes * embedding_fraction
    )
    return candidate.bytes - round(max(embedding_bytes, 0))


def _measure_needs(session: Session, entry: ResolvedInput) -> MemoryNeeds:
    """Return the memory needs of a saved run, or those of a local model from a dry run."""
    if isinstance(entry, Run):
        return get_memory_needs(entry)
    worker, path = session.machine.worker, entry.path
    file = worker.call(path, read_model_file, path, "")
    return worker.call(path, estimate_inference_memory, file, entry.kv_type)


def _get_kv_bits(entry: ResolvedInput) -> float:
    """Return the bits per value of the entry's KV cache type."""
    return defaults.KV_BITS[entry.settings.kv_type if isinstance(entry, Run) else entry.kv_type]


def _get_name(entry: ResolvedInput) -> str:
    return entry.model.name if isinstance(entry, Run) else entry.name


def _get_file_bytes(entry: ResolvedInput) -> int:
    return entry.model.bytes if isinstance(entry, Run) else entry.bytes
