"""Generate many replies at once. Each batch advances every unfinished reply by one step."""

from collections.abc import Generator, Sequence
from typing import Generic, TypeVar

from gguf_glue.engine.batching.blocks import TokenBlock, Tokens
from gguf_glue.engine.batching.prefix_trees import Batch, plan_prompts
from gguf_glue.engine.batching.sizing import BatchLimits
from gguf_glue.engine.batching.slots import SlotScheduler
from gguf_glue.engine.llama.context import Context, Logits
from gguf_glue.engine.methods.base import Steps

ReplyT = TypeVar("ReplyT")
# A coroutine for one example. It yields tokens to decode, starting with its prompt, is sent the
# logits that follow them, and returns the reply.
TokenGenerator = Generator[Tokens, Logits, ReplyT]


def generate_batch(
    context: Context,
    block: TokenBlock,
    limits: BatchLimits,
    generators: Sequence[TokenGenerator[ReplyT]],
) -> Steps[list[ReplyT]]:
    """Run one of `generators` per example of `block`, looping over as many batches as needed.

    After each decode step, yields the number of replies that finished in it. Returns all replies in
    example order. Batching is static: all replies of one batch of prompts finish before the next
    batch starts. `block.prefix` must already be in the KV cache.
    """
    pool = _GeneratorPool(context, generators)
    sequence_lengths = [len(prompt) for prompt in block.prompts]
    for batch in plan_prompts(block, limits):
        context.reset_kv_cache(batch)
        sequence_by_example = {example: sequence for sequence, example in enumerate(batch.examples)}
        row_by_example = {  # equal prompts share a row of logits
            example: row
            for row, token_index in enumerate(sorted(batch.logit_targets))
            for example, _, _ in batch.logit_targets[token_index]
        }
        while row_by_example:
            next_tokens = pool.advance(context.decode(batch), row_by_example)
            batch = Batch()
            for example, tokens in next_tokens.items():
                sequence = sequence_by_example[example]
                batch.append_branch_with_logits(tokens, sequence_lengths[example], sequence)
                sequence_lengths[example] += len(tokens)
            yield len(row_by_example) - len(next_tokens)
            row_by_example = {example: row for row, example in enumerate(next_tokens)}
    return pool.get_replies()


def generate_with_continuous_batching(
    context: Context,
    block: TokenBlock,
    limits: BatchLimits,
    kv_cells: int,
    generators: Sequence[TokenGenerator[ReplyT]],
) -> Steps[list[ReplyT]]:
    """Run one of `generators` per example of `block`, within a budget of `kv_cells`.

    After each decode step, yields the number of replies that finished in it. Returns all replies in
    example order. A finished reply's sequence is given to the next example at once, which suits
    long replies. The KV cache is cleared before and after.
    """
    context.clear()
    pool = _GeneratorPool(context, generators)
    scheduler = SlotScheduler(block, limits, kv_cells, context)
    while scheduled := scheduler.build_next_batch():
        batch, examples = scheduled
        row_by_example = {example: row for row, example in enumerate(examples)}
        next_tokens = pool.advance(context.decode(batch), row_by_example)
        scheduler.advance(next_tokens)
        yield len(examples) - len(next_tokens)
    context.clear()
    return pool.get_replies()


class _GeneratorPool(Generic[ReplyT]):
    """Advances one token generator per example, and collects their replies."""

    def __init__(self, context: Context, generators: Sequence[TokenGenerator[ReplyT]]) -> None:
        """Start each of `generators`, discarding the prompt that it yields first."""
        self._context = context
        self._generators = generators
        self._replies: dict[int, ReplyT] = {}
        for generator in generators:
            next(generator)  # discard its prompt, which the caller takes from the block

    def advance(self, logits: Logits, row_by_example: dict[int, int]) -> dict[int, Tokens]:
        """Send each example its row of `logits`. Return the unfinished examples' next tokens.

        A finished example's reply is stored for `get_replies`. Raises NonFiniteError if a row's
        maximum is NaN or infinite.
        """
        examples = list(row_by_example)

        def send_logits(index: int) -> "Tokens | None":
            """Return the next tokens of `examples[index]`, or store its reply and return None."""
            example = examples[index]
            row = logits[row_by_example[example]]
            self._context.require_finite(row.max())
            try:
                return self._generators[example].send(row)
            except StopIteration as stop:
                self._replies[example] = stop.value
                return None

        results = self._context.parallel_map(send_logits, range(len(examples)))
        pairs = zip(examples, results, strict=True)
        return {example: tokens for example, tokens in pairs if tokens is not None}

    def get_replies(self) -> list[ReplyT]:
        """Return the replies in example order, once every generator has finished."""
        return [self._replies[example] for example in range(len(self._generators))]
