"""Restrict a saved run to what the options select, and check that saved runs are comparable."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from gguf_glue.common.formatting import truncate_text
from gguf_glue.errors import GlueError, UsageError
from gguf_glue.options import format_flag
from gguf_glue.records import Run, TaskSample, TextSample

_MAX_QUOTED_CHARACTERS = 40


class OptionConflictError(UsageError):
    """An option asks for other examples than a results file holds."""

    def __init__(self, run: Run, option: str, requested_value: object, stored: str) -> None:
        """Build the message that `option` with `requested_value` conflicts with the file of `run`.

        `stored` describes what the file holds instead, such as "--seed 0".
        """
        super().__init__(
            f"{_describe_option(option, requested_value)} conflicts with {run.path}, which was "
            f"scored with {stored}. Omit {format_flag(option)}, or pass the model file to score "
            "it again."
        )
        self.option = option


class EvalSetMismatchError(GlueError):
    """Two results files hold different examples, so they cannot be paired."""


def select_tasks(run: Run, task_names: Sequence[str]) -> Run:
    """Return `run` with only the tasks in `task_names`. Raise if it lacks one of them."""
    stored_names = run.eval_set.task_names
    if missing := [name for name in task_names if name not in stored_names]:
        remedy = f"Choose --tasks from {','.join(stored_names)}" if stored_names else "Omit --tasks"
        raise GlueError(f"{run.path} has no results for {', '.join(missing)}. {remedy}.")
    samples = tuple(s for s in run.eval_set.task_samples if s.split.task_name in task_names)
    early_stopping = run.eval_set.early_stopping and bool(samples)
    eval_set = replace(run.eval_set, task_samples=samples, early_stopping=early_stopping)
    return replace(run, eval_set=eval_set)


def select_texts(run: Run, text_names: Sequence[str]) -> Run:
    """Return `run` with only the texts in `text_names`. Raise if it lacks one of them."""
    samples = {sample.corpus.name: sample for sample in run.eval_set.text_samples}
    if missing := [name for name in text_names if name not in samples]:
        remedy = f"choose --text from {','.join(samples)}" if samples else "omit --text"
        raise GlueError(
            f"{run.path} has no results for the text {', '.join(missing)}. "
            f"Pass its model file instead, or {remedy}."
        )
    return run.with_texts(sample for name, sample in samples.items() if name in text_names)


def apply_options(run: Run, options: Mapping[str, Any], *, use_stored_limits: bool = True) -> Run:
    """Return `run` truncated to the --limit and --text-tokens in `options`.

    Where `options` has no limit, the run's stored one applies, unless `use_stored_limits` is False.
    Raises OptionConflictError if a limit exceeds what is saved, or if another option, such as
    --seed, differs from the value that the run was scored with.
    """
    text_samples = run.eval_set.text_samples
    has_plain_text = any(sample.corpus.chunk_tokens for sample in text_samples)
    if "text_context" in options and text_samples and not has_plain_text:
        raise OptionConflictError(run, "text_context", options["text_context"], "no plain text")
    run = run.with_texts(
        _apply_text_options(run, sample, options, use_stored_limits) for sample in text_samples
    )

    samples = run.eval_set.task_samples
    has_variants = any(sample.split.has_prompt_variants for sample in samples)
    for sample in samples:
        stored_options = sample.split.options | {"wordings": "all" if has_variants else 1}
        _require_matching_options(run, options, stored_options)
    limit = options.get("limit", run.limit if use_stored_limits else None)
    if limit is None:
        return run
    if any(sample.is_sampled and (limit == "all" or len(sample) < limit) for sample in samples):
        stored = f"--limit {run.limit}" if run.limit else "fewer examples"
        raise OptionConflictError(run, "limit", limit, stored)
    return replace(run, eval_set=run.eval_set.apply_limit(None if limit == "all" else limit))


def _apply_text_options(
    run: Run, sample: TextSample, options: Mapping[str, Any], use_stored_limit: bool
) -> TextSample:
    """Return `sample` truncated to --text-tokens, or with `use_stored_limit` to its own limit.

    The option takes precedence. Raises OptionConflictError if it asks for passages that were not
    scored, or if an option differs from the stored value: --seed, and --text-context for plain
    text or --system for conversations.
    """
    corpus = sample.corpus
    stored_options: dict[str, object] = {"seed": corpus.seed}
    if corpus.chunk_tokens:
        stored_options["text_context"] = corpus.chunk_tokens
    else:
        stored_options["system"] = corpus.system_prompt or None
    _require_matching_options(run, options, stored_options)

    if "text_tokens" not in options:
        return run.apply_token_limit(sample, sample.token_limit) if use_stored_limit else sample
    token_limit = options["text_tokens"]
    stored_count = sum(run.count_scored_tokens(sample))
    if sample.is_sampled and (token_limit == "all" or stored_count < token_limit):
        stored = f"{stored_count:,} tokens of {corpus.name}"
        raise OptionConflictError(run, "text_tokens", token_limit, stored)
    return run.apply_token_limit(sample, None if token_limit == "all" else token_limit)


def _require_matching_options(
    run: Run, options: Mapping[str, Any], stored_options: Mapping[str, object]
) -> None:
    """Raise OptionConflictError if one of `options` differs from its stored value."""
    for name, stored_value in stored_options.items():
        if name in options and options[name] != stored_value:
            stored = _describe_option(name, stored_value)
            raise OptionConflictError(run, name, options[name], stored)


def _describe_option(name: str, value: object) -> str:
    """Return an option and its value for a message, such as "--seed 1"."""
    if name != "system":
        return f"{format_flag(name)} {value}"
    if not value:
        return "no system prompt"
    return f"--system {truncate_text(str(value), _MAX_QUOTED_CHARACTERS)!r}"


def require_same_eval_set(first: Run, second: Run) -> None:
    """Raise unless the two runs' task examples are equal, as far as the shorter run goes."""
    if difference := describe_eval_set_difference(first, second):
        if first.model.sha256 == second.model.sha256:
            remedy = "They are runs of the same model: pass only one of them."
        else:
            remedy = "Pass `compare` a model in place of one file, to score it on the other's."
        raise EvalSetMismatchError(
            f"{first.path} and {second.path} hold different examples: {difference}. {remedy}"
        )


