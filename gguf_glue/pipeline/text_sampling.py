"""Choose the texts of a request, and score a reference until each has enough tokens."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

from gguf_glue import defaults
from gguf_glue.engine.prompt.texts import split_into_chunks
from gguf_glue.errors import GlueError, UsageError
from gguf_glue.models.source import ModelSource
from gguf_glue.options import Options, is_text_required
from gguf_glue.pipeline.session import Session
from gguf_glue.records import Run, TextSample
from gguf_glue.tasks import text_dataset
from gguf_glue.tasks.text_dataset import LoadedText


class TextSampler:
    """Provides the text samples for a reference, or for a model that is scored on its own."""

    def __init__(self, session: Session, options: Options, *, is_comparison: bool) -> None:
        """A comparison with neither --text nor --tasks gets the built-in chat text."""
        self._session = session
        self._options = options
        self._uses_default_text = is_comparison and not {"text", "tasks"} & options.keys()
        self._samples_by_source: dict[ModelSource, tuple[TextSample, ...]] = {}

    def sample_for_model(self, source: ModelSource) -> tuple[TextSample, ...]:
        """Return a seeded sample of each selected text, cached per `source`.

        Plain text is chunked in the tokens of `source`, which fetches that model.
        """
        if source not in self._samples_by_source:
            samples = tuple(self._sample_text(text, source) for text in self._loaded_texts)
            self._samples_by_source[source] = samples
        return self._samples_by_source[source]

    def select_reference_texts(self, reference: Run) -> tuple[TextSample, ...]:
        """Return the text samples of the saved run `reference` that KL can be measured against.

        Texts that it scored as a candidate do not qualify. If none qualifies, although it has texts
        or the default text applies, warns, or raises if the options require KL.
        """
        saved_samples = reference.eval_set.text_samples
        usable_samples = tuple(
            sample
            for sample in saved_samples
            if "checksum" in reference.results[sample.split_name].outputs
        )
        if not usable_samples and (saved_samples or self._uses_default_text):
            self.skip_or_raise(
                f"{reference.path} holds no text that others can be measured against. "
                "Name its model in place of this file."
            )
        return usable_samples

    def skip_or_raise(self, problem: str) -> None:
        """Warn that KL is skipped because of `problem`, or raise if the options require KL."""
        if is_text_required(self._options):
            raise GlueError(problem)
        self._session.workspace.progress.warn(f"KL is skipped. {problem}")

    def _sample_text(self, text: LoadedText, source: ModelSource) -> TextSample:
        """Return the sample of `text` for --seed and --text-tokens.

        Plain text is first split into chunks of --text-context tokens, which fetches `source`.
        """
        token_limit = text_dataset.get_token_limit(self._options)
        seed = self._options.get("seed", 0)
        if not isinstance(text.content, str):
            return text_dataset.sample_conversations(text, token_limit, seed)
        machine, path = self._session.machine, self._session.fetch(source).path
        chunk_tokens = self._options.get("text_context", defaults.TEXT_CONTEXT)
        chunks = machine.worker.call(
            path, split_into_chunks, path, text.content, chunk_tokens, machine.threads
        )
        return text_dataset.sample_chunks(text, chunks, token_limit, seed)

    @cached_property
    def _loaded_texts(self) -> list[LoadedText]:
        """The texts of --text, or the default text or none, with --system applied.

        Loading logs their notes as warnings. Raises if --text-context is set and no text is plain.
        """
        options = self._options
        names = options.get("text", defaults.CHAT_TEXT if self._uses_default_text else None)
        locations = {} if names is None else text_dataset.resolve_texts(names)
        texts = [
            text_dataset.load_text(name, location, options.get("data"))
            for name, location in locations.items()
        ]
        if "text_context" in options and not any(isinstance(t.content, str) for t in texts):
            raise UsageError(
                "--text-context applies only to plain text; conversations are not chunked. "
                "Add a plain text, as in --text wikitext, or omit the option."
            )
        for text in texts:
            for note in text.notes:
                self._session.workspace.progress.warn(note)
        return [replace(text, system_prompt=str(options.get("system", ""))) for text in texts]


def score_until_token_limit(
    full_samples: Sequence[TextSample], score: Callable[[Sequence[TextSample]], Run]
) -> Run:
    """Call `score` on growing prefixes of `full_samples`, until each reaches its `token_limit`.

    Returns the last run, with each text truncated to its limit. A reply's length is unknown until
    it is generated. Prefixes end at block boundaries, because a block's replies are generated
    together and a partial block could give different ones.
    """
    samples = [
        _take_blocks(sample, len(sample) if sample.corpus.chunk_tokens else 1)
        for sample in full_samples
    ]
    while True:
        run = score(samples)
        extended = [
            _take_blocks(full_sample, _estimate_passage_count(run, sample))
            for sample, full_sample in zip(samples, full_samples, strict=True)
        ]
        if list(map(len, extended)) == list(map(len, samples)):
            return run.with_texts(run.apply_token_limit(s, s.token_limit) for s in samples)
        samples = extended


def _estimate_passage_count(run: Run, sample: TextSample) -> int:
    """Return the passages needed for the token limit, extrapolating from those scored so far."""
    estimate = len(sample) * (sample.token_limit or 0) / sum(run.count_scored_tokens(sample))
    return max(math.ceil(estimate), len(sample))


def _take_blocks(sample: TextSample, min_passage_count: int) -> TextSample:
    """Return `sample` truncated to the fewest whole blocks with `min_passage_count` passages.

    Returns all of `sample` if it has fewer passages or no `token_limit`.
    """
    if sample.token_limit:
        for span in sample.spans:
            if span.stop >= min_passage_count:
                return sample.take_first(span.stop, sample.token_limit)
    return sample
