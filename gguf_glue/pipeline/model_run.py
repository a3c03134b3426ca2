"""Produce one model's run: reuse its saved results, or plan, score and save what is missing."""

from collections.abc import Iterator
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from gguf_glue.common.formatting import describe_placement, join_with_and
from gguf_glue.engine.evaluate import Job, measure_footprint
from gguf_glue.errors import OutOfMemoryError, ResourceError, convert_to_model_error
from gguf_glue.models.source import ModelSource, QuantizationOrigin
from gguf_glue.pipeline.machine import InspectedModel
from gguf_glue.pipeline.session import Session
from gguf_glue.records import EvalSet, ModelMetadata, Run, Settings, TextCorpus
from gguf_glue.store.cache import ResultCache, find_saved_metadata
from gguf_glue.store.reader import read_run
from gguf_glue.store.writer import ResultsWriter, update_model_metadata

# An earlier offload plan is preferred if it has reusable blocks and differs by at most this.
_MAX_LAYER_DIFFERENCE_FOR_REUSE = 2
_WORK_PER_SCORED_TEXT_TOKEN = 14  # in prompt characters


class ModelRunner:
    """Scores one model. Its file is fetched only when needed, and stays loaded between stages."""

    def __init__(self, session: Session, source: ModelSource, eval_set: EvalSet) -> None:
        """Search the cache for results of `source`, and set `needs_file` and `metadata`.

        `eval_set` holds the examples of all stages. `needs_file` is False if the first stage
        appears to be saved. Otherwise a local file is inspected now, which raises if it cannot be
        scored.
        """
        self._session = session
        self._machine = session.machine
        self._workspace = session.workspace
        self._progress = session.workspace.progress
        self._requested_source = source
        self._source = source  # becomes the local copy once that is fetched
        self._eval_set = eval_set
        self._settings: Settings | None = None  # fixed by the first successful job

        # This needs only the model's hash, so a scored file is not downloaded or generated again.
        cached = self._open_cache(eval_set.stages[0]).find_likely_finished()
        self.needs_file = cached is None
        self.metadata: ModelMetadata | None = None  # unknown until a new model is fetched
        if cached:
            self.metadata = cached.model
        elif source.is_local:
            self.metadata = self._inspected.metadata

    @property
    def has_scored(self) -> bool:
        """Whether this request has run the model, as opposed to only reusing its results."""
        return self._settings is not None

    def estimate_max_work(self) -> int:
        """Return the progress bar's total, in prompt characters, for scoring every stage.

        It is 0 if the results are saved and early stopping is off.
        """
        if not (self.needs_file or self._eval_set.early_stopping):
            return 0
        total_work = 0
        for sample in self._eval_set.task_samples:
            total_work += sum(block.estimated_work for block in sample.build_blocks().values())
        for text in self._eval_set.text_samples:
            work = sum(block.estimated_work for block in text.build_blocks().values())
            total_work += min(work, _WORK_PER_SCORED_TEXT_TOKEN * (text.token_limit or work))
        return total_work

    def find_text_error(self, reference: ModelMetadata | None) -> str | None:
        """Return why the model cannot be scored on texts, or None. May fetch the file.

        The model must be a decoder, have the tokenizer of `reference` if that is given, and have no
        `text_error` from its inspection.
        """
        name = self._source.name
        metadata = (
            self.metadata
            or find_saved_metadata(self._workspace.directory, self._source.sha256)
            or self._fetch_and_inspect().metadata
        )
        if metadata.kind != "decoder":
            return f"{name} is a model of the {metadata.kind} kind, and cannot continue a text."
        if reference and reference.tokenizer != metadata.tokenizer:
            return (
                f"{name} has another vocabulary than {reference.name}, so their tokens cannot be "
                "paired. Only tasks can compare them: use --tasks, with no --text."
            )
        return self._fetch_and_inspect().prepared.text_error if self.needs_file else None

    def ensure_run(self, eval_set: EvalSet) -> Run:
        """Return the model's run on `eval_set`, first scoring any blocks that are not saved.

        For a sweep's candidate, also stores the current recipe in the results file. The run's
        `model_path` is None unless the model file stays on disk.
        """
        run = read_run(self._ensure_results_file(eval_set))
        origin = self._source.origin
        if isinstance(origin, QuantizationOrigin) and run.model.recipe != origin.recipe:
            run = replace(run, model=replace(run.model, recipe=origin.recipe))
            update_model_metadata(run.path, run.model)
        is_kept = self._source.is_local and self._workspace.keep_models
        model_path = self._source.path if self._requested_source.is_local or is_kept else None
        return replace(run, eval_set=eval_set, model_path=model_path)

    def _ensure_results_file(self, eval_set: EvalSet) -> Path:
        """Return the path of a results file in which all of `eval_set` is finished.

        If there is none, fetches the model and scores the missing blocks under a file lock.
        """
        cache = self._open_cache(eval_set)
        finished = cache.find_finished()
        if not finished and not self._source.is_local:
            self._source = self._session.fetch(self._source)
            cache = self._open_cache(eval_set)  # a generated file's hash is known only now
            finished = cache.find_finished()
        if finished:
            return finished.path
        with self._workspace.lock(cache.file_prefix):
            finished = cache.find_finished()  # by another process that held the lock
            return finished.path if finished else self._score_with_fallback(cache)

    def _open_cache(self, eval_set: EvalSet) -> ResultCache:
        """Return the result cache for this model, `eval_set` and the machine's execution digest."""
        source = self._source
        execution_digest = self._machine.compute_execution_digest(source.kv_type)
        return ResultCache(
            self._workspace.directory, source.name, source.sha256, execution_digest, eval_set
        )

    def _fetch_and_inspect(self) -> InspectedModel:
        """Download or generate the model if it is not local, and return its inspection."""
        if not self._source.is_local:
            self._source = self._session.fetch(self._source)
        return self._inspected

    @cached_property
    def _inspected(self) -> InspectedModel:
        """The local file's inspection, checked against the last stage of the eval set."""
        # A bad local file is a mistake in the request, but a bad download fails only that model.
        with nullcontext() if self._requested_source.is_local else convert_to_model_error():
            return self._machine.inspect_model(self._source, self._eval_set.stages[-1])

    def _score_with_fallback(self, cache: ResultCache) -> Path:
        """Score and save the missing blocks, and return the results file's path.

        An OutOfMemoryError is retried with the next smaller offload plan. Raises ResourceError if
        no plan is left, or if blocks are already saved, since a run cannot change its plan.
        """
        executor = self._machine.executor
        executor.reserve(self)
        if not self.has_scored:
            self._machine.require_system_memory(self._inspected.file)
        memory_error = None
        for settings in self._generate_settings(cache):
            if memory_error:
                self._progress.log_info(f"{memory_error} Trying a smaller plan.")
            try:
                with self._source.watcher.guard_against_changes():
                    return self._score(cache, replace(settings, threads=self._machine.threads))
            except OutOfMemoryError as error:
                memory_error = error
                executor.reserve(None)  # unloads the model
                executor.reserve(self)
            interrupted = cache.find_interrupted()
            if interrupted or self.has_scored:
                saved_path = interrupted.path if interrupted else self._workspace.directory
                raise self._build_resume_error(memory_error, settings, saved_path)
        raise self._machine.build_memory_error(str(memory_error))

    def _build_resume_error(
        self, cause: OutOfMemoryError, settings: Settings, saved_path: Path
    ) -> ResourceError:
        """Return the error for running out of memory after blocks were saved under `settings`."""
        placement = describe_placement(settings, self._inspected.metadata)
        alternative = " A lower --max-vram starts a new run." if settings.devices else ""
        return ResourceError(
            f"{cause} The run started on {placement}, and must continue with that plan to give the "
            f"same numbers. Its work is kept in {saved_path}: free some memory and repeat the "
            f"command.{alternative}"
        )

    def _generate_settings(self, cache: ResultCache) -> Iterator[Settings]:
        """Yield the `Settings` to try for scoring, in order of preference.

        A run that has started, or was interrupted, yields only its original settings. Otherwise
        they are: an earlier plan that has reusable blocks and nearly the best plan's layer count,
        if there is one; the best plan for the free memory; then the smaller plans.
        """
        if self._settings:
            yield self._settings
            return
        if interrupted := cache.find_interrupted():
            if self._machine.uses_gpus:
                message = f"Keeping the plan of {interrupted.path}. Delete it to plan again."
                self._progress.log_info(message)
            yield interrupted.settings
            return
        file, prepared, _ = self._inspected
        plans = self._machine.generate_plans(self._source, file, prepared)
        best = next(plans).settings
        for earlier in cache.iter_reusable_settings():
            layer_difference = abs(best.gpu_layers - earlier.gpu_layers)
            is_close = 0 < layer_difference <= _MAX_LAYER_DIFFERENCE_FOR_REUSE
            if is_close and earlier.batch_tokens == best.batch_tokens:
                yield earlier
                break
        yield best
        yield from (plan.settings for plan in plans)

    def _score(self, cache: ResultCache, settings: Settings) -> Path:
        """Score and save the missing blocks with `settings`. Return the results file's path.

        Also measures the model's memory and latency unless the file has them, marks the run as
        finished, and fixes `settings` for later stages.
        """
        file, prepared, metadata = self._inspected
        writer = cache.create_writer(metadata, settings, self._session.input_paths)
        context_params = prepared.get_context_params(settings.batch_tokens)
        job = Job(file, writer.missing_blocks, settings, context_params, self._machine.max_vram)
        if not self.has_scored:
            self._log_placement(settings, metadata)
        self._execute_job(job, writer)
        footprint = writer.footprint
        if not footprint:
            first_block = next(iter(writer.eval_set.blocks.values()))
            arguments = replace(job, blocks={}), first_block
            gpu_count = len(settings.devices)
            executor = self._machine.executor
            footprint = executor.call(self._source, gpu_count, measure_footprint, *arguments)
        writer.finish(footprint)
        self._settings = settings
        return writer.path

    def _execute_job(self, job: Job, writer: ResultsWriter) -> None:
        """Run `job` on the executor with a progress bar, saving each block through `writer`.

        Raises if the model file changes meanwhile.
        """
        title = _format_progress_title(writer.model.name, job, writer.eval_set)
        total_work = sum(block.estimated_work for block in job.blocks.values())
        with (
            self._progress.show_bar(title, self._requested_source, total_work) as advance,
            closing(self._machine.executor.evaluate(self._source, job)) as events,
        ):
            for event in events:
                if isinstance(event, tuple):
                    self._source.watcher.require_unchanged()  # the weights are memory-mapped
                    writer.save_block(*event)
                else:
                    advance(event)

    def _log_placement(self, settings: Settings, metadata: ModelMetadata) -> None:
        """Log the GPUs that the model runs on, or warn that it fell back to the CPU."""
        if settings.devices:
            self._progress.log_info(f"Running on {describe_placement(settings, metadata)}")
        elif self._machine.uses_gpus:
            self._progress.warn(self._machine.format_cpu_fallback_warning(metadata.name))


def _format_progress_title(model_name: str, job: Job, eval_set: EvalSet) -> str:
    """Return the progress bar's title: the model, and the texts or the stage's size."""
    datasets = list(dict.fromkeys(block.dataset for block in job.blocks.values()))
    if datasets and all(isinstance(dataset, TextCorpus) for dataset in datasets):
        return f"Scoring {model_name} on {join_with_and([dataset.name for dataset in datasets])}"
    if eval_set.early_stopping:
        return f"Scoring {model_name}, to {eval_set.example_count:,} examples"
    return f"Scoring {model_name}"
