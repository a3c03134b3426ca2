"""What tasks and texts have in common: both are scored, saved and reused a block at a time."""

from abc import ABC, abstractmethod
from itertools import accumulate, pairwise
from typing import NamedTuple

# Work is estimated in prompt characters. A typical reply has 125 tokens of 4 characters each, and
# generating a token costs twice as much as reading one.
WORK_PER_REPLY = 1000


class BlockSpan(NamedTuple):
    """The half-open range of positions that a block covers in its sample."""

    split_name: str
    start: int
    stop: int


class BlockSource(ABC):
    """An ordered sample that is partitioned into consecutive blocks."""

    block_sizes: tuple[int, ...]

    @property
    @abstractmethod
    def split_name(self) -> str:
        """The name that identifies this sample within a run and within its results file."""

    def __len__(self) -> int:
        return sum(self.block_sizes)

    @property
    def spans(self) -> list[BlockSpan]:
        """The span of each block, in order."""
        boundaries = accumulate(self.block_sizes, initial=0)
        return [BlockSpan(self.split_name, start, stop) for start, stop in pairwise(boundaries)]

    def truncate_block_sizes(self, count: int) -> tuple[int, ...]:
        """Return the block sizes of the first `count` items. The last block may be partial."""
        return tuple(min(s.stop, count) - s.start for s in self.spans if s.start < count)
