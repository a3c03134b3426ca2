"""The outputs that a scoring method returns for a block."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Arrays by name, each with one row per example. Strings and ragged rows have dtype `object`.
Outputs = dict[str, NDArray[Any]]
# Pads the log-probabilities of an example with fewer answers. Finite, so that differences are too.
PADDING_LOGPROB = -1e9


@dataclass(frozen=True)
class BlockResult:
    """A block's outputs, and the cost of computing them."""

    outputs: Outputs
    token_count: int  # decoded by llama.cpp
    seconds: float

    def __len__(self) -> int:
        return len(next(iter(self.outputs.values())))

    def take_first(self, count: int) -> "BlockResult":
        """Return the first `count` rows, with a proportional share of the cost."""
        fraction = count / len(self)
        outputs = {name: rows[:count] for name, rows in self.outputs.items()}
        return BlockResult(outputs, round(fraction * self.token_count), fraction * self.seconds)


def to_ragged_array(rows: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Return a 1-D object array whose elements are `rows`, even if their lengths are equal."""
    return np.fromiter(rows, object, len(rows))


def concatenate_outputs(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Concatenate `arrays` by row, padding narrower ones with PADDING_LOGPROB."""
    if len({array.shape[1:] for array in arrays}) > 1:
        width = max(array.shape[1] for array in arrays)
        arrays = [
            np.pad(array, [(0, 0), (0, width - array.shape[1])], constant_values=PADDING_LOGPROB)
            for array in arrays
        ]
    return np.concatenate(arrays)
