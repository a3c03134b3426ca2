"""The public result types. Their attributes are the Python API's, and the keys of the JSON output.

Scores and differences are in points, on a scale of 0 to 100.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from gguf_glue import defaults
from gguf_glue.analysis.verdict import UndecidedReason
from gguf_glue.records import DataOrigin, Footprint, ModelMetadata, Settings
from gguf_glue.stats.estimates import Interval as Interval
from gguf_glue.stats.noninferiority import Verdict

if TYPE_CHECKING:
    from pandas import DataFrame

GainKind = Literal["recipe", "imatrix"]

RAW_SCORE = "score"
CALIBRATED_SCORE = "calibrated_score"
# Maps each score kind to the prefix of its attributes, as in `delta` and `calibrated_delta`.
SCORE_KINDS = {RAW_SCORE: "", CALIBRATED_SCORE: "calibrated_"}

SCORE_COLUMNS = "examples", "total_examples", "sampled", "score", "calibrated_score"
DIFFERENCE_COLUMNS = (
    "delta", "delta_low", "delta_high",
    "calibrated_delta", "calibrated_low", "calibrated_high",
    "flip_rate",
)  # fmt: skip
_NOTEBOOK_COLUMNS = (
    "model", "task", "text", "examples", "score", "calibrated_score",
    "delta", "delta_low", "delta_high", "perplexity", "kl", "verdict",
)  # fmt: skip


class _ScoreKindFields:
    """A mixin for records that have a raw and a calibrated version of some attributes."""

    def get_field(self, kind: str, name: str) -> Any:
        """Return the attribute `name` for the score `kind`, such as `calibrated_delta`."""
        return getattr(self, SCORE_KINDS[kind] + name)


@dataclass(frozen=True)
class Scores(_ScoreKindFields):
    """One model's scores on one task, or their mean over all tasks."""

    examples: int  # the number scored, counting a row once per prompt variant
    total_examples: int  # the number of rows in the splits
    sampled: bool  # whether some split has rows that were not scored
    score: float
    interval: Interval  # of this score alone; a paired difference has a much narrower one
    calibrated_score: float
    calibrated_interval: Interval
    guess: float  # the chance baseline of `score`
    calibrated_guess: float  # the chance baseline of `calibrated_score`
    tokens: int  # decoded by llama.cpp
    seconds: float


@dataclass(frozen=True)
class CategoryScores(_ScoreKindFields):
    """One model's scores on one diagnostic category."""

    examples: int
    score: float
    calibrated_score: float


@dataclass(frozen=True)
class SplitScores:
    """One model's official metrics on one split, and how that split was sampled."""

    name: str
    source: DataOrigin
    examples: int
    total_examples: int
    limit: int | None
    shots: int
    template_version: int
    metrics: dict[str, float]


@dataclass(frozen=True)
class Replies:
    """Statistics of one model's free-form replies to one task."""

    check: str  # the value of --answers
    max_tokens: int
    mean_tokens: float
    cut_off: int  # the number of replies that reached `max_tokens`, which count as wrong
    parsed: float  # the fraction of replies from which an answer was extracted
    fields: dict[str, float]  # the accuracy for each JSON key


@dataclass(frozen=True)
class TaskScores(Scores):
    """One model's scores on one task, with diagnostics and provenance."""

    metrics: dict[str, float]
    splits: list[SplitScores]
    wordings: int  # the number of prompt variants
    covers_wordings: bool  # whether there are enough for the intervals to include their variance
    answer_probability: float | None  # the total for the allowed answers, if they are fixed
    improbable_answers: bool  # whether `answer_probability` is too low to trust the score
    one_answer: str | None  # the label that is predicted for nearly every example, if any
    generated: bool  # whether the answers were generated as text
    replies: Replies | None
    reasoning_cut_short: int  # the number of examples that reached --reasoning-tokens
    truncated: int  # the number of inputs that exceeded a classifier's context length
    model_labelled: bool
    official_examples: int | None  # the number of rows in a benchmark's official splits
    attacks: str | None  # for an adversarial task, the clean task that it perturbs
    file: str | None  # the name of a user's task or data file
    title: str
    reading: dict[str, str]  # the values of --label, --columns and --answers, if set
    categories: dict[str, CategoryScores]


