"""Build the task samples and choose the texts on which a request's models are scored."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, cast

from gguf_glue import defaults
from gguf_glue.engine.methods import get_method
from gguf_glue.errors import UsageError, convert_to_model_error
from gguf_glue.models.gguf.metadata import read_name_and_kind
from gguf_glue.models.source import ModelSource
from gguf_glue.options import EvalOptions, Options
from gguf_glue.pipeline.inputs import get_model_sources
from gguf_glue.pipeline.session import ResolvedInput, Session
from gguf_glue.pipeline.submit import Submission
from gguf_glue.pipeline.text_sampling import TextSampler
from gguf_glue.records import EvalSet, ModelKind, Run
from gguf_glue.request import Request
from gguf_glue.store.cache import find_saved_metadata
from gguf_glue.tasks.task_dataset import build_eval_set


class Datasets(NamedTuple):
    eval_set: EvalSet  # only its task samples are used
    text_sampler: TextSampler  # texts are sampled later, in the reference's tokens


def build_datasets(
    session: Session,
    request: Request,
    entries: Sequence[ResolvedInput],
    saved_runs: Sequence[Run],
    submission: Submission | None,
) -> Datasets:
    """Return the task samples and the text sampler with which `entries` are scored.

    With `saved_runs`, the samples come from the reference's results file, or else from the one with
    the most examples, which can also supply the default text options. `saved_runs` includes files
    that --fit dropped from `entries`. Otherwise the samples are built from `submission` or the
    request's options, which can download the first model. Also warns of an unusable GPU.
    """
    session.warn_if_gpu_unused()
    options = request.options
    models = get_model_sources(entries)
    if saved_runs:
        # Prefer the reference's examples, and then those of the longest run.
        template = max(saved_runs, key=lambda run: (run is entries[0], run.eval_set.example_count))
        eval_set = template.eval_set
        if not eval_set.task_names or (request.is_comparison and template is not entries[0]):
            options = _infer_text_options(eval_set) | options
    elif submission:
        eval_set = _build_for_models(session, models, submission.options, submission.build_eval_set)
    else:
        progress = session.workspace.progress
        build = partial(build_eval_set, progress=progress, is_comparison=request.is_comparison)
        eval_set = _build_for_models(session, models, options, build)
    return Datasets(eval_set, TextSampler(session, options, is_comparison=request.is_comparison))


def _infer_text_options(eval_set: EvalSet) -> Options:
    """Return the options that would select the texts of a saved `eval_set`, and no others."""
    options: Options = {"tasks": eval_set.task_names, "seed": eval_set.all_samples[0].dataset.seed}
    corpora = [sample.corpus for sample in eval_set.text_samples]
    system_prompts = [sample.split.prompt.system_prompt for sample in eval_set.task_samples]
    system_prompts += [corpus.system_prompt for corpus in corpora]
    if system_prompt := max(system_prompts):
        options["system"] = system_prompt
    if corpora:
        options["text"] = [corpus.file_name or corpus.name for corpus in corpora]
        options["text_tokens"] = eval_set.token_limit or "all"
    if chunk_lengths := [corpus.chunk_tokens for corpus in corpora if corpus.chunk_tokens]:
        options["text_context"] = max(chunk_lengths)
    return options


def _build_for_models(
    session: Session,
    models: Sequence[ModelSource],
    options: EvalOptions,
    build: Callable[[EvalOptions], EvalSet],
) -> EvalSet:
    """Return the eval set from `build`, with `options` completed by the defaults for `models`.

    The defaults depend on each model's kind. They must not depend on what is cached, so a hub model
    counts only if it is `models[0]`. If its kind is unknown, `build` first validates the tasks,
    then the model is downloaded, and `build` runs again if the defaults changed. A failed download
    is recorded in `session.failures`.
    """
    first_model = models[0]
    kinds = {model: model.kind for model in models if not model.repo}
    kinds[first_model] = first_model.kind or _find_saved_kind(session, first_model)
    initial_options = _add_method_defaults(options, kinds)
    eval_set = build(initial_options)
    if kinds[first_model]:
        return eval_set

    downloads = [m for m in models if not m.is_local and not _find_saved_kind(session, m)]
    session.prepare_downloads(downloads, hold_reference=eval_set.early_stopping)
    with session.record_failure(first_model):
        path = session.fetch(first_model).path
        with convert_to_model_error():
            _, kinds[first_model] = session.machine.worker.call(path, read_name_and_kind, path)
    final_options = _add_method_defaults(options, kinds)
    return eval_set if final_options == initial_options else build(final_options)


def _find_saved_kind(session: Session, model: ModelSource) -> ModelKind | None:
    """Return the model's kind from its results files, or None if it has none."""
    metadata = find_saved_metadata(session.workspace.directory, model.sha256)
    return metadata.kind if metadata else None


def _add_method_defaults(
    options: EvalOptions, kinds: Mapping[ModelSource, ModelKind | None]
) -> EvalOptions:
    """Return `options` completed by the default options of each model's scoring method.

    Models whose kind is None are skipped. Raises UsageError for a classifier without --tasks.
    """
    method_name = options.get("method", defaults.METHOD)
    method_defaults: dict[str, object] = {}
    for model, kind in kinds.items():
        if kind:
            method_defaults |= get_method(model.path, kind, method_name).default_options
    if method_defaults.get("prompt") == defaults.CLASSIFIER_PROMPT and "tasks" not in options:
        raise UsageError("A classifier is trained for one task. Name it, as in --tasks mnli.")
    return cast(EvalOptions, method_defaults | dict(options))
