"""Score each answer by its log-probability after the prompt."""

import numpy as np

from gguf_glue.engine.batching.blocks import TokenBlock
from gguf_glue.engine.batching.prefix_trees import Batch, plan_scoring
from gguf_glue.engine.batching.sizing import BatchLimits
from gguf_glue.engine.llama.context import Context, Logits
from gguf_glue.engine.llama.model import Model
from gguf_glue.engine.methods.base import Steps
from gguf_glue.engine.methods.decoder import DecoderMethod
from gguf_glue.errors import UsageError
from gguf_glue.records import Outputs, concatenate_outputs


class LogLikelihood(DecoderMethod):
    """Implements --method logits. Outputs `logprobs`, with one column per answer."""

    decodes_all_answers = True

    def set_up(self, model: Model) -> None:
        """Set up as `DecoderMethod`, and raise UsageError if --reasoning-tokens is set."""
        super().set_up(model)
        if self.split.prompt.reasoning_tokens:
            raise UsageError("--reasoning-tokens needs --method generate. Omit --method.")

    def run(self, context: Context, block: TokenBlock, batch_tokens: int) -> Steps[Outputs]:
        """Yield progress in examples, and return `logprobs`, of shape (examples, answers).

        Each entry is the sum of the log-probabilities of an answer's tokens.
        """
        rows = yield from self.run_with_cached_prefixes(
            _score_answers, context, block, batch_tokens
        )
        return build_logprob_outputs(rows)


def add_logprobs(totals: list[Logits], batch: Batch, logprobs: list[Logits]) -> None:
    """Add the log-probability of each target token of `batch` to `totals[example][answer]`.

    `logprobs` has one element per row of logits, in the shape of `batch.get_target_tokens()`.
    """
    for row, token_index in zip(logprobs, sorted(batch.logit_targets), strict=True):
        targets = batch.logit_targets[token_index]
        for (example, answer, _), logprob in zip(targets, row, strict=True):
            totals[example][answer] += logprob


def build_logprob_outputs(rows: list[Logits]) -> Outputs:
    """Return the `logprobs` output for one row per example, padding rows with fewer answers."""
    return {"logprobs": concatenate_outputs([row[np.newaxis] for row in rows])}


def _score_answers(context: Context, block: TokenBlock, limits: BatchLimits) -> Steps[list[Logits]]:
    """Return, per example of `block`, an array with the total log-probability of each answer.

    Yields each batch's progress, in fractional examples. `block.prefix` must already be in the KV
    cache.
    """
    target_count = sum(len(answer) for answers in block.answers for answer in answers)
    examples_per_target = len(block.prompts) / target_count
    totals = [np.zeros(len(answers), dtype=np.float32) for answers in block.answers]
    batches = plan_scoring(block, limits)
    for batch, logits in context.decode_batches(batches, context.reset_kv_cache):
        target_tokens = batch.get_target_tokens()
        add_logprobs(totals, batch, context.compute_target_logprobs(logits, target_tokens))
        yield examples_per_target * sum(map(len, target_tokens))
    return totals
