"""Non-inferiority tests of a candidate against the reference, and the sequential stopping rule."""

from collections.abc import Sequence
from typing import Literal

from gguf_glue.stats.estimates import Estimate, Interval

Verdict = Literal["within_margin", "undecided", "worse"]


def classify_difference(difference: Estimate, margin: float) -> Verdict:
    """Return the verdict on a score `difference`, candidate minus reference.

    It is within the margin if its interval lies above -`margin`, and otherwise worse if its
    interval lies below 0.
    """
    if difference.lower_bound > -margin:
        return "within_margin"
    return "worse" if difference.upper_bound < 0 else "undecided"


def classify_kl(kl_interval: Interval | None, max_kl: float) -> Verdict:
    """Return "within_margin" if `kl_interval` lies below `max_kl`, and "worse" if it lies above.

    Return "undecided" if `kl_interval` is None or contains `max_kl`.
    """
    if kl_interval is None:
        return "undecided"
    lower_bound, upper_bound = kl_interval
    if upper_bound < max_kl:
        return "within_margin"
    return "worse" if lower_bound > max_kl else "undecided"


def should_stop_sampling(
    differences: Sequence[Estimate], margin: float, *, is_reference_above_chance: bool
) -> bool:
    """Return whether an interim analysis of the score `differences` ends the sequential test.

    It does if any interval lies below -`margin`, or if all lie above it and the reference is
    above chance. A reference at chance has nothing to lose, so a small loss proves nothing.
    """
    if min(difference.upper_bound for difference in differences) < -margin:
        return True
    all_within_margin = min(difference.lower_bound for difference in differences) > -margin
    return all_within_margin and is_reference_above_chance
