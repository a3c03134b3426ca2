"""One split's gold labels and cluster structure, as the arrays that the metrics need.

Examples are clustered in two ways: by group (related or duplicate rows) and by prompt variant.
A *cell* is one group in one prompt variant, and is what the jackknife leaves out.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gguf_glue.records import DEFAULT_CONFIDENCE_LEVEL

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.intp]

# With fewer prompt variants in a task, the variance between them is not estimated.
MIN_VARIANTS_FOR_CLUSTERING = 4
_PSEUDO_OBSERVATION_COUNT = 2


class ChoiceCredit(NamedTuple):
    """For per-example choices, the credit from 0 to 1 of each one, by example and choice."""

    choice_counts: IntArray  # by example; the tables are padded with 0 beyond this count
    accuracy: FloatArray  # 1 for a correct choice
    exact_match: FloatArray  # 1 if its normalized text equals that of a correct choice
    token_f1: FloatArray  # the highest against any correct choice


@dataclass(frozen=True)
class Targets:
    """The gold labels of one split, its metrics, and how its examples are clustered."""

    gold: FloatArray  # class indices, or values in a regression task
    group_ids: IntArray  # numbered from 0, without gaps
    variant_indices: IntArray  # likewise
    metrics: tuple[str, ...]
    class_count: int  # 0 in a regression task
    unit_ids: IntArray | None = None  # a unit is scored as one item, and lies within one group
    choice_credit: ChoiceCredit | None = None  # set only for per-example choices
    label_values: FloatArray | None = None  # in a regression task, each label's numeric value
    is_choice_order_visible: bool = True  # whether the model can tell which choice comes first
    repeats_per_example: float = 1  # the mean number of occurrences of a distinct example
    is_clustered_by_variant: bool = False  # whether intervals include prompt variance
    confidence_level: float = DEFAULT_CONFIDENCE_LEVEL

    @cached_property
    def cell_indices(self) -> IntArray:
        """Each example's cell, numbered from 0."""
        return _index_pairs(self.group_ids, self.variant_indices)

    @cached_property
    def cell_starts(self) -> IntArray:
        """The index of each cell's first example."""
        return _find_first_occurrences(self.cell_indices)

    @cached_property
    def unit_indices(self) -> IntArray:
        """Each example's unit, numbered from 0. A unit in another prompt variant is a new unit."""
        if self.unit_ids is None:
            return np.arange(len(self.gold))
        return _index_pairs(self.unit_ids, self.variant_indices)

    @cached_property
    def unit_starts(self) -> IntArray:
        """The index of each unit's first example."""
        return _find_first_occurrences(self.unit_indices)

    @cached_property
    def classes_by_frequency(self) -> IntArray:
        """The class indices, from the rarest in `gold` to the most frequent."""
        counts = np.bincount(self.gold.astype(np.intp), minlength=self.class_count)
        return counts.argsort(kind="stable")

    def select_examples(self, example_indices: IntArray) -> Self:
        """Return the targets of the examples at `example_indices`, with clusters renumbered.

        Clustering by prompt variant is disabled if fewer than 4 variants remain.
        """
        variant_indices = _make_ids_consecutive(self.variant_indices[example_indices])
        has_enough_variants = variant_indices.max() + 1 >= MIN_VARIANTS_FOR_CLUSTERING
        credit = self.choice_credit
        if credit:
            credit = ChoiceCredit._make(table[example_indices] for table in credit)
        return replace(
            self,
            gold=self.gold[example_indices],
            group_ids=_make_ids_consecutive(self.group_ids[example_indices]),
            variant_indices=variant_indices,
            is_clustered_by_variant=self.is_clustered_by_variant and has_enough_variants,
            unit_ids=None if self.unit_ids is None else self.unit_ids[example_indices],
            choice_credit=credit,
        )

    def merge_cells(self) -> Self:
        """Return these targets as one cell, which gives the same score at a lower cost."""
        zeros = np.zeros_like(self.group_ids)
        return replace(self, group_ids=zeros, variant_indices=zeros, unit_ids=self.unit_indices)

    @cached_property
    def with_pseudo_observations(self) -> Self:
        """These targets followed by two pseudo-observations, each in its own group and unit.

        Their gold label is the rarest class or, in a regression task, the mean plus one standard
        deviation.
        """
        count = _PSEUDO_OBSERVATION_COUNT
        if self.class_count:
            pseudo_gold = self.classes_by_frequency[0]
        else:
            pseudo_gold = self.gold.mean() + self.gold.std()
        credit = self.choice_credit
        if credit:
            one_hot_rows = np.tile(np.arange(self.class_count) == pseudo_gold, (count, 1))
            credit = ChoiceCredit(
                choice_counts=np.append(credit.choice_counts, [self.class_count] * count),
                accuracy=np.vstack([credit.accuracy, one_hot_rows]),
                exact_match=np.vstack([credit.exact_match, one_hot_rows]),
                token_f1=np.vstack([credit.token_f1, one_hot_rows]),
            )
        return replace(
            self,
            gold=np.append(self.gold, [pseudo_gold] * count),
            group_ids=_append_new_ids(self.group_ids, count),
            variant_indices=np.append(self.variant_indices, [0] * count),
            unit_ids=None if self.unit_ids is None else _append_new_ids(self.unit_ids, count),
            choice_credit=credit,
        )


def _make_ids_consecutive(ids: IntArray) -> IntArray:
    """Return `ids` mapped to consecutive integers from 0, keeping their order and equality."""
    return np.asarray(np.unique(ids, return_inverse=True)[1])


def _find_first_occurrences(ids: IntArray) -> IntArray:
    """Return the index at which each distinct id first occurs, in ascending order of id."""
    return np.asarray(np.unique(ids, return_index=True)[1])


def _index_pairs(ids: IntArray, variant_indices: IntArray) -> IntArray:
    """Return, for each example, the index of its (id, prompt variant) pair among those present."""
    return _make_ids_consecutive(ids * (variant_indices.max() + 1) + variant_indices)


def _append_new_ids(ids: IntArray, count: int) -> IntArray:
    """Return `ids` followed by the next `count` unused ids."""
    return np.append(ids, ids.max() + np.arange(1, count + 1))
