"""The base class of the methods for causal decoders: a cached prefix, and batches after it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import ClassVar, TypeVar

from gguf_glue.engine.batching.blocks import TokenBlock
from gguf_glue.engine.batching.passages import split_by_passage
from gguf_glue.engine.batching.sizing import (
    BatchLimits,
    Workload,
    get_decoder_context_params,
    get_decoder_limits,
)
from gguf_glue.engine.footprint import measure_decoder_footprint
from gguf_glue.engine.llama.context import Context
from gguf_glue.engine.llama.model import Model
from gguf_glue.engine.methods.base import Steps
from gguf_glue.engine.methods.task_method import TaskMethod
from gguf_glue.engine.prompt.chat_template import load_chat_template
from gguf_glue.engine.prompt.tokenizer import PromptTokenizer
from gguf_glue.records import Footprint, PromptGroup, PromptSpec, Settings

ResultT = TypeVar("ResultT")
# Returns one result per example of a block whose prefix is already in the KV cache.
_ExampleScorer = Callable[[Context, TokenBlock, BatchLimits], Steps[Sequence[ResultT]]]


def require_causal_decoder(model: Model) -> None:
    """Raise unless `model` generates text autoregressively."""
    if model.is_diffusion:
        raise model.build_unsupported_error("diffusion")
    if model.has_encoder or model.get_hyperparameter("attention.causal") == "false":
        raise model.build_unsupported_error("encoder")
    if int(model.get_hyperparameter("pooling_type") or 0) > 0:
        raise model.build_unsupported_error("embedding or reranking")


class DecoderMethod(TaskMethod):
    """For models that generate text, so that examples can share a prefix in the KV cache."""

    kind = "decoder"
    decodes_all_answers: ClassVar[bool]  # False if only the generated answer is decoded

    def set_up(self, model: Model) -> None:
        """Raise unless `model` is a causal decoder. Load its chat template if it is needed."""
        require_causal_decoder(model)
        uses_template = self.split.prompt.uses_chat_template
        self._template = load_chat_template(self.vocabulary) if uses_template else None
        self._get_tokenizer = lru_cache(maxsize=1)(self._create_tokenizer)

    def tokenize_group(self, group: PromptGroup) -> TokenBlock:
        return self._get_tokenizer(group.prompt).tokenize_examples(group.texts, group.answers)

    get_context_params = staticmethod(get_decoder_context_params)

    def measure_footprint(self, model: Model, example: TokenBlock, settings: Settings) -> Footprint:
        return measure_decoder_footprint(model, example.prefix + example.prompts[0], settings)

    def run_with_cached_prefixes(
        self,
        score_examples: _ExampleScorer[ResultT],
        context: Context,
        block: TokenBlock,
        batch_tokens: int,
    ) -> Steps[list[ResultT]]:
        """Yield the progress of `score_examples`, and return its result per example, in order.

        `score_examples` is called on subsets of `block`, each with its prefix and any shared
        passage in the KV cache. Prompt variants are instead scored in one call with no cached
        prefix, if the model supports prefix trees and the variants have one reasoning spec.
        """
        workload = Workload.from_block(block, context.params.supports_trees)
        limits = get_decoder_limits(workload, batch_tokens)
        has_one_reasoning_spec = all(
            group.reasoning == block.reasoning for group in block.prompt_groups
        )
        if block.prompt_groups and limits.supports_trees and has_one_reasoning_spec:
            # Prompt variants fill the same batches, and each batch reuses the previous one's
            # tokens. `block.prefix` is empty, since each prompt starts with its variant's prefix.
            context.set_prefix(block.prefix, block.prefix)
            limits = replace(limits, allow_carryover=True)
            return list((yield from score_examples(context, block, limits)))

        results: list[ResultT] = []
        for group in block.prompt_groups or [block]:
            result_by_example: dict[int, ResultT] = {}
            subsets = split_by_passage(group, limits, branching=self.decodes_all_answers)
            for examples, passage in subsets:
                context.set_prefix(group.prefix, passage)
                subset = group.select_examples(examples, skip=len(passage))
                subset_results = yield from score_examples(context, subset, limits)
                result_by_example.update(zip(examples, subset_results, strict=True))
            results += (result_by_example[example] for example in range(len(group.prompts)))
        return results

    def _create_tokenizer(self, spec: PromptSpec) -> PromptTokenizer:
        """Return a tokenizer for the examples that use the prompt variant `spec`."""
        return PromptTokenizer(
            self.vocabulary, spec, self._template, terminate_answers=self.decodes_all_answers
        )
