"""Chart geometry. Positions are percentages of the chart's width, so text keeps its font size."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from gguf_glue.analysis.decision import get_kl_limit, is_decided_by_kl
from gguf_glue.analysis.summary import SCORE_KINDS, Change, Comparison, Interval, RunScores, Summary
from gguf_glue.report.content import divergence, overview, tables
from gguf_glue.report.content.overview import IntervalEstimate

_AXIS_START_PERCENT = 6
_AXIS_END_PERCENT = 94
_MAX_TICK_COUNT = 4  # approximate on a linear scale
_LOG_TICK_EXPONENTS = range(-6, 4)
_MIN_KL = 1e-6  # a log scale cannot show 0
_KL_PADDING_FACTOR = 4
_MIN_LOSS_LIMIT_IN_MARGINS = 5  # the loss axis is never clipped nearer to 0 than this


class Tick(NamedTuple):
    """A labelled position on an axis."""

    position: float
    label: str


@dataclass(frozen=True)
class LinearScale:
    """Maps the values from `low` to `high` linearly to positions on the x axis."""

    low: float
    high: float

    def get_position(self, value: float) -> float:
        """Return the position of `value`, clamped to the ends of the axis."""
        fraction = min(max((value - self.low) / (self.high - self.low), 0), 1)
        return round(_AXIS_START_PERCENT + fraction * (_AXIS_END_PERCENT - _AXIS_START_PERCENT), 2)

    def compute_ticks(self) -> list[Tick]:
        """Return ticks at the multiples of a step that is 1, 2 or 5 times a power of ten."""
        min_step = (self.high - self.low) / _MAX_TICK_COUNT
        magnitude = 10 ** math.floor(math.log10(min_step))
        step = next(magnitude * n for n in (1, 2, 5, 10) if magnitude * n >= min_step)
        multiples = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [Tick(self.get_position(n * step), f"{n * step:g}") for n in multiples]


@dataclass(frozen=True)
class LogScale:
    """Maps the values from `low` to `high` logarithmically, as KL spans orders of magnitude."""

    low: float
    high: float

    def get_position(self, value: float) -> float:
        """Return the position of `value`, clamped to the ends of the axis."""
        scale = LinearScale(math.log(self.low), math.log(self.high))
        return scale.get_position(math.log(max(value, _MIN_KL)))

    def compute_ticks(self) -> list[Tick]:
        """Return ticks at powers of ten, skipping some if there would be too many."""
        powers = [10.0**exponent for exponent in _LOG_TICK_EXPONENTS]
        values = [power for power in powers if self.low <= power <= self.high]
        stride = len(values) // (_MAX_TICK_COUNT + 1) + 1
        return [
            Tick(self.get_position(value), f"{value:f}".rstrip("0").rstrip("."))
            for value in values[::stride]
        ]


Scale = LinearScale | LogScale


class ErrorBar(NamedTuple):
    """The positions of an estimate and of the two bounds of its interval."""

    position: float
    start: float
    end: float
    label: str = ""


@dataclass(frozen=True)
class OverviewChart:
    """An error bar per model file: its score, its loss or, if the decision uses that, its KL."""

    title: str
    scale: Scale
    band: Interval | None  # the positions that are within the margin, or under the KL limit
    bars: dict[str, ErrorBar]  # by model name


@dataclass(frozen=True)
class DifferenceChart:
    """One candidate's differences from the reference, per task and overall."""

    scale: LinearScale
    margin: float
    rows: list[tuple[str, list[ErrorBar]]]  # a task's name, and a bar per kind of score


def build_overview_chart(summary: Summary) -> OverviewChart:
    """Return the chart beside the overview table, with an error bar per model.

    Without a comparison it shows the first run's score. Otherwise it shows each candidate's KL if
    KL selects the best guess, or else each candidate's loss in points.
    """
    if not summary.comparisons:
        return _build_score_chart(summary.runs[0])
    if is_decided_by_kl(summary) and any(comparison.text for comparison in summary.comparisons):
        return _build_kl_chart(summary)
    return _build_loss_chart(summary)


def _build_score_chart(run: RunScores) -> OverviewChart:
    """Return a chart of the overall score of `run`. It has no bar if `run` has no tasks."""
    scale = LinearScale(min(0, *run.interval), 100)
    scores = {run.model.name: IntervalEstimate(run.score, run.interval)} if run.tasks else {}
    return OverviewChart("score", scale, band=None, bars=_build_error_bars(scores, scale))


