"""Measure the KL divergence of a candidate from the reference at each scored token of a --text.

An output's row has one entry per scored token, unless stated otherwise. Every model outputs
`logprob`, of the token that came next. The reference adds the outputs of
`sparse_kl.summarize_reference_logits`, and:

- `tokens` and `scored`: all of the passage's tokens, and whether each is scored.
- `spelling` and `spelling_ends`: the scored tokens' bytes, and each token's end offset in those.
- `checksum`: one number per passage, which a candidate copies to its output `against`.

A candidate adds the outputs of `sparse_kl.estimate_kl`.
"""

import zlib
from array import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from random import Random
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from gguf_glue.engine.batching.blocks import TokenBlock
from gguf_glue.engine.batching.prefix_trees import Batch
from gguf_glue.engine.batching.sizing import MAX_OUTPUTS, SPARE_SEQUENCES, ContextParams, Workload
from gguf_glue.engine.footprint import measure_decoder_footprint
from gguf_glue.engine.llama.context import Context, Logits
from gguf_glue.engine.llama.model import Model
from gguf_glue.engine.llama.vocabulary import Vocabulary
from gguf_glue.engine.methods import sparse_kl
from gguf_glue.engine.methods.base import Method, Steps, find_longest_row, scale_progress
from gguf_glue.engine.methods.decoder import require_causal_decoder
from gguf_glue.engine.methods.reply_sampling import (
    MAX_REPLY_TOKENS,
    SAMPLING_LIMITS,
    sample_replies,
)
from gguf_glue.engine.prompt.chat_template import load_chat_template
from gguf_glue.engine.prompt.texts import (
    TokenizedPassage,
    build_chunk_passage,
    tokenize_conversation,
)
from gguf_glue.records import (
    Conversation,
    Footprint,
    ModelFile,
    Outputs,
    Settings,
    TextBlock,
    TextCorpus,
    TokenChunk,
    to_ragged_array,
)

_FOOTPRINT_PROMPT_TOKENS = 128
_SAMPLING_PROGRESS_FRACTION = 0.5  # of a passage whose reply is sampled and then scored
_TILE_ROWS = 8  # rows of logits that are reduced together: few enough to stay in a core's cache
_SUMMARY_OUTPUTS = ("ids", "logps", "tail")  # in the order of `estimate_kl`'s parameters
# The outputs of the reference that a candidate's blocks must hold.
KL_REFERENCE_OUTPUTS = ("tokens", "scored", "checksum", *_SUMMARY_OUTPUTS)


@dataclass(frozen=True)
class _TextTokenBlock(TokenBlock):
    """A block whose prompts are complete passages."""

    scored_positions: list[list[int]] = field(default_factory=list)  # per passage
    reference_outputs: Outputs = field(default_factory=dict)  # empty if the model is the reference


