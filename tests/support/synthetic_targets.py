"""`Targets` built directly from arrays, for testing the statistics."""

import numpy as np

from gguf_glue.stats.targets import Targets

# The prompt variant of each of 200 examples: 8 variants of 25.
VARIANT_INDICES = np.arange(200) // 25


def make_targets(
    gold, metrics=("accuracy",), class_count=2, *, group_ids=None, variant_indices=None, **fields
):
    """Return targets in which, by default, each example is a group and there is one variant.

    With `variant_indices`, intervals are clustered by prompt variant.
    """
    example_count = len(gold)
    return Targets(
        gold=np.asarray(gold, dtype=float),
        group_ids=np.arange(example_count) if group_ids is None else group_ids,
        variant_indices=np.zeros(example_count, int)
        if variant_indices is None
        else variant_indices,
        metrics=metrics,
        class_count=class_count,
        is_clustered_by_variant=variant_indices is not None,
        **fields,
    )
