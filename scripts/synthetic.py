"""Generate synthetic runs with GLUE's sizes, label frequencies and groups, on the real schedule.

The effect sizes were measured with SmolLM2-360M on SST-2, as the logit difference between two
labels in nats. Its standard deviation across examples is 1.5. Q4_K_M adds noise with a standard
deviation of 0.3, and a shift of 0.22 whose standard deviation across prompt variants is 0.2. That
perturbation has an `error_scale` of 1.
"""

from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from gguf_glue import records
from gguf_glue.records import BlockResult, EvalSet, Run, TaskSample, TaskSplit
from gguf_glue.stats.targets import FloatArray, IntArray
from gguf_glue.tasks import sampling
from gguf_glue.tasks.registry import load_task


@dataclass(frozen=True)
class SplitShape:
    """A split's statistics. Token counts are SmolLM2's, averaged over the default variants."""

    name: str
    row_count: int
    label_frequencies: tuple[float, ...]
    prefix_tokens: int  # per prompt variant
    example_tokens: int
    group_size: int = 1  # the number of consecutive rows that are related

    @property
    def task_name(self) -> str:
        return self.name.partition("_")[0]


# The validation splits. Nearly every MNLI premise comes with three hypotheses.
GLUE_SHAPES = (
    SplitShape("cola", 1043, (0.31, 0.69), 489, 19),
    SplitShape("sst2", 872, (0.49, 0.51), 277, 33),
    SplitShape("mrpc", 408, (0.32, 0.68), 464, 67),
    SplitShape("stsb", 1500, (1 / 6,) * 6, 355, 41),
    SplitShape("qqp", 40430, (0.63, 0.37), 379, 40),
    SplitShape("mnli_matched", 9815, (0.35, 0.32, 0.33), 565, 29, group_size=3),
    SplitShape("mnli_mismatched", 9832, (0.35, 0.32, 0.33), 565, 29, group_size=3),
    SplitShape("qnli", 5463, (0.49, 0.51), 504, 64),
    SplitShape("rte", 277, (0.53, 0.47), 381, 80),
    SplitShape("wnli", 71, (0.56, 0.44), 364, 44),
)
GLUE_SHAPES_BY_NAME = {shape.name: shape for shape in GLUE_SHAPES}

# The reference's logits. Its bias towards label 0 makes its raw score vary with the prompt variant.
_GOLD_LOGIT_BONUS = 1.2
_WITHIN_CLASS_STD = 0.9
_BIAS_MEAN = 0.3
_BIAS_STD = 0.7  # across prompt variants
_REFERENCE_ROW_CORRELATION = 0.7  # of a row's noise between two prompt variants
# The same for a regression task, whose logits are a parabola around a noisy estimate of gold.
_MAX_GOLD_VALUE = 5
_ESTIMATE_NOISE_SCALE = 1.5
_PARABOLA_CURVATURE = -0.25
# What quantization adds at an error_scale of 1.
_ERROR_NOISE_STD = 0.3
_ERROR_SHIFT_MEAN = 0.22
_ERROR_SHIFT_STD = 0.2  # across prompt variants
_ERROR_ROW_CORRELATION = 0.4

# Placeholders for the fields of a run that the statistics do not read.
_PROMPT = records.PromptSpec(
    instruction="", fewshot_examples=(), answers=(), uses_chat_template=False, answer_prefix=""
)
_MODEL = records.ModelMetadata(
    name="",
    file="",
    sha256="",
    bytes=0,
    parameters=1,
    bits_per_weight=16,
    architecture="llama",
    kind="decoder",
    layers=1,
    tensor_types={},
    chat_template="",
    tokenizer="",
    base_model="",
)
_SETTINGS = records.Settings(
    backend="",
    devices=(),
    gpu_layers=0,
    layers_per_device=(),
    threads=1,
    batch_tokens=1,
    kv_type="",
)
_FOOTPRINT = records.Footprint(
    context=0, memory_bytes=1, latency_seconds=1, generated_tokens_per_second=1
)


