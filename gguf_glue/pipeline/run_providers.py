"""One interface to a run at any stage of early stopping, for saved runs and for models."""

from collections.abc import Sequence
from dataclasses import replace
from threading import Lock
from typing import Protocol

from gguf_glue.engine.methods import KL_REFERENCE_OUTPUTS
from gguf_glue.errors import convert_to_model_error
from gguf_glue.models.source import ModelSource
from gguf_glue.pipeline.datasets import Datasets
from gguf_glue.pipeline.model_run import ModelRunner
from gguf_glue.pipeline.session import Session
from gguf_glue.pipeline.text_sampling import score_until_token_limit
from gguf_glue.records import EvalSet, ModelMetadata, Run, TextSample
from gguf_glue.store.keys import bind_to_reference
from gguf_glue.store.writer import update_text_tokens


class RunProvider(Protocol):
    metadata: ModelMetadata | None  # None until a new model is fetched
    text_samples: tuple[TextSample, ...]  # on which it, or its candidates, can be scored

    @property
    def final_run(self) -> Run | None:
        """The run at the last stage that was requested, or None if the model failed."""

    def get_run(self, stage: EvalSet, reference_run: Run | None) -> Run | None:
        """Return the run on `stage`, or None if the model failed. KL needs the `reference_run`."""

    def finish(self) -> None:
        """Release what the provider holds, after its last call to `get_run`."""


class SavedRunProvider:
    """Serves each stage from a results file."""

    def __init__(self, run: Run, text_samples: tuple[TextSample, ...]) -> None:
        self.final_run = run
        self.metadata: ModelMetadata | None = run.model
        self.text_samples = text_samples

    def get_run(self, stage: EvalSet, reference_run: Run | None) -> Run:
        """Return the saved run restricted to the task examples of `stage`. Nothing is scored."""
        return self.final_run.intersect(stage)

    def finish(self) -> None:
        """Do nothing: a results file that is an input is never written to."""


class ModelRunProvider:
    """Scores a model one stage at a time. A ModelError is recorded in the session, not raised."""

    def __init__(
        self,
        session: Session,
        source: ModelSource,
        datasets: Datasets,
        reference: RunProvider | None,
        *,
        log_failure: bool,
    ) -> None:
        """Sample the texts, create the `ModelRunner` and add its work to the progress total.

        `reference` is None unless the model is a candidate, which uses the reference's texts.
        Sampling plain text fetches the model, and a local file without saved results is inspected
        now. With `log_failure`, a ModelError is also printed when it is recorded.
        """
        self.source = source
        self.metadata: ModelMetadata | None = None
        self.text_samples: tuple[TextSample, ...] = ()
        self.needs_file = False
        self._session = session
        self._text_sampler = datasets.text_sampler
        self._reference = reference
        self._log_failure = log_failure
        self._scoring_lock = Lock()  # under --ray, several candidates' threads share a reference
        self._runs_by_example_count: dict[int, Run] = {}
        with session.record_failure(source, log=log_failure):
            if reference:
                self.text_samples = reference.text_samples
            else:
                self.text_samples = self._text_sampler.sample_for_model(source)
            eval_set = replace(datasets.eval_set, text_samples=self.text_samples)
            self._runner = ModelRunner(session, source, eval_set)
            self.metadata = self._runner.metadata
            self.needs_file = self._runner.needs_file
            max_work = self._runner.estimate_max_work()
            session.workspace.progress.set_remaining_work({source: max_work})

    @property
    def _has_failed(self) -> bool:
        return self.source in self._session.failures

    @property
    def final_run(self) -> Run | None:
        runs = self._runs_by_example_count
        return None if self._has_failed else runs[max(runs)]

    def check_texts_if_local(self) -> None:
        """If the model is local and cannot be scored on the texts, warn and drop them now.

        Raises instead if the options require KL. Call this before any model is scored.
        """
        if self.source.is_local and not self._has_failed:
            self._drop_unsupported_texts(self._reference.metadata if self._reference else None)

    def get_run(self, stage: EvalSet, reference_run: Run | None) -> Run | None:
        """Return the run on `stage`, scoring it on first use; None if the model has failed.

        A candidate's KL is measured against `reference_run`. Unsupported texts are dropped with a
        warning, or fail the model if the options require KL.
        """
        runs, example_count = self._runs_by_example_count, stage.example_count
        # Check before locking, so that a finished stage does not wait for a later one.
        if example_count not in runs:
            with (
                self._scoring_lock,
                self._session.record_failure(self.source, log=self._log_failure),
            ):
                if not self._has_failed and example_count not in runs:
                    with convert_to_model_error():
                        self._drop_unsupported_texts(reference_run.model if reference_run else None)
                    runs[example_count] = self._score_stage(stage, reference_run)
        return None if self._has_failed else runs[example_count]

    def finish(self) -> None:
        """Record the token limit in the results file, end the progress and release the model.

        Under --no-keep, releasing deletes a downloaded or generated model file.
        """
        progress = self._session.workspace.progress
        if run := self.final_run:
            if run.path.resolve() not in self._session.input_paths:
                _record_token_limit(run)
            if not self._runner.has_scored:
                progress.log_info(f"{self.source.name} is already scored")
        progress.set_remaining_work({self.source: 0})
        self._session.release(self.source)

    def _drop_unsupported_texts(self, reference_metadata: ModelMetadata | None) -> None:
        """Clear `text_samples` if the reference has none, or if this model cannot score them.

        The second case logs a warning, or raises if the options require KL.
        """
        if self._reference and not self._reference.text_samples:
            self.text_samples = ()
        if self.text_samples and (error := self._runner.find_text_error(reference_metadata)):
            self._text_sampler.skip_or_raise(error)
            self.text_samples = ()

    def _score_stage(self, stage: EvalSet, reference_run: Run | None) -> Run:
        """Score the tasks of `stage` and the texts, and return the run.

        A candidate scores the passages of `reference_run`, or no text if that is None. Any other
        model scores each text up to its token limit.
        """

        def score_with_texts(text_samples: Sequence[TextSample]) -> Run:
            return self._runner.ensure_run(replace(stage, text_samples=tuple(text_samples)))

        if not self._reference:
            return score_until_token_limit(self.text_samples, score_with_texts)
        if reference_run and self.text_samples:
            return score_with_texts(_build_candidate_texts(reference_run))
        return score_with_texts([])


def _build_candidate_texts(reference_run: Run) -> list[TextSample]:
    """Return the reference's text samples, each with the outputs that KL is measured against."""
    samples = []
    for sample in reference_run.eval_set.text_samples:
        outputs = reference_run.results[sample.split_name].outputs
        kl_inputs = {name: outputs[name] for name in KL_REFERENCE_OUTPUTS if name in outputs}
        corpus = bind_to_reference(sample.corpus, reference_run)
        samples.append(replace(sample, corpus=corpus, reference_outputs=kl_inputs))
    return samples


def _record_token_limit(run: Run) -> None:
    """Store the run's --text-tokens in its results file, if that exceeds the stored value."""
    if not run.eval_set.text_samples or run.text_tokens is None:  # None: all tokens are stored
        return
    token_limit = run.eval_set.token_limit
    if token_limit is None or token_limit > run.text_tokens:
        update_text_tokens(run.path, token_limit)