@dataclass(frozen=True)
class Prompt:
    """The prompt options of a run."""

    name: str
    chat: bool  # whether a chat template was applied
    wordings: int | str  # the value of --wordings
    shots: int
    depth: int
    seed: int
    method: str
    reasoning_tokens: int
    max_tokens: int | None
    system: str | None  # a digest, because the system prompt is private


@dataclass(frozen=True)
class TextScores:
    """One model's perplexity on one text, and how that text was sampled."""

    tokens: int  # the number scored
    perplexity: float
    passages: int  # the number of chunks or conversations scored
    total_passages: int
    chunk_tokens: int | None  # None for conversations
    limit: int | None  # the value of --text-tokens; None for all
    source: DataOrigin
    file: str | None  # the name of a user's file


@dataclass(frozen=True)
class RunScores(Scores):
    """One run. The inherited scores are means over its tasks, and NaN if it has none."""

    stopping: bool  # whether early stopping was enabled
    model: ModelMetadata
    model_path: str | None  # None for a saved run, or a file that was not kept
    results_file: str
    written_by: str  # the version of gguf-glue
    settings: Settings
    footprint: Footprint
    needs_bytes: int | None  # the GPU memory for inference at `Summary.context` tokens
    prompt: Prompt
    suites: dict[str, float]  # the score of each suite whose tasks all ran
    tasks: dict[str, TaskScores]
    text: dict[str, TextScores]


@dataclass(frozen=True)
class Change(_ScoreKindFields):
    """Paired score differences, candidate minus reference, with 95% confidence intervals."""

    delta: float
    interval: Interval
    calibrated_delta: float
    calibrated_interval: Interval


@dataclass(frozen=True)
class AttackCost(Change):
    """The extra change under attack: the inherited `delta` is `attacked_delta - clean_delta`."""

    clean_delta: float
    attacked_delta: float


@dataclass(frozen=True)
class Difference(Change):
    """Paired score differences, and the flips: examples on which the two answers differ."""

    flip_rate: float
    calibrated_flip_rate: float
    losses: int  # the number of flips that increase the error
    gains: int  # the number of flips that decrease it


@dataclass(frozen=True)
class TaskDifference(Difference):
    """One candidate's differences from the reference on one task."""

    categories: dict[str, Change]


@dataclass(frozen=True)
class Divergence:
    """A candidate's KL from the reference on one text: in nats, over the entire vocabulary."""

    tokens: int
    kl: float  # the mean over tokens
    kl_interval: Interval | None  # None for a single chunk or conversation
    kl_p99: float
    top_agreement: float  # the fraction of positions with the same most probable token
    perplexity: float
    reference_perplexity: float
    verdict: Verdict | None  # None without --max-kl


@dataclass(frozen=True)
class Comparison(Difference):
    """One candidate. The inherited differences are over all tasks, and NaN if there are none."""

    candidate: str
    examples: int  # the number that both it and the reference were scored on
    unshared_examples: int  # the number that only one of them was scored on, which are ignored
    stopped_early: bool
    ran_out: bool  # whether the saved results ended before the stopping rule was met
    verdict: Verdict  # on the tasks or, if there are none, on the texts
    judged: list[str]  # the score kinds on which the reference is significantly above chance
    decided_by: str  # the least favourable score kind, of those that the verdict uses
    worse_in: list[str]  # the score kinds whose verdict is "worse"
    damaged_tasks: list[str]  # those with an interval entirely below -margin
    largest_loss: float | None  # the largest inside the intervals that the verdict uses
    doubt: UndecidedReason | None  # set if the verdict on the tasks is "undecided"
    also_differs_in: list[str]  # confounders, such as "tokenizer"
    tasks: dict[str, TaskDifference]
    under_attack: dict[str, AttackCost]
    text: dict[str, Divergence]
    text_verdict: Verdict | None  # the least favourable over the texts; None without --max-kl

    @property
    def verdicts(self) -> list[Verdict]:
        """`verdict`, followed by `text_verdict` if there is one."""
        return [self.verdict, self.text_verdict] if self.text_verdict else [self.verdict]