@cache
def build_unlabelled_sample(
    shape: SplitShape, block_count: int, *, has_prompt_variants: bool
) -> TaskSample:
    """Return the first `block_count` blocks of the real schedule for `shape`, with empty `gold`."""
    task = load_task(shape.task_name)
    groups = sampling.group_rows(row // shape.group_size for row in range(shape.row_count))
    # A block is a list with the row indices of each prompt variant that it covers.
    if has_prompt_variants:
        schedule = sampling.schedule_multi_variant_blocks(groups, shape.name, len(task.data))
    else:
        schedule = ([rows] for rows in sampling.schedule_single_variant_blocks(groups, shape.name))
    blocks = list(islice(schedule, block_count))

    row_indices: list[int] = []
    variant_indices: list[int] = []
    for variant_index, rows in enumerate(rows for block in blocks for rows in block):
        row_indices += rows
        variant_indices += [variant_index if has_prompt_variants else 0] * len(rows)
    ids_by_group: dict[int, int] = {}  # numbered in order of appearance
    group_ids = [
        ids_by_group.setdefault(row // shape.group_size, len(ids_by_group)) for row in row_indices
    ]

    split = TaskSplit(
        task_name=shape.task_name,
        name=shape.name,
        origin=records.DataOrigin(repo=None, config=None, split="synthetic"),
        is_model_labelled=False,
        row_count=shape.row_count,
        seed=0,
        template_name="default",
        template_version=1,
        prompt=_PROMPT,
        labels=tuple(task.labels),
        label_values=tuple(task.values) if task.values else None,
        metrics=tuple(task.metrics),
        has_prompt_variants=has_prompt_variants,
    )
    return TaskSample(
        split=split,
        limit=None,
        block_sizes=tuple(sum(map(len, block)) for block in blocks),
        prompts=(_PROMPT,) * (variant_indices[-1] + 1),
        variant_indices=tuple(variant_indices),
        row_indices=tuple(row_indices),
        group_ids=tuple(group_ids),
        gold=(),
        inputs=tuple(map(str, row_indices)),
    )


class _SplitDraw(NamedTuple):
    """The random values of one split, with a row per example."""

    gold: FloatArray
    reference_logits: FloatArray
    quantization_error: FloatArray  # what an error_scale of 1 adds to the logits


class Trial:
    """One random draw of the gold labels, the reference's logits and the quantization error."""

    def __init__(self, unlabelled_eval_set: EvalSet, rng: Generator) -> None:
        self._draws_by_split: dict[str, _SplitDraw] = {}
        samples = []
        for sample in unlabelled_eval_set.task_samples:
            draw = _draw_split(sample, rng)
            self._draws_by_split[sample.split.name] = draw
            samples.append(replace(sample, gold=tuple(draw.gold.tolist())))
        self._eval_set = replace(unlabelled_eval_set, task_samples=tuple(samples))

    def build_run(self, error_scale: float) -> Run:
        """Return the run with `error_scale` times the quantization error; 0 is the reference."""
        blocks = {}
        for sample in self._eval_set.task_samples:
            draw = self._draws_by_split[sample.split.name]
            logits = draw.reference_logits + error_scale * draw.quantization_error
            for span in sample.spans:
                outputs = {"logprobs": logits[span.start : span.stop]}
                blocks[span] = BlockResult(outputs, token_count=1, seconds=1)
        model = replace(_MODEL, name=str(error_scale), sha256=str(error_scale))
        return Run(Path(), model, _SETTINGS, _FOOTPRINT, self._eval_set, blocks)


def _draw_split(sample: TaskSample, rng: Generator) -> _SplitDraw:
    """Draw the gold labels, the reference's logits and the quantization error for `sample`."""
    label_frequencies = GLUE_SHAPES_BY_NAME[sample.split.name].label_frequencies
    labels = np.arange(len(label_frequencies))
    # Each of these has one entry per example, and is numbered densely from 0.
    row_ids = np.unique(sample.row_indices, return_inverse=True)[1]
    group_ids = np.array(sample.group_ids)
    variant_ids = np.array(sample.variant_indices)
    example_ids = np.arange(len(row_ids))
    row_count = row_ids.max() + 1

    def draw_noise(cluster_ids: IntArray) -> FloatArray:
        """Return noise per example and label, which is equal for equal `cluster_ids`.

        The difference between two labels is standard normal.
        """
        return rng.normal(0, 0.5**0.5, (cluster_ids.max() + 1, len(labels)))[cluster_ids]

    def draw_correlated_noise(row_correlation: float) -> FloatArray:
        """Return noise whose correlation between two examples of one row is `row_correlation`.

        Half of that shared variance is also shared with the rest of the row's group.
        """
        row_noise = (draw_noise(group_ids) + draw_noise(row_ids)) * 0.5**0.5
        example_noise = draw_noise(example_ids)
        return np.asarray(
            row_correlation**0.5 * row_noise + (1 - row_correlation) ** 0.5 * example_noise
        )

    gold: FloatArray
    if sample.split.label_values:
        gold = rng.uniform(0, _MAX_GOLD_VALUE, row_count).round(1)[row_ids]
        noise = _ESTIMATE_NOISE_SCALE * draw_correlated_noise(_REFERENCE_ROW_CORRELATION)[:, 0]
        estimates = gold + noise + _BIAS_STD * draw_noise(variant_ids)[:, 0]
        logits = _PARABOLA_CURVATURE * (labels - estimates[:, None]) ** 2
    else:
        gold = rng.choice(labels, row_count, p=label_frequencies)[row_ids].astype(np.float64)
        bias = _BIAS_MEAN * (labels == 0) + _BIAS_STD * draw_noise(variant_ids)
        noise = _WITHIN_CLASS_STD * draw_correlated_noise(_REFERENCE_ROW_CORRELATION)
        logits = _GOLD_LOGIT_BONUS * (labels == gold[:, None]) + noise + bias
    error_shift = _ERROR_SHIFT_MEAN * (labels == 0) + _ERROR_SHIFT_STD * draw_noise(variant_ids)
    error_noise = _ERROR_NOISE_STD * draw_correlated_noise(_ERROR_ROW_CORRELATION)
    return _SplitDraw(gold, reference_logits=logits, quantization_error=error_noise + error_shift)
