"""Point estimates with a variance, their confidence intervals, and how they combine."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from math import nan, sqrt
from statistics import NormalDist, fmean

from gguf_glue.records import DEFAULT_CONFIDENCE_LEVEL
from gguf_glue.stats import metrics

Interval = tuple[float, float]


@dataclass(frozen=True)
class Estimate:
    """A point estimate, with what its confidence interval is computed from."""

    value: float
    variance: float
    confidence_level: float = DEFAULT_CONFIDENCE_LEVEL
    # The sum of each variance component's square over its degrees of freedom. 0 selects the
    # normal distribution in place of Student's t.
    satterthwaite_denominator: float = 0
    # From the two pseudo-observations. It is kept apart so that an average includes it only once.
    pseudo_observation_variance: float = 0

    @property
    def total_variance(self) -> float:
        """`variance` plus `pseudo_observation_variance`."""
        return self.variance + self.pseudo_observation_variance

    @cached_property
    def half_width(self) -> float:
        """Half the width of the two-sided confidence interval.

        It uses Student's t with Satterthwaite's degrees of freedom, or the normal distribution if
        `satterthwaite_denominator` is 0.
        """
        probability = (1 + self.confidence_level) / 2
        if not self.satterthwaite_denominator:
            return NormalDist().inv_cdf(probability) * sqrt(self.total_variance)
        from scipy.special import stdtrit  # slow to import, and the `errors` command never needs it

        degrees_of_freedom = self.total_variance**2 / self.satterthwaite_denominator
        return float(stdtrit(degrees_of_freedom, probability)) * sqrt(self.total_variance)

    @property
    def lower_bound(self) -> float:
        return self.value - self.half_width

    @property
    def upper_bound(self) -> float:
        return self.value + self.half_width

    @property
    def interval(self) -> Interval:
        return self.lower_bound, self.upper_bound

    @property
    def is_significant(self) -> bool:
        """Whether the confidence interval excludes 0."""
        return abs(self.value) > self.half_width

    def scale_variance(self, factor: float) -> "Estimate":
        """Return this estimate with `factor` times the variance, at equal degrees of freedom."""
        return Estimate(
            value=self.value,
            variance=self.variance * factor,
            confidence_level=self.confidence_level,
            satterthwaite_denominator=self.satterthwaite_denominator * factor**2,
            pseudo_observation_variance=self.pseudo_observation_variance * factor,
        )


def compute_mean_estimate(estimates: Iterable[Estimate]) -> Estimate:
    """Return the unweighted mean of independent `estimates`, or NaN if there are none."""
    terms = list(estimates)
    if not terms:  # a run of texts alone has no task
        return Estimate(nan, nan)
    mean = metrics.compute_official_average(term.value for term in terms)
    return _combine_variances(mean, terms).scale_variance(1 / len(terms) ** 2)


def subtract_estimates(minuend: Estimate, subtrahend: Estimate) -> Estimate:
    """Return the difference of two independent estimates."""
    return _combine_variances(minuend.value - subtrahend.value, [minuend, subtrahend])


def _combine_variances(value: float, terms: list[Estimate]) -> Estimate:
    """Return an estimate of `value` whose variance is that of the sum of independent `terms`.

    The pseudo-observation variances are averaged, not summed. The confidence level is that of the
    first term.
    """
    return Estimate(
        value=value,
        variance=sum(term.variance for term in terms),
        confidence_level=terms[0].confidence_level,
        satterthwaite_denominator=sum(term.satterthwaite_denominator for term in terms),
        pseudo_observation_variance=fmean(term.pseudo_observation_variance for term in terms),
    )
