"""Simulate how often intervals cover the true difference, and how many tokens stopping saves.

Each trial draws new rows and wordings from a known population, and gguf-glue's own analysis
compares them. The true difference comes from one very large draw. Exits with 1 if any coverage of
the overall difference is under 93%.
"""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from statistics import fmean
from typing import NamedTuple

import click
import numpy as np
from scipy.optimize import brentq
from synthetic import GLUE_SHAPES, GLUE_SHAPES_BY_NAME, SplitShape, Trial, build_unlabelled_sample

from gguf_glue.analysis.early_stopping import compare_at_stopping_stage
from gguf_glue.analysis.paired_comparison import PairedComparison
from gguf_glue.analysis.predictions import compute_predictions
from gguf_glue.analysis.summary import SCORE_KINDS
from gguf_glue.defaults import MARGIN
from gguf_glue.records import EvalSet, get_stage_block_counts
from gguf_glue.stats import metrics

# The true losses, in points, of the candidates in a typical sweep.
_SWEEP_LOSSES = {
    "Q8_0": 0.02,
    "Q6_K": 0.2,
    "Q5_K_M": 0.5,
    "Q4_K_M": 1.0,
    "Q3_K_M": 5.9,
    "Q2_K": 18.3,
}
_LOSS_JUST_ABOVE_MARGIN = 2.2
_MIN_COVERAGE = 0.93
_FIXED_LIMIT = 200  # the --limit that is simulated besides early stopping
_BASELINE_LIMIT = 1500  # token savings are relative to this --limit with one prompt variant
_BLOCKS_FOR_ANY_LIMIT = 20
_POPULATION_ROWS_PER_BLOCK = 250  # enough that no row of the large draw repeats
_MAX_SQUARED_ERROR_SCALE = 100


class ScoreKey(NamedTuple):
    kind: str  # one of SCORE_KINDS
    task_name: str | None  # None for the mean over all tasks


@dataclass(frozen=True)
class Population:
    """The true scores of the synthetic models, approximated by one very large draw."""

    shapes: tuple[SplitShape, ...]
    blocks: int  # the size of that draw, in blocks per split

    @cached_property
    def _large_trial(self) -> Trial:
        row_count = _POPULATION_ROWS_PER_BLOCK * self.blocks
        samples = tuple(
            build_unlabelled_sample(
                replace(shape, row_count=row_count), self.blocks, has_prompt_variants=True
            )
            for shape in self.shapes
        )
        return Trial(EvalSet(samples), np.random.default_rng(0))

    @cache  # noqa: B019
    def compute_true_scores(self, error_scale: float) -> dict[ScoreKey, float]:
        """Return each task's score and their mean, for the model with `error_scale`."""
        (predictions,) = compute_predictions([self._large_trial.build_run(error_scale)])
        scores = {}
        for kind in SCORE_KINDS:
            task_scores = {
                ScoreKey(kind, task_name): fmean(
                    metrics.compute_score(split.targets, split.get_predicted(kind))
                    for split in splits
                )
                for task_name, splits in predictions.tasks.items()
            }
            scores.update(task_scores)
            scores[ScoreKey(kind, None)] = fmean(task_scores.values())
        return scores

    def compute_true_difference(self, error_scale: float, key: ScoreKey) -> float:
        """Return the score of the model with `error_scale` minus the reference's, in points."""
        return self.compute_true_scores(error_scale)[key] - self.compute_true_scores(0)[key]

    @cache  # noqa: B019
    def find_error_scale(self, loss: float) -> float:
        """Return the error scale at which the larger overall loss, raw or calibrated, is `loss`."""

        def compute_excess_loss(squared_scale: float) -> float:
            """Return the larger overall loss at the scale sqrt(`squared_scale`), minus `loss`."""
            differences = (
                self.compute_true_difference(squared_scale**0.5, ScoreKey(kind, None))
                for kind in SCORE_KINDS
            )
            return -min(differences) - loss

        return float(brentq(compute_excess_loss, 0, _MAX_SQUARED_ERROR_SCALE, rtol=0.002) ** 0.5)


def build_simulated_eval_set(
    shapes: Sequence[SplitShape], limit: int | None, *, has_prompt_variants: bool = True
) -> EvalSet:
    """Return an unlabelled eval set for --limit `limit`, or with early stopping if it is None."""
    task_count = len({shape.task_name for shape in shapes})
    block_count = _BLOCKS_FOR_ANY_LIMIT if limit else get_stage_block_counts(task_count)[-1]
    samples = tuple(
        build_unlabelled_sample(shape, block_count, has_prompt_variants=has_prompt_variants)
        for shape in shapes
    )
    return EvalSet(samples).apply_limit(limit) if limit else EvalSet(samples, early_stopping=True)


def count_tokens(eval_set: EvalSet) -> int:
    """Return the tokens needed to score `eval_set`: each variant's prefix, and every example."""
    token_count = 0
    for sample in eval_set.task_samples:
        shape = GLUE_SHAPES_BY_NAME[sample.split.name]
        token_count += len(sample.prompts) * shape.prefix_tokens
        token_count += len(sample) * shape.example_tokens
    return token_count


