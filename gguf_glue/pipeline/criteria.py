"""Resolve the thresholds by which a request's candidates are judged."""

from collections.abc import Sequence
from contextlib import closing

from gguf_glue import defaults
from gguf_glue.records import DecisionCriteria, MemoryBudget, Run
from gguf_glue.request import Request


def resolve_criteria(request: Request, saved_runs: Sequence[Run]) -> DecisionCriteria:
    """Return the request's --margin, --max-kl, --fit and --context, or their defaults.

    For `report`, the margin and the KL limit default to the strictest among the last comparisons of
    the candidates, `saved_runs[1:]`. --fit auto queries the GPUs, and raises if there is none.
    """
    margin, max_kl = defaults.MARGIN, None
    if request.command == "report":
        candidates = saved_runs[1:]
        margin = min((run.last_margin or defaults.MARGIN for run in candidates), default=margin)
        kl_limits = [run.last_max_kl for run in candidates if run.eval_set.text_samples]
        max_kl = min(filter(None, kl_limits), default=None)

    max_bytes = request.options.get("fit")
    if max_bytes == "auto":
        from gguf_glue.pipeline.machine import Machine  # loads llama.cpp

        with closing(Machine({})) as machine:
            max_bytes = machine.get_usable_gpu_bytes()
    return DecisionCriteria(
        margin=request.margin or margin,
        max_kl=request.options.get("max_kl", max_kl),
        memory_budget=MemoryBudget(
            max_bytes, request.options.get("context", defaults.CONTEXT_TOKENS)
        ),
    )