@dataclass(frozen=True)
class Neighbours:
    """Two candidates that are adjacent when sorted by memory."""

    larger: str
    smaller: str
    scores_differ: bool  # whether either score differs significantly
    further_from_reference: str | None  # the one with significantly higher KL, if any


@dataclass(frozen=True)
class Gain:
    """A recipe's KL relative to stock types at its size, or an imatrix's relative to none."""

    kind: GainKind
    candidate: str
    against: list[str]  # the names of the baseline files
    kl_ratio: float | None  # below 1 is an improvement
    kl_ratio_interval: Interval | None
    change: Change | None = None  # for an importance matrix, the score differences on the tasks


@dataclass(frozen=True)
class Summary:
    """The result of `run`, `compare` or `sweep`."""

    runs: list[RunScores]  # in a comparison, the reference is first
    comparisons: list[Comparison] = field(default_factory=list)  # one for each later run
    neighbours: list[Neighbours] = field(default_factory=list)
    frontier: list[str] = field(default_factory=list)  # Pareto-optimal in memory and KL
    gains: list[Gain] = field(default_factory=list)
    margin: float | None = None
    max_kl: float | None = None
    fit_bytes: int | None = None
    context: int = defaults.CONTEXT_TOKENS
    best_fit: str | None = None  # under --fit, a candidate or the reference
    none_fits: str | None = None  # under --fit, a message with the shortfall and any remedies
    too_large: dict[str, int] = field(default_factory=dict)  # bytes needed, by unscored file
    recommended: str | None = None  # the smallest candidate that is proven within the limits
    best_guess: str | None = None  # the smallest by point estimates, or else the reference
    next_command: str | None = None  # a command that could prove the best guess
    warnings: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)  # errors of the models missing from `runs`
    report_file: str | None = None

    def to_pandas(self) -> "DataFrame":
        """Return a data frame with a row per model and task, and a row per model and text.

        A candidate's task rows all have its overall verdict, as tasks have none of their own.
        """
        from pandas import DataFrame

        comparisons = [None, *self.comparisons] if self.comparisons else [None] * len(self.runs)
        rows: list[dict[str, object]] = []
        for run, comparison in zip(self.runs, comparisons, strict=True):
            rows += _iter_table_rows(run, comparison)
        return DataFrame(rows)

    def _repr_html_(self) -> str:
        """Return the main columns of `to_pandas` as an HTML table, which a notebook displays."""
        table = self.to_pandas().filter(_NOTEBOOK_COLUMNS)
        return str(table.to_html(index=False, na_rep="", float_format="{:.3g}".format))


def build_table_cells(scores: Scores, difference: Difference | None) -> dict[str, object]:
    """Return the values of SCORE_COLUMNS and, given a `difference`, of DIFFERENCE_COLUMNS."""
    cells = {name: getattr(scores, name) for name in SCORE_COLUMNS}
    if difference:
        cells["delta"] = difference.delta
        cells["delta_low"], cells["delta_high"] = difference.interval
        cells["calibrated_delta"] = difference.calibrated_delta
        cells["calibrated_low"], cells["calibrated_high"] = difference.calibrated_interval
        cells["flip_rate"] = difference.flip_rate
    return cells


def _iter_table_rows(run: RunScores, comparison: Comparison | None) -> Iterator[dict[str, object]]:
    """Yield the `to_pandas` rows of `run`: one per task, then one per text."""
    row: dict[str, object]
    for task_name, scores in run.tasks.items():
        difference = comparison.tasks[task_name] if comparison else None
        row = {"model": run.model.name, "task": task_name, **build_table_cells(scores, difference)}
        if comparison:
            row["verdict"] = comparison.verdict
        yield row
    for text_name, text_scores in run.text.items():
        row = {"model": run.model.name, "text": text_name, "perplexity": text_scores.perplexity}
        if comparison and text_name in comparison.text:
            row["kl"] = comparison.text[text_name].kl
            row["verdict"] = comparison.text[text_name].verdict
        yield row