def _build_loss_chart(summary: Summary) -> OverviewChart:
    """Return a chart of each candidate's loss in points, with a band from 0 to the margin.

    The axis is clipped, so that an outlier cannot compress the other bars. Its limit is the larger
    of 5 margins and the furthest interval bound of any candidate that is not "worse". If all are
    "worse", the interval of the one with the smallest loss is used.
    """
    margin = summary.margin or 1
    losses = {c.candidate: overview.get_loss(c) for c in summary.comparisons}
    unclipped_losses = [losses[c.candidate] for c in summary.comparisons if c.verdict != "worse"]
    unclipped_losses = unclipped_losses or [min(losses.values())]
    max_magnitude = max(abs(bound) for loss in unclipped_losses for bound in loss.interval)
    axis_limit = max(_MIN_LOSS_LIMIT_IN_MARGINS * margin, max_magnitude)
    bounds = [bound for loss in losses.values() for bound in loss.interval]
    padding = margin / 2  # on each side of the band
    scale = LinearScale(
        low=max(min(*bounds, -padding), -axis_limit),
        high=min(max(*bounds, margin + padding), axis_limit),
    )
    band = (scale.get_position(0), scale.get_position(margin))
    return OverviewChart("loss in points", scale, band, _build_error_bars(losses, scale))


def _build_kl_chart(summary: Summary) -> OverviewChart:
    """Return a chart of each candidate's highest KL, with a band up to the KL limit."""
    estimates = {}
    for comparison in summary.comparisons:
        if comparison.text:
            highest = divergence.get_highest_kl_text(comparison).divergence
            interval = highest.kl_interval or (highest.kl, highest.kl)
            estimates[comparison.candidate] = IntervalEstimate(highest.kl, interval)
    kl_limit = get_kl_limit(summary.max_kl)
    bounds = [bound for estimate in estimates.values() for bound in estimate.interval]
    values = [max(value, _MIN_KL) for value in (*bounds, kl_limit)]
    scale = LogScale(min(values) / _KL_PADDING_FACTOR, max(values) * _KL_PADDING_FACTOR)
    band = (_AXIS_START_PERCENT, scale.get_position(kl_limit))
    return OverviewChart("KL, on a log scale", scale, band, _build_error_bars(estimates, scale))


def build_difference_chart(summary: Summary, comparison: Comparison) -> DifferenceChart:
    """Return the chart of the differences in `comparison`, per task and overall.

    Each candidate has its own scale, so that an outlier cannot compress the others' bars.
    """
    margin = summary.margin or 0
    changes: list[tuple[str, Change]] = list(comparison.tasks.items())
    changes.append((tables.get_overall_label(summary.runs[0]), comparison))
    kinds = list_charted_score_kinds(summary)
    bounds = [
        bound
        for _, change in changes
        for kind in kinds
        for bound in change.get_field(kind, "interval")
    ]
    scale = LinearScale(min(-margin - 1, *bounds), max(1, *bounds))
    rows = [
        (name, [_build_change_bar(change, kind, scale) for kind in kinds])
        for name, change in changes
    ]
    return DifferenceChart(scale, margin, rows)


def list_charted_score_kinds(summary: Summary) -> list[str]:
    """Return the kinds of score to chart. The calibrated one is omitted if it never differs."""
    tasks = [task for run in summary.runs for task in run.tasks.values()]
    return [
        kind
        for kind in SCORE_KINDS
        if kind == "score" or any(task.get_field(kind, "score") != task.score for task in tasks)
    ]


def _build_change_bar(change: Change, kind: str, scale: Scale) -> ErrorBar:
    """Return the labelled error bar of `change` for the score `kind`."""
    estimate = IntervalEstimate(change.get_field(kind, "delta"), change.get_field(kind, "interval"))
    return _build_error_bar(estimate, scale, label=tables.format_change(change, kind))


def _build_error_bars(estimates: dict[str, IntervalEstimate], scale: Scale) -> dict[str, ErrorBar]:
    """Return the error bar of each of `estimates`, by model name."""
    return {name: _build_error_bar(estimate, scale) for name, estimate in estimates.items()}


def _build_error_bar(estimate: IntervalEstimate, scale: Scale, label: str = "") -> ErrorBar:
    """Return the positions of `estimate` and its interval on `scale`."""
    low, high = estimate.interval
    return ErrorBar(
        position=scale.get_position(estimate.value),
        start=scale.get_position(low),
        end=scale.get_position(high),
        label=label,
    )
