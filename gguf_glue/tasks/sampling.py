"""Schedule a split: the order of its rows, their prompt variants, and their blocks.

The schedule depends only on the seed, so a larger sample starts with the blocks of a smaller one.
"""

import random
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain, count, islice, repeat
from typing import TypeVar

_SINGLE_VARIANT_BLOCK_SIZE = 250
# With fewer, prefixes cost more and calibration is noisier. With more, early stopping is later.
_EXAMPLES_PER_VARIANT = 25
_FIRST_BLOCK_VARIANTS = 4  # per task

T = TypeVar("T")
RowIndices = list[int]


def shuffle_items(items: Iterable[T], generator: random.Random) -> list[T]:
    """Return `items` as a list in a random order drawn from `generator`.

    Uses `random()`, whose sequence is stable across Python versions, unlike that of `shuffle()`.
    """
    return sorted(items, key=lambda _: generator.random())


def group_rows(keys: Iterable[Hashable]) -> list[RowIndices]:
    """Return the indices of the rows that share each key. A schedule never splits such a group."""
    groups: dict[Hashable, RowIndices] = {}
    for row_index, key in enumerate(keys):
        groups.setdefault(key, []).append(row_index)
    return list(groups.values())


def assign_group_ids(keys: Iterable[Hashable]) -> tuple[int, ...]:
    """Return an id per key. Equal keys share one, and ids count from 0 in order of appearance."""
    id_by_key: dict[Hashable, int] = {}
    return tuple(id_by_key.setdefault(key, len(id_by_key)) for key in keys)


def schedule_single_variant_blocks(groups: Sequence[RowIndices], seed: str) -> Iterator[RowIndices]:
    """Yield the row indices of each block, from `groups` shuffled by `seed`.

    Every row occurs once. A block ends with the group that brings it to _SINGLE_VARIANT_BLOCK_SIZE
    rows, and the last block may be smaller.
    """
    block: RowIndices = []
    for group in shuffle_items(groups, random.Random(seed)):
        block += group
        if len(block) >= _SINGLE_VARIANT_BLOCK_SIZE:
            yield block
            block = []
    if block:
        yield block


def schedule_multi_variant_blocks(
    groups: Sequence[RowIndices], seed: str, split_count: int
) -> Iterator[list[RowIndices]]:
    """Yield blocks endlessly, each as one list of row indices per new prompt variant.

    `groups` are reshuffled from `seed` for each epoch. The first two blocks have
    _FIRST_BLOCK_VARIANTS variants each, and later ones twice as many. If the task's `split_count`
    is above 1, these counts are halved.
    """
    epoch_seeds = chain([seed], (f"{seed} pass {epoch}" for epoch in count(2)))
    epochs = (shuffle_items(groups, random.Random(epoch_seed)) for epoch_seed in epoch_seeds)
    variants = chain.from_iterable(map(_partition_into_variants, epochs))
    # Interim analyses fall on block boundaries, and each doubles the number of variants.
    first_size = _FIRST_BLOCK_VARIANTS // min(split_count, 2)
    for variant_count in chain([first_size, first_size], repeat(2 * first_size)):
        yield list(islice(variants, variant_count))


def _partition_into_variants(groups: list[RowIndices]) -> list[RowIndices]:
    """Return consecutive `groups` merged into lists of about _EXAMPLES_PER_VARIANT rows.

    A small remainder joins the last list, because it would be too small to calibrate.
    """
    row_count = sum(map(len, groups))
    last_index = max(round(row_count / _EXAMPLES_PER_VARIANT) - 1, 0)
    rows_by_variant: dict[int, RowIndices] = {}
    offset = 0
    for group in groups:
        variant_index = min(offset // _EXAMPLES_PER_VARIANT, last_index)
        rows_by_variant.setdefault(variant_index, []).extend(group)
        offset += len(group)
    return list(rows_by_variant.values())
