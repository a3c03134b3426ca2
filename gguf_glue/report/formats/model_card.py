"""Render a report as the `model-index` block of a Hugging Face model card."""

from collections.abc import Iterator
from typing import Any

import yaml

from gguf_glue.analysis.summary import RunScores, SplitScores, Summary, TaskScores

# The hub's metric ids, where they differ from the names in task files.
_HUB_METRIC_IDS = {
    "matthews": "matthews_correlation",
    "pearson": "pearsonr",
    "spearman": "spearmanr",
}
_YAML_LINE_WIDTH = 200


def render_model_index(summary: Summary) -> str:
    """Return the YAML front matter that lists each model's task scores, perplexity and KL."""
    models = [
        {
            "name": run.model.name,
            "results": [*_iter_task_results(run), *_iter_text_results(run, summary)],
        }
        for run in summary.runs
    ]
    block = yaml.safe_dump(
        {"model-index": models}, sort_keys=False, allow_unicode=True, width=_YAML_LINE_WIDTH
    )
    return f"# Paste this into the front matter of a model card.\n{block}"


def _iter_task_results(run: RunScores) -> Iterator[dict[str, Any]]:
    """Yield a `results` entry for each task split of `run`."""
    for task in run.tasks.values():
        for split in task.splits:
            yield {
                "task": {"type": "text-generation" if task.replies else "text-classification"},
                "dataset": _build_dataset_entry(run, task, split),
                "metrics": [
                    _build_metric_entry(run, _HUB_METRIC_IDS.get(name, name), name, round(value, 2))
                    for name, value in split.metrics.items()
                ],
            }


def _iter_text_results(run: RunScores, summary: Summary) -> Iterator[dict[str, Any]]:
    """Yield a `results` entry for each text of `run`, with its perplexity and any KL."""
    kl_title = f"KL from {summary.runs[0].model.name}"
    divergences = next((c.text for c in summary.comparisons if c.candidate == run.model.name), {})
    for text_name, text in run.text.items():
        perplexity = _round_to_four_digits(text.perplexity)
        metrics = [_build_metric_entry(run, "perplexity", "perplexity", perplexity)]
        if text_name in divergences:
            kl = _round_to_four_digits(divergences[text_name].kl)
            metrics.append(_build_metric_entry(run, "kl_divergence", kl_title, kl))
        unit = f"in chunks of {text.chunk_tokens}" if text.chunk_tokens else "of replies"
        yield {
            "task": {"type": "text-generation"},
            "dataset": {
                "type": text.source.repo or "custom",
                "name": f"{text_name} ({text.tokens} tokens {unit})",
            },
            "metrics": metrics,
        }


def _round_to_four_digits(value: float) -> float:
    """Return `value` rounded to four significant digits."""
    return float(f"{value:.4g}")


def _build_metric_entry(run: RunScores, metric_id: str, title: str, value: float) -> dict[str, Any]:
    """Return a `metrics` entry with the type `metric_id`, `value`, and the name "TITLE, MODEL".

    The name includes the model of `run` because the hub's parser merges all of a card's models.
    """
    return {"type": metric_id, "name": f"{title}, {run.model.name}", "value": value}


def _build_dataset_entry(run: RunScores, task: TaskScores, split: SplitScores) -> dict[str, Any]:
    """Return the `dataset` entry of `split`, omitting keys with empty values.

    The hub shows only `name`, so that also states the sample size, the prompt and any caveats.
    """
    details = [
        split.source.split,
        f"{split.examples} of {split.total_examples} examples",
        f"prompt {run.prompt.name}",
        f"{split.shots}-shot",
        *_iter_qualifiers(run, task),
    ]
    entry = {
        "type": split.source.repo or "custom",
        "name": f"{split.name} ({', '.join(details)})",
        "config": split.source.config,
        "split": split.source.split,
        "args": {
            "prompt": run.prompt.name,
            "shots": split.shots,
            "examples": split.examples,
            "seed": run.prompt.seed,
        },
    }
    return {key: value for key, value in entry.items() if value}


def _iter_qualifiers(run: RunScores, task: TaskScores) -> Iterator[str]:
    """Yield a phrase for each non-default setting or caveat that affects the score on `task`."""
    if task.wordings > 1:
        yield f"{task.wordings} wordings"
    if run.prompt.depth:
        yield f"depth {run.prompt.depth}"
    if task.generated:
        yield "generated"
    if run.prompt.reasoning_tokens:
        yield f"{run.prompt.reasoning_tokens} reasoning tokens"
    if task.model_labelled:
        yield "model-labelled"
    if task.truncated:
        yield f"{task.truncated} truncated"
    if task.improbable_answers:
        yield "answers improbable: not to be trusted"
