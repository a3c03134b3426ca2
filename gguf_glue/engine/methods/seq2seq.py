"""Score a T5 model: the encoder processes the prompt, and the decoder scores each answer."""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np

from gguf_glue.engine.batching.blocks import TokenBlock, Tokens, terminate_prefix_answers
from gguf_glue.engine.batching.prefix_trees import Batch, plan_scoring
from gguf_glue.engine.batching.sizing import BatchLimits, ContextParams, Workload
from gguf_glue.engine.llama.context import Context
from gguf_glue.engine.llama.model import Model
from gguf_glue.engine.methods.base import Steps
from gguf_glue.engine.methods.loglikelihood import add_logprobs, build_logprob_outputs
from gguf_glue.engine.methods.task_method import EncoderMethod
from gguf_glue.records import Outputs, PromptGroup

# T5's positions are relative, so the 512 in its metadata is no limit. Flan-T5 was tuned on 2,048.
_MAX_INPUT_TOKENS = 2048


class Seq2Seq(EncoderMethod):
    """Implements --method logits for T5. Outputs `logprobs`, with one column per answer."""

    kind = "encoder-decoder"
    # The encoder would process the few-shot examples again for every example.
    default_options: ClassVar[dict[str, object]] = {"shots": 0}

    def set_up(self, model: Model) -> None:
        """Extend the input limit to at least _MAX_INPUT_TOKENS, and compute the logit scale.

        Raises ModelError unless `model` is a T5, and UsageError for --depth or --reasoning-tokens.
        """
        if model.architecture != "t5":
            raise model.build_unsupported_error("encoder")
        super().set_up(model)
        self.max_input_tokens = max(self.max_input_tokens, _MAX_INPUT_TOKENS)
        self._eos = array("i", [self.vocabulary.eos])
        # The original T5, whose feed-forward layers have no gate, scales its last hidden state by
        # 1 / sqrt(d_model). llama.cpp omits that step.
        is_gated = any("ffn_gate" in name for name in self.file.tensor_bytes)
        embedding_length = int(model.get_hyperparameter("embedding_length") or 1)
        self._logit_scale = 1.0 if is_gated else embedding_length**-0.5

    def tokenize_group(self, group: PromptGroup) -> TokenBlock:
        """Return each example as a complete plain-text prompt that ends in EOS, with its answers.

        The block's shared prefix is empty.
        """
        spec = group.prompt
        prefix = spec.plain_text_prefix
        prompts = [
            self.vocabulary.tokenize(prefix + text + spec.answer_prefix) + self._eos
            for text in group.texts
        ]
        if group.answers:
            answers = [self._tokenize_answers(example_answers) for example_answers in group.answers]
        else:
            answers = [self._tokenize_answers(spec.answers)] * len(prompts)
        return TokenBlock(array("i"), prompts, answers)

    @staticmethod
    def get_context_params(workload: Workload, batch_tokens: int) -> ContextParams:
        """Return `EncoderMethod`'s context parameters, with flash attention disabled."""
        # With flash attention, llama.cpp aborts on T5's position bias.
        params = EncoderMethod.get_context_params(workload, batch_tokens)
        return replace(params, disable_flash_attention=True)

    def run(self, context: Context, block: TokenBlock, batch_tokens: int) -> Steps[Outputs]:
        """Encode each prompt of `block`, and return its answers' total `logprobs`.

        `logprobs` has the shape (examples, answers). Yields the number of examples in each batch,
        and clears the KV cache before each.
        """
        start_token = context.model.decoder_start_token
        totals = [np.zeros(len(answers), dtype=np.float32) for answers in block.answers]
        for encoder_batch, decoder_batch in _plan_batch_pairs(block, start_token, batch_tokens):
            context.clear()
            context.encode(encoder_batch)
            logits = context.decode(decoder_batch) * self._logit_scale
            logprobs = context.compute_target_logprobs(logits, decoder_batch.get_target_tokens())
            add_logprobs(totals, decoder_batch, logprobs)
            yield len(set(decoder_batch.examples))
        return build_logprob_outputs(totals)

    def _tokenize_answers(self, answers: Sequence[str]) -> list[Tokens]:
        """Return each answer's tokens, ending in EOS if it is empty or a prefix of another."""
        tokens = [self.vocabulary.tokenize(answer) or self._eos for answer in answers]
        return terminate_prefix_answers(tokens, self._eos)


def _plan_batch_pairs(
    block: TokenBlock, decoder_start_token: int, batch_tokens: int
) -> Iterator[tuple[Batch, Batch]]:
    """Yield pairs of an encoder batch with prompts and a decoder batch with their answers.

    A prompt's tokens belong to the sequences of all its answers.
    """
    limits = BatchLimits(batch_tokens)
    decoder_prompt = array("i", [decoder_start_token])
    encoder_batch = Batch()
    decoder_batch = Batch()
    for example, prompt in enumerate(block.prompts):
        decoder_block = replace(block.select_examples([example]), prompts=[decoder_prompt])
        for answer_tree in plan_scoring(decoder_block, limits):
            sequence_count = len(answer_tree.examples)
            exceeds_limits = (
                len(encoder_batch.tokens) + len(prompt) > limits.max_tokens
                or len(decoder_batch.tokens) + len(answer_tree.tokens) > limits.max_tokens
                or len(decoder_batch.examples) + sequence_count > limits.max_sequences
            )
            if encoder_batch.tokens and exceeds_limits:
                yield encoder_batch, decoder_batch
                encoder_batch = Batch()
                decoder_batch = Batch()
            first_sequence = len(decoder_batch.examples)
            encoder_batch.append_branch(prompt, 0, first_sequence, owners=sequence_count)
            decoder_batch.append_batch(answer_tree, example)
    yield encoder_batch, decoder_batch