def describe_eval_set_difference(first: Run, second: Run) -> str | None:
    """Return how two runs' task examples differ, as far as the shorter goes, or None."""
    first_set = first.eval_set.intersect(second.eval_set)
    second_set = second.eval_set.intersect(first.eval_set)
    common_tasks = [name for name in first_set.task_names if name in second_set.task_names]
    # Check the common tasks first, because the hint below helps only if they match.
    for name in common_tasks:
        pairs = zip(
            first_set.get_task_samples(name), second_set.get_task_samples(name), strict=False
        )
        for first_sample, second_sample in pairs:
            if first_sample != second_sample:
                difference = _describe_sample_difference(first_sample, second_sample)
                return f"for {first_sample.split.name}, {difference}"
    first_splits = {sample.split.name for sample in first_set.task_samples}
    if first_splits == {sample.split.name for sample in second_set.task_samples}:
        return None
    first_tasks = ",".join(first_set.task_names) or "none"
    second_tasks = ",".join(second_set.task_names) or "none"
    hint = f" (--tasks {','.join(common_tasks)} compares those in common)" if common_tasks else ""
    return f"the tasks are {first_tasks} against {second_tasks}{hint}"


def _describe_sample_difference(first: TaskSample, second: TaskSample) -> str:
    """Return a phrase naming the first difference between two unequal samples of one split."""
    second_options = second.split.options
    for name, value in first.split.options.items():
        if name in second_options and value != second_options[name]:
            other_value = second_options[name]
            return f"{_describe_option(name, value)} against {_describe_option(name, other_value)}"
    first_version, second_version = first.split.template_version, second.split.template_version
    if first_version != second_version:
        return f"template version {first_version} against {second_version}"
    if (first.split.prompt, first.prompts) != (second.split.prompt, second.prompts):
        return "the template's wording differs"
    if first.row_indices != second.row_indices:
        return "the sampled rows or their order differ"
    if first.inputs != second.inputs:
        return "the examples' text differs"
    return "the labels or the metrics differ"
