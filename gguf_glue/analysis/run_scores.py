"""The summary of a single run, without any comparison."""

from collections.abc import Sequence
from typing import Any

from gguf_glue import defaults
from gguf_glue.analysis import diagnostics
from gguf_glue.analysis.breakdowns import score_categories
from gguf_glue.analysis.divergence import summarize_texts
from gguf_glue.analysis.grading import summarize_replies
from gguf_glue.analysis.predictions import Predictions, RunPredictions
from gguf_glue.analysis.summary import (
    CALIBRATED_SCORE,
    RAW_SCORE,
    Prompt,
    RunScores,
    Scores,
    SplitScores,
    TaskScores,
)
from gguf_glue.common.digests import compute_digest
from gguf_glue.records import Run, Sample, TaskSample
from gguf_glue.records.suites import find_complete_suites
from gguf_glue.stats import metrics

_SYSTEM_PROMPT_DIGEST_LENGTH = 16


def score_run(predictions: RunPredictions, context: int) -> RunScores:
    """Return a run's scores on its tasks and texts, and its memory needs at `context` tokens."""
    run = predictions.run
    raw_scores = predictions.scores[RAW_SCORE].tasks
    suite_scores = {
        name: metrics.compute_official_average(raw_scores[task].value for task in suite.tasks)
        for name, suite in find_complete_suites(predictions.tasks).items()
    }
    return RunScores(
        **vars(_summarize_scores(predictions, task=None)),
        stopping=run.eval_set.early_stopping,
        model=run.model,
        model_path=str(run.model_path) if run.model_path else None,
        results_file=str(run.path),
        written_by=run.written_by,
        settings=run.settings,
        footprint=run.footprint,
        needs_bytes=run.footprint.needs.estimate_bytes(context) if run.footprint.needs else None,
        prompt=_describe_task_prompt(run) if predictions.tasks else _describe_text_prompt(run),
        suites=suite_scores,
        tasks={task: _summarize_task(predictions, task) for task in predictions.tasks},
        text=summarize_texts(run),
    )


def _summarize_scores(predictions: RunPredictions, task: str | None) -> Scores:
    """Return the scores, baselines and cost on `task`, or over all tasks if it is None.

    The cost is in tokens and seconds. For a run without tasks, it is that of the texts.
    """
    run = predictions.run
    samples = run.eval_set.get_task_samples(task)
    # A run without tasks reports the tokens and seconds of its texts.
    timed_samples: Sequence[Sample] = samples or run.eval_set.text_samples
    results = [run.results[sample.split_name] for sample in timed_samples]
    raw = predictions.scores[RAW_SCORE].get_estimate(task)
    calibrated = predictions.scores[CALIBRATED_SCORE].get_estimate(task)
    return Scores(
        examples=sum(len(sample) for sample in samples),
        total_examples=sum(sample.split.row_count for sample in samples),
        sampled=any(sample.is_sampled for sample in samples),
        score=raw.value,
        interval=raw.interval,
        calibrated_score=calibrated.value,
        calibrated_interval=calibrated.interval,
        guess=predictions.chance_baselines[RAW_SCORE].get_estimate(task).value,
        calibrated_guess=predictions.chance_baselines[CALIBRATED_SCORE].get_estimate(task).value,
        tokens=sum(result.token_count for result in results),
        seconds=sum(result.seconds for result in results),
    )


def _summarize_task(predictions: RunPredictions, task: str) -> TaskScores:
    """Return the scores, metrics, diagnostics and provenance of `task`."""
    samples = predictions.run.eval_set.get_task_samples(task)
    splits = predictions.tasks[task]
    first_split = samples[0].split
    split_scores = [_summarize_split(s, p) for s, p in predictions.get_splits(task)]
    graded_splits = [split.graded_answers for split in splits if split.graded_answers]
    return TaskScores(
        **vars(_summarize_scores(predictions, task)),
        # MNLI's two splits give accuracy_matched and accuracy_mismatched.
        metrics={
            metric_name + scores.name.removeprefix(task): value
            for scores in split_scores
            for metric_name, value in scores.metrics.items()
        },
        splits=split_scores,
        wordings=sum(len(sample.prompts) for sample in samples),
        covers_wordings=all(split.targets.is_clustered_by_variant for split in splits),
        answer_probability=diagnostics.compute_answer_probability(predictions, task),
        improbable_answers=diagnostics.has_improbable_answers(predictions, task),
        one_answer=diagnostics.find_dominant_label(predictions, task),
        generated="text" in splits[0].outputs,
        replies=summarize_replies(graded_splits) if graded_splits else None,
        reasoning_cut_short=sum(split.count_flagged_examples("cut_short") for split in splits),
        truncated=sum(split.count_flagged_examples("truncated") for split in splits),
        model_labelled=first_split.is_model_labelled,
        official_examples=sum(sample.split.official_row_count or 0 for sample in samples) or None,
        file=first_split.file_name,
        title=first_split.title,
        reading=first_split.column_options,
        attacks=first_split.clean_task,
        categories=score_categories(predictions, task),
    )


def _summarize_split(sample: TaskSample, predictions: Predictions) -> SplitScores:
    """Return one split's official metrics on the raw predictions, and how it was sampled."""
    split = sample.split
    return SplitScores(
        name=split.name,
        source=split.origin,
        examples=len(sample),
        total_examples=split.row_count,
        limit=sample.limit,
        shots=len(split.prompt.fewshot_examples),
        template_version=split.template_version,
        metrics=metrics.compute_metrics(predictions.targets, predictions.raw_predictions),
    )


def _describe_task_prompt(run: Run) -> Prompt:
    """Return the `prompt` of a run with tasks. The system prompt is replaced by its digest.

    `shots` is the maximum over the splits, and `wordings` is "all" if any split has prompt
    variants. Every other option is from the first split that has it.
    """
    splits = [sample.split for sample in run.eval_set.task_samples]
    options: dict[str, Any] = {}
    for split in reversed(splits):
        options.update(split.options)
    return Prompt(
        name=options["prompt"],
        chat=splits[0].prompt.uses_chat_template and run.model.has_chat_template,
        wordings="all" if any(split.has_prompt_variants for split in splits) else 1,
        shots=max(split.options["shots"] for split in splits),
        depth=options["depth"],
        seed=options["seed"],
        method=options.get("method", defaults.METHOD),
        reasoning_tokens=options["reasoning_tokens"],
        max_tokens=options.get("max_tokens"),
        system=_hash_system_prompt(options["system"]),
    )


def _describe_text_prompt(run: Run) -> Prompt:
    """Return the `prompt` of a run that has no tasks, from its first text."""
    corpus = run.eval_set.text_samples[0].corpus
    return Prompt(
        name="plain" if corpus.chunk_tokens else "chat",
        chat=not corpus.chunk_tokens and run.model.has_chat_template,
        wordings=1,
        shots=0,
        depth=0,
        seed=corpus.seed,
        method="text",
        reasoning_tokens=0,
        max_tokens=None,
        system=_hash_system_prompt(corpus.system_prompt),
    )


def _hash_system_prompt(system_prompt: str | None) -> str | None:
    """Return a short digest of `system_prompt`, whose text is private; None if there is none."""
    if not system_prompt:
        return None
    return compute_digest(system_prompt)[:_SYSTEM_PROMPT_DIGEST_LENGTH]
