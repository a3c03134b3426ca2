"""The GPU memory that a model needs for inference: one conversation, all layers offloaded."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from gguf_glue import defaults


@dataclass(frozen=True)
class MemoryNeeds:
    """Sizes in bytes from llama.cpp's dry run, sampled at several context lengths."""

    weights: int
    contexts: tuple[int, ...] = (0, 1)  # in tokens, ascending
    kv_cache: tuple[int, ...] = (0, 0)  # at each of `contexts`
    others: tuple[int, ...] = (0, 0)  # compute buffers and recurrent states, likewise
    kv_type: str = defaults.KV_TYPE

    def with_kv_type(self, kv_type: str) -> Self:
        """Return the needs with the KV cache rescaled to the bit width of `kv_type`."""
        scale = defaults.KV_BITS[kv_type] / defaults.KV_BITS[self.kv_type]
        kv_cache = tuple(round(size * scale) for size in self.kv_cache)
        return replace(self, kv_cache=kv_cache, kv_type=kv_type)

    def estimate_bytes(self, context: int) -> int:
        """Return the total at `context` tokens, by linear interpolation or extrapolation."""
        sizes = np.add(self.kv_cache, self.others)
        last_slope = (sizes[-1] - sizes[-2]) / (self.contexts[-1] - self.contexts[-2])
        extrapolated = max(context - self.contexts[-1], 0) * last_slope
        return self.weights + round(float(np.interp(context, self.contexts, sizes) + extrapolated))


class MemoryBudget(NamedTuple):
    """The values of --fit and --context."""

    max_bytes: int | None = None  # None without --fit
    context: int = defaults.CONTEXT_TOKENS

    def can_hold(self, needs: MemoryNeeds) -> bool:
        """Return whether a model with these `needs` fits at this context length."""
        return self.max_bytes is None or needs.estimate_bytes(self.context) <= self.max_bytes