class TextKl(Method[TextBlock]):
    """Scores a text, as the reference or, if its blocks hold reference outputs, as a candidate."""

    def __init__(self, file: ModelFile, vocabulary: Vocabulary, corpus: TextCorpus) -> None:
        """Load the chat template if `corpus` holds conversations.

        Raises ModelError unless the model is a causal decoder.
        """
        super().__init__(file, vocabulary)
        require_causal_decoder(vocabulary.model)
        self._corpus = corpus
        self._template = None if corpus.chunk_tokens else load_chat_template(vocabulary)

    def tokenize_block(self, block: TextBlock) -> TokenBlock:
        """Return one prompt per passage of `block`, with the positions that are scored in it.

        Tokens are reserved for a reply if a passage needs one sampled. Raises GlueError if a
        passage exceeds `max_input_tokens`.
        """
        passages = self._tokenize_passages(block)
        needs_replies = not all(passage.scored_positions for passage in passages)
        tokens = _TextTokenBlock(
            prefix=array("i"),
            prompts=[passage.tokens for passage in passages],
            # The planner computes logits only before an answer, so any token serves as one.
            answers=[[passage.tokens[-1:]] for passage in passages],
            max_reply_tokens=MAX_REPLY_TOKENS if needs_replies else 0,
            scored_positions=[passage.scored_positions for passage in passages],
            reference_outputs=block.reference_outputs,
        )
        if tokens.max_example_tokens <= self.max_input_tokens:
            return tokens
        corpus = self._corpus
        if corpus.chunk_tokens:
            subject = f"A chunk of {corpus.name}"
            remedy = f"Use --text-context {self.max_input_tokens} or less"
        else:
            subject = f"{corpus.name}, line {find_longest_row(block, tokens)},"
            remedy = "Shorten that conversation" if corpus.file_name else "Use --text wikitext"
        raise self.build_length_error(subject, tokens.max_example_tokens, remedy)

    def describe_example(self, block: TextBlock, index: int) -> str:
        unit = "chunk" if self._corpus.chunk_tokens else "line"
        return f"text {self._corpus.name} {unit} {block.row_indices[index]}"

    @staticmethod
    def get_context_params(workload: Workload, batch_tokens: int) -> ContextParams:
        """Return the parameters of a context that holds the longest passage of `workload`.

        If `workload` has reply tokens, the context also holds a batch of SAMPLING_LIMITS.
        """
        concurrent_tokens = batch_tokens
        max_sequences = SPARE_SEQUENCES
        passage_tokens = workload.prompt_tokens + workload.reply_tokens
        if workload.reply_tokens:
            concurrent_tokens = max(passage_tokens, SAMPLING_LIMITS.max_tokens)
            max_sequences += SAMPLING_LIMITS.max_sequences
        return ContextParams(
            kv_cells=max(passage_tokens, concurrent_tokens),
            max_batch_tokens=max(concurrent_tokens, batch_tokens),
            ubatch_tokens=batch_tokens,
            max_sequences=max_sequences,
            max_outputs=MAX_OUTPUTS,
            supports_trees=workload.supports_trees,
        )

    def measure_footprint(self, model: Model, example: TokenBlock, settings: Settings) -> Footprint:
        """Return the footprint on `example`'s prompt, resized to _FOOTPRINT_PROMPT_TOKENS."""
        # Repeat or truncate it to a fixed length, since only a candidate's prompts hold replies.
        prompt = (example.prompts[0] * _FOOTPRINT_PROMPT_TOKENS)[:_FOOTPRINT_PROMPT_TOKENS]
        return measure_decoder_footprint(model, prompt, settings)

    def run(self, context: Context, block: TokenBlock, batch_tokens: int) -> Steps[Outputs]:
        """Score each passage of `block` from an empty KV cache, after sampling any missing replies.

        Yields each step's progress, in fractional passages. Returns a row per passage: a
        candidate's KL outputs if `block` holds reference outputs, and otherwise the reference's.
        The module docstring lists them. Raises NonFiniteError on NaN or infinite log-probabilities.
        """
        assert isinstance(block, _TextTokenBlock)
        passages = yield from self._append_missing_replies(context, block)

        def clear_before_new_passage(batch: Batch) -> None:
            """Empty the KV cache if `batch` starts a passage, so that passages are independent."""
            if batch.positions[0] == 0:
                context.clear()

        # The reference decodes its sampled replies again, in the batches that a candidate will use.
        # Kernels round differently by batch shape, and a copy of it must have a KL of exactly 0.
        batches = (batch for passage in passages for batch in _plan_batches(passage, batch_tokens))
        decoded_batches = context.decode_batches(batches, clear_before_new_passage)
        rows = []
        for index, passage in enumerate(passages):
            reference_row = {
                name: column[index] for name, column in block.reference_outputs.items()
            }
            progress_fraction = 1.0
            if not block.scored_positions[index]:
                progress_fraction -= _SAMPLING_PROGRESS_FRACTION
            steps = _score_passage(context, passage, reference_row, decoded_batches)
            row = yield from scale_progress(steps, progress_fraction)
            context.require_finite(row["logprob"])
            if reference_row:
                rows.append(row | {"against": reference_row["checksum"]})
            else:
                rows.append(row | self._build_reference_outputs(passage, row))
        return _convert_rows_to_columns(rows)

    def _tokenize_passages(self, block: TextBlock) -> list[TokenizedPassage]:
        """Return the passages of `block`. A candidate uses the reference's tokens unchanged."""
        if reference := block.reference_outputs:
            return [
                TokenizedPassage(array("i", tokens), np.flatnonzero(is_scored).tolist())
                for tokens, is_scored in zip(reference["tokens"], reference["scored"], strict=True)
            ]
        if self._corpus.chunk_tokens:
            return [build_chunk_passage(cast(TokenChunk, chunk)) for chunk in block.passages]
        system_prompt = self._corpus.system_prompt
        return [
            tokenize_conversation(conversation, self.vocabulary, self._template, system_prompt)
            for conversation in cast(tuple[Conversation, ...], block.passages)
        ]

    def _append_missing_replies(
        self, context: Context, block: _TextTokenBlock
    ) -> Steps[list[TokenizedPassage]]:
        """Return the passages of `block`, adding a sampled reply to each with no scored position.

        The reply's tokens become the scored positions. Yields _SAMPLING_PROGRESS_FRACTION of
        progress per finished reply.
        """
        passages = list(map(TokenizedPassage, block.prompts, block.scored_positions))
        indices = [index for index, passage in enumerate(passages) if not passage.scored_positions]
        stop_tokens = self.vocabulary.end_of_generation_tokens
        steps = sample_replies(context, block.select_examples(indices), stop_tokens)
        replies = yield from scale_progress(steps, _SAMPLING_PROGRESS_FRACTION)
        for index, reply in zip(indices, replies, strict=True):
            prompt = block.prompts[index]
            reply_positions = list(range(len(prompt), len(prompt) + len(reply)))
            passages[index] = TokenizedPassage(prompt + reply, reply_positions)
        return passages

    def _build_reference_outputs(self, passage: TokenizedPassage, row: Outputs) -> dict[str, Any]:
        """Return the outputs that describe `passage`, and a `checksum` of its tokens and `row`.

        The other outputs are `tokens`, the mask `scored`, the scored tokens' bytes `spelling`, and
        each scored token's end offset in those bytes, `spelling_ends`.
        """
        tokens = np.array(passage.tokens, np.int32)
        pieces = [
            self.vocabulary.detokenize(passage.tokens[position : position + 1])
            for position in passage.scored_positions
        ]
        checksum_input = b"".join(values.tobytes() for values in (tokens, *row.values()))
        return {
            "tokens": tokens,
            "scored": np.isin(np.arange(len(tokens)), passage.scored_positions),
            "spelling": np.frombuffer(b"".join(pieces), np.uint8),
            "spelling_ends": np.cumsum([len(piece) for piece in pieces], dtype=np.int32),
            "checksum": zlib.crc32(checksum_input),
        }


