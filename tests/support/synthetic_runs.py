"""Runs with chosen log-probabilities, for testing the analysis without a model."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from gguf_glue import defaults
from gguf_glue.analysis.report_data import analyze_comparison, analyze_runs
from gguf_glue.common.digests import compute_digest
from gguf_glue.records import (
    BlockResult,
    DataOrigin,
    DecisionCriteria,
    EvalSet,
    Footprint,
    ModelMetadata,
    PromptSpec,
    Run,
    Settings,
    TaskSample,
    TaskSplit,
)

GIBIBYTE = 1 << 30
BALANCED_GOLD = np.tile([0, 1], 1000)
CPU_SETTINGS = Settings(
    backend="",
    devices=(),
    gpu_layers=0,
    layers_per_device=(),
    threads=1,
    batch_tokens=512,
    kv_type="f16",
)
_PROMPT = PromptSpec("", (), ("no", "yes"), uses_chat_template=False, answer_prefix="")


def make_logprobs(gold, wrong=()):
    """Return two-class log-probabilities with 0.9 on `gold`, except at the indices in `wrong`."""
    predicted = np.array(gold)
    predicted[list(wrong)] ^= 1
    return np.log(np.where(np.eye(2, dtype=bool)[predicted], 0.9, 0.1))


def make_run(name, gold, logprobs, *, gibibytes=1, total_rows=None):
    """Return a run of two-class accuracy tasks. `gold` and `logprobs` map task names to arrays.

    `gibibytes` is the model's size and memory. With `total_rows`, each task is a --limit sample
    of that many rows.
    """
    eval_set = EvalSet(tuple(_make_sample(task, gold[task], total_rows) for task in gold))
    model = ModelMetadata(
        name=name,
        file=f"{name}.gguf",
        sha256=compute_digest(name),
        bytes=gibibytes * GIBIBYTE,
        parameters=1,
        bits_per_weight=16.0,
        architecture="llama",
        kind="decoder",
        layers=3,
        tensor_types={},
        chat_template="",
        tokenizer="",
        base_model="",
    )
    return Run(
        path=Path(f"{name}.sqlite"),
        model=model,
        settings=CPU_SETTINGS,
        footprint=Footprint(
            context=4096,
            memory_bytes=gibibytes * GIBIBYTE,
            latency_seconds=1.0,
            generated_tokens_per_second=1.0,
        ),
        eval_set=eval_set,
        blocks=_make_blocks(eval_set, logprobs),
    )


def make_balanced_run(name, logprobs, **options):
    """Return a run of one task, named "task", whose gold labels are a prefix of BALANCED_GOLD."""
    return make_run(name, {"task": BALANCED_GOLD[: len(logprobs)]}, {"task": logprobs}, **options)


def make_run_for_eval_set(name, eval_set, choose):
    """Return a run of `eval_set` that predicts the answer indices `choose(sample)` per split."""
    logprobs = {}
    for sample in eval_set.task_samples:
        answer_count = len(sample.split.labels) or max(len(m.choices) for m in sample.metadata)
        is_chosen = np.array(choose(sample), dtype=int)[:, None] == np.arange(answer_count)
        logprobs[sample.split_name] = np.where(is_chosen, -0.1, -9)
    blocks = _make_blocks(eval_set, logprobs)
    return replace(make_run(name, gold={}, logprobs={}), eval_set=eval_set, blocks=blocks)


def summarize(runs, margin=None):
    """Return the summary of `runs`: a comparison if `margin` is given."""
    if margin is None:
        return analyze_runs(runs, defaults.CONTEXT_TOKENS).summary
    return analyze_comparison(runs, DecisionCriteria(margin)).summary


def compare_logprobs(*logprobs_by_model, total_rows=None):
    """Return the summary, at a margin of 2, of balanced runs m0, m1... of 8, 7... GiB."""
    runs = [
        make_balanced_run(f"m{index}", logprobs, gibibytes=8 - index, total_rows=total_rows)
        for index, logprobs in enumerate(logprobs_by_model)
    ]
    return summarize(runs, margin=2)


def _make_sample(task, gold, total_rows):
    """Return a sample of one block and one prompt variant, in which each row is its own group."""
    example_count = len(gold)
    split = TaskSplit(
        task_name=task,
        name=task,
        origin=DataOrigin(None, None, "made up"),
        is_model_labelled=False,
        row_count=total_rows or example_count,
        seed=0,
        template_name="default",
        template_version=1,
        prompt=_PROMPT,
        labels=_PROMPT.answers,
        label_values=None,
        metrics=("accuracy",),
        official_row_count=total_rows or example_count,
    )
    return TaskSample(
        split=split,
        limit=example_count if total_rows else None,
        block_sizes=(example_count,),
        prompts=(_PROMPT,),
        variant_indices=(0,) * example_count,
        row_indices=tuple(range(example_count)),
        group_ids=tuple(range(example_count)),
        gold=tuple(map(float, gold)),
        inputs=("",) * example_count,
    )


def _make_blocks(eval_set, logprobs):
    """Return the block results of `eval_set`, cut from `logprobs`, which is by split name."""
    blocks = {}
    for span in eval_set.blocks:
        outputs = {"logprobs": np.float32(logprobs[span.split_name][span.start : span.stop])}
        blocks[span] = BlockResult(outputs, token_count=1, seconds=1.0)
    return blocks