class _TrialResult(NamedTuple):
    """One candidate's comparison in one trial."""

    is_covered: dict[ScoreKey, bool]  # whether each interval contains the true difference
    is_within_margin: bool
    token_count: int  # up to the stage at which it stopped


@dataclass(frozen=True)
class Outcome:
    """The results of all trials for one true loss."""

    coverage: float  # of the overall difference; the lower of raw and calibrated
    min_task_coverage: float
    proven: float  # the fraction of trials with the verdict within_margin
    tokens: list[int]  # the token count of each trial


def simulate_comparisons(
    population: Population, eval_set: EvalSet, losses: Iterable[float], trials: int, seed: int = 0
) -> list[Outcome]:
    """Simulate `trials` comparisons on `eval_set`, and return an outcome per true loss."""
    error_scales = [population.find_error_scale(loss) for loss in losses]
    rng = np.random.default_rng(seed)
    results_by_candidate: list[list[_TrialResult]] = [[] for _ in error_scales]
    for _ in range(trials):
        trial = Trial(eval_set, rng)
        runs = [trial.build_run(error_scale) for error_scale in (0, *error_scales)]
        reference, *candidates = compute_predictions(runs)
        for index, candidate in enumerate(candidates):
            comparison = compare_at_stopping_stage(reference, candidate, MARGIN)
            result = _evaluate_comparison(comparison, population, error_scales[index])
            results_by_candidate[index].append(result)
    return [_summarize_trials(results) for results in results_by_candidate]


def _evaluate_comparison(
    comparison: PairedComparison, population: Population, error_scale: float
) -> _TrialResult:
    """Return the coverage of each interval of `comparison`, its verdict and its token count."""
    is_covered = {}
    for key in population.compute_true_scores(error_scale):
        lower, upper = comparison.deltas[key.kind].get_estimate(key.task_name).interval
        is_covered[key] = lower <= population.compute_true_difference(error_scale, key) <= upper
    return _TrialResult(
        is_covered=is_covered,
        is_within_margin=comparison.verdict == "within_margin",
        token_count=count_tokens(comparison.candidate.run.eval_set),
    )


def _summarize_trials(results: list[_TrialResult]) -> Outcome:
    """Return the coverage rates, the verdict rate and the token counts of one candidate."""
    coverages = {
        key: fmean(result.is_covered[key] for result in results) for key in results[0].is_covered
    }
    return Outcome(
        coverage=min(rate for key, rate in coverages.items() if key.task_name is None),
        min_task_coverage=min(rate for key, rate in coverages.items() if key.task_name is not None),
        proven=fmean(result.is_within_margin for result in results),
        tokens=[result.token_count for result in results],
    )


def compute_mean_sweep_tokens(outcomes: list[Outcome]) -> float:
    """Return the mean tokens per model in a sweep of the candidates in `outcomes` and a reference.

    The reference is scored as far as the candidate that stops last.
    """
    token_counts = np.array([outcome.tokens for outcome in outcomes])  # candidates by trials
    sweep_tokens = token_counts.sum(axis=0) + token_counts.max(axis=0)
    return float(sweep_tokens.mean() / (len(outcomes) + 1))


def report_scenario(
    title: str, population: Population, limit: int | None, trial_count: int, seed: int
) -> float:
    """Simulate one population and --limit, print its table rows, and return the lowest coverage."""
    losses = [*_SWEEP_LOSSES.values(), _LOSS_JUST_ABOVE_MARGIN]
    eval_set = build_simulated_eval_set(population.shapes, limit)
    outcomes = simulate_comparisons(population, eval_set, losses, trial_count, seed)
    baseline_tokens = count_tokens(
        build_simulated_eval_set(population.shapes, _BASELINE_LIMIT, has_prompt_variants=False)
    )
    row_prefix = f"| {title} | {f'--limit {limit}' if limit else 'stopping'} |"
    for loss, outcome in zip(losses, outcomes, strict=True):
        click.echo(
            f"{row_prefix} {loss} | {outcome.coverage:.1%} | {outcome.min_task_coverage:.1%} | "
            f"{outcome.proven:.1%} | {baseline_tokens / fmean(outcome.tokens):.1f}x |"
        )
    sweep_saving = baseline_tokens / compute_mean_sweep_tokens(outcomes[: len(_SWEEP_LOSSES)])
    click.echo(f"{row_prefix} the sweep and its reference | | | | {sweep_saving:.1f}x |")
    return min(outcome.coverage for outcome in outcomes)


@click.command(help=__doc__)
@click.option("--trials", "trial_count", default=600, show_default=True)
@click.option("--seed", default=0, show_default=True)
def main(trial_count: int, seed: int) -> None:
    populations = {
        "GLUE": Population(GLUE_SHAPES, blocks=300),
        "SST-2": Population((GLUE_SHAPES_BY_NAME["sst2"],), blocks=2000),
    }
    click.echo("| tasks | sample | loss | coverage | lowest on a task | proven | fewer tokens |")
    min_coverage = min(
        report_scenario(title, population, limit, trial_count, seed)
        for title, population in populations.items()
        for limit in (None, _FIXED_LIMIT)
    )
    sys.exit(0 if min_coverage >= _MIN_COVERAGE else 1)


if __name__ == "__main__":
    main()