def _plan_batches(passage: TokenizedPassage, batch_tokens: int) -> Iterator[Batch]:
    """Yield consecutive batches of `passage` that request the logits before each scored token.

    Each has at most `batch_tokens` tokens and MAX_OUTPUTS rows of logits. They end before the last
    scored token.
    """
    logit_positions = np.array(passage.scored_positions) - 1
    start = 0
    planned_count = 0
    while planned_count < len(logit_positions):
        last_allowed_position = logit_positions[planned_count : planned_count + MAX_OUTPUTS][-1]
        stop = min(start + batch_tokens, last_allowed_position + 1)
        batch_positions = logit_positions[planned_count : logit_positions.searchsorted(stop)]
        batch = Batch(logit_targets={index: [] for index in (batch_positions - start).tolist()})
        batch.append_branch(passage.tokens[start:stop], start, sequence=0)
        yield batch
        start = stop
        planned_count += len(batch_positions)


def _score_passage(
    context: Context,
    passage: TokenizedPassage,
    reference_row: Outputs,
    decoded_batches: Iterator[tuple[Batch, Logits]],
) -> Steps[Outputs]:
    """Consume the batches of `passage` from `decoded_batches`, and return its per-token outputs.

    Yields each batch's fraction of the passage. For a candidate, `reference_row` holds the
    reference's outputs on `passage`, and the result is that of `sparse_kl.estimate_kl`. For the
    reference, it is empty, and the result is that of `sparse_kl.summarize_reference_logits`.
    """
    next_tokens = np.array(passage.tokens)[passage.scored_positions]
    reduce_logits: Callable[..., Outputs]
    if reference_row:
        reduce_logits = sparse_kl.estimate_kl
        arguments = [next_tokens, *(reference_row[name] for name in _SUMMARY_OUTPUTS)]
    else:
        random = Random(passage.tokens.tobytes())
        sample_offsets = np.array([1 - random.random() for _ in next_tokens])
        reduce_logits = sparse_kl.summarize_reference_logits
        arguments = [next_tokens, sample_offsets]

    scored_count = 0
    tiles = []
    while scored_count < len(next_tokens):
        batch, logits = next(decoded_batches)
        batch_arguments = [values[scored_count:] for values in arguments]
        reduce_tile = partial(_reduce_tile, reduce_logits, logits, batch_arguments)
        tiles += context.parallel_map(reduce_tile, range(0, len(logits), _TILE_ROWS))
        yield len(batch.tokens) / passage.scored_positions[-1]
        scored_count += len(logits)
    return {name: np.concatenate([tile[name] for tile in tiles]) for name in tiles[0]}


def _reduce_tile(
    reduce_logits: Callable[..., Outputs],
    logits: Logits,
    arguments: list[NDArray[Any]],
    first_row: int,
) -> Outputs:
    """Call `reduce_logits` on _TILE_ROWS rows of `logits` and `arguments`, from `first_row` on."""
    rows = slice(first_row, min(first_row + _TILE_ROWS, len(logits)))
    return reduce_logits(logits[rows], *(values[rows] for values in arguments))


def _convert_rows_to_columns(rows: list[dict[str, Any]]) -> Outputs:
    """Return one array per output name in `rows`. Outputs that are not scalars become ragged."""
    outputs = {}
    for name, first_value in rows[0].items():
        values = [row[name] for row in rows]
        outputs[name] = to_ragged_array(values) if np.ndim(first_value) else np.array(values)
    return outputs
