"""One model's saved outputs, together with the examples that produced them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Self

from gguf_glue.records.blocks import BlockSpan
from gguf_glue.records.eval_set import EvalSet, LimitOption, Sample
from gguf_glue.records.models import Footprint, ModelMetadata, Settings
from gguf_glue.records.outputs import BlockResult, concatenate_outputs
from gguf_glue.records.texts import TextSample


@dataclass(frozen=True)
class Run:
    """One model's outputs for one eval set, as read from a results file."""

    path: Path
    model: ModelMetadata
    settings: Settings
    footprint: Footprint
    eval_set: EvalSet
    blocks: dict[BlockSpan, BlockResult]  # every block in the file, also those beyond `eval_set`
    written_by: str = ""  # the version of gguf-glue
    date: str = ""  # ISO 8601; when the file last grew
    limit: LimitOption = "all"  # the --limit with which the file last grew
    text_tokens: int | None = 0  # the largest --text-tokens that it was scored for; None for all
    # The thresholds of the last comparison in which it was a candidate, if those are known.
    last_margin: float | None = None
    last_max_kl: float | None = None
    model_path: Path | None = None  # set only if the request named the model; never stored

    @cached_property
    def results(self) -> dict[str, BlockResult]:
        """The concatenated blocks of each sample in `eval_set`, by split name."""
        return {s.split_name: self._concatenate_blocks(s) for s in self.eval_set.all_samples}

    def intersect(self, eval_set: EvalSet) -> Self:
        """Return this run with each task sample truncated to its length in `eval_set`.

        It also takes the stopping rule and confidence level of `eval_set`; see `EvalSet.intersect`.
        """
        return replace(self, eval_set=self.eval_set.intersect(eval_set))

    def with_texts(self, text_samples: Iterable[TextSample]) -> Self:
        """Return this run with `text_samples` in place of its own."""
        return replace(self, eval_set=replace(self.eval_set, text_samples=tuple(text_samples)))

    def count_scored_tokens(self, sample: TextSample) -> list[int]:
        """Return the number of scored tokens in each passage of `sample`."""
        return [len(row) for row in self._concatenate_blocks(sample).outputs["logprob"]]

    def find_paired_texts(self, reference: "Run") -> Iterator[TextSample]:
        """Yield the text samples whose KL is against `reference`, cut to the shared passages.

        Checksums decide, because another run of the same model can have different outputs.
        """
        for sample in self.eval_set.text_samples:
            if reference_result := reference.results.get(sample.split_name):
                actual = reference_result.outputs.get("checksum", ())
                expected = self.results[sample.split_name].outputs.get("against", ())
                shared_count = min(len(actual), len(expected))
                if shared_count and list(actual[:shared_count]) == list(expected[:shared_count]):
                    yield sample.take_first(shared_count, sample.token_limit)

    def apply_token_limit(self, sample: TextSample, token_limit: int | None) -> TextSample:
        """Return the shortest prefix of `sample` with at least `token_limit` scored tokens.

        Returns all of `sample` if it has fewer tokens or `token_limit` is None.
        """
        for count, total in enumerate(accumulate(self.count_scored_tokens(sample)), 1):
            if token_limit and total >= token_limit:
                return sample.take_first(count, token_limit)
        return sample.take_first(len(sample), token_limit)

    def _concatenate_blocks(self, sample: Sample) -> BlockResult:
        """Return the results of all blocks of `sample` as one, with their costs summed."""
        blocks = [self._get_block(span) for span in sample.spans]
        outputs = {
            name: concatenate_outputs([block.outputs[name] for block in blocks])
            for name in blocks[0].outputs
        }
        token_count = sum(block.token_count for block in blocks)
        return BlockResult(outputs, token_count, sum(block.seconds for block in blocks))

    def _get_block(self, span: BlockSpan) -> BlockResult:
        """Return the block for `span`, or else a prefix of the longest one with the same start."""
        if span in self.blocks:
            return self.blocks[span]
        longest = max(
            saved
            for saved in self.blocks
            if (saved.split_name, saved.start) == (span.split_name, span.start)
        )
        return self.blocks[longest].take_first(span.stop - span.start)
