"""Base classes for the methods that score a labelled task."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from gguf_glue import defaults
from gguf_glue.common.formatting import truncate_text
from gguf_glue.engine.batching.blocks import TokenBlock
from gguf_glue.engine.batching.sizing import MAX_SEQUENCES, ContextParams, Workload
from gguf_glue.engine.footprint import measure_min_seconds
from gguf_glue.engine.llama.context import Context
from gguf_glue.engine.llama.devices import describe_host
from gguf_glue.engine.llama.model import Model
from gguf_glue.engine.llama.vocabulary import Vocabulary
from gguf_glue.engine.methods.base import Method, find_longest_row
from gguf_glue.errors import GlueError, UsageError
from gguf_glue.records import (
    Footprint,
    ModelFile,
    ModelKind,
    PromptGroup,
    Settings,
    TaskBlock,
    TaskSplit,
    format_display_text,
)

_MAX_QUOTED_CHARACTERS = 60


class TaskMethod(Method[TaskBlock]):
    """Scores one task split. `analysis/predictions.py` lists the outputs that it can return."""

    kind: ClassVar[ModelKind]  # of the models that it supports
    name: ClassVar[str] = defaults.METHOD  # the value of --method that selects it
    default_options: ClassVar[dict[str, object]] = {}  # apply unless the user sets them

    def __init__(self, file: ModelFile, vocabulary: Vocabulary, split: TaskSplit) -> None:
        """Store `split`, and call `set_up` with the model of `vocabulary`.

        Raises UsageError if a classifier lacks the classifier prompt, or another model has it.
        """
        super().__init__(file, vocabulary)
        self.split = split
        needs_classifier_prompt = self.default_options.get("prompt") == defaults.CLASSIFIER_PROMPT
        if needs_classifier_prompt != (split.template_name == defaults.CLASSIFIER_PROMPT):
            verb = "needs" if needs_classifier_prompt else "cannot take"
            raise UsageError(
                f"{file.path} is a {file.kind} model, and {verb} --prompt "
                f"{defaults.CLASSIFIER_PROMPT}. Score classifiers in a separate command."
            )
        self.set_up(vocabulary.model)

    @abstractmethod
    def set_up(self, model: Model) -> None:
        """Raise if the method does not support `model` or the prompt. No weights are loaded."""

    @abstractmethod
    def tokenize_group(self, group: PromptGroup) -> TokenBlock:
        """Return the tokens of examples that share one prefix. Must be thread-safe."""

    def tokenize_block(self, block: TaskBlock) -> TokenBlock:
        """Tokenize `block` by prompt variant, and return the groups concatenated.

        Raises GlueError if --depth alone, or any example, exceeds `max_input_tokens`.
        """
        filler_tokens = self.split.prompt.filler_tokens
        if filler_tokens > self.max_input_tokens:
            raise self.build_length_error(
                "--depth alone", filler_tokens, self._format_length_remedy()
            )
        groups = [self.tokenize_group(group) for group in block.group_by_prompt()]
        tokens = TokenBlock.concatenate(groups)
        if tokens.max_example_tokens > self.max_input_tokens:
            subject = f"The prompt for {self.split.name} row {find_longest_row(block, tokens)}"
            raise self.build_length_error(
                subject, tokens.max_example_tokens, self._format_length_remedy()
            )
        return tokens

    def describe_example(self, block: TaskBlock, index: int) -> str:
        text = truncate_text(format_display_text(block.inputs[index]), _MAX_QUOTED_CHARACTERS)
        return f"{self.split.name} row {block.row_indices[index]} ({text!r})"

    def estimate_workload(self, blocks: Sequence[TaskBlock]) -> Workload:
        """Return the dataset's workload, and raise if an example is too long.

        Also raises if two fixed answers have the same tokens. With prompt variants or
        conversations, the prefix counts as part of each prompt.
        """
        self._require_distinct_answers(blocks[0])
        workload = super().estimate_workload(blocks)
        if self.split.has_prompt_variants or self.split.prompt.has_conversations:
            # Such blocks have no common prefix: each prompt starts with its own.
            total_tokens = workload.prefix_tokens + workload.prompt_tokens
            return replace(workload, prefix_tokens=0, prompt_tokens=total_tokens)
        return workload

    def _require_distinct_answers(self, block: TaskBlock) -> None:
        """Raise if two of the task's fixed answers have the same tokens."""
        answers = self.tokenize_block(block.slice(0, 1)).answers[0]
        if self.split.labels and len({bytes(answer) for answer in answers}) < len(answers):
            raise GlueError(
                f"Two answers of {self.split.task_name} have the same tokens in {self.file.path}. "
                "Set distinct `answers` in a task file."
            )

    def _format_length_remedy(self) -> str:
        """Return error message advice: omit the task, or the best way to shorten its prompts."""
        prompt = self.split.prompt
        if prompt.filler_tokens:
            change = "use a smaller --depth"
        elif prompt.reasoning_tokens:
            change = "use fewer --reasoning-tokens"
        elif prompt.max_tokens:
            change = "use fewer --max-tokens"
        elif prompt.fewshot_examples:
            change = "use fewer --shots"
        else:
            change = "shorten that row"
        return f"Leave {self.split.task_name} out, or {change}"


class EncoderMethod(TaskMethod):
    """For models that encode a complete prompt in one pass, so that no prefix can be shared."""

    def set_up(self, model: Model) -> None:
        """Raise UsageError if the prompt uses --depth or --reasoning-tokens."""
        if self.split.prompt.filler_tokens or self.split.prompt.reasoning_tokens:
            raise UsageError(
                f"--depth and --reasoning-tokens require a decoder model, and {model.path} has "
                f"the model kind {self.kind!r}. Omit these options."
            )

    @staticmethod
    def get_context_params(workload: Workload, batch_tokens: int) -> ContextParams:
        """Return context parameters whose single ubatch holds any prompt with its answer."""
        max_tokens = max(batch_tokens, workload.prompt_tokens + workload.reply_tokens)
        return ContextParams(
            kv_cells=max_tokens,
            max_batch_tokens=max_tokens,
            ubatch_tokens=max_tokens,
            max_sequences=MAX_SEQUENCES,
            max_outputs=max_tokens,
        )

    def measure_footprint(self, model: Model, example: TokenBlock, settings: Settings) -> Footprint:
        """Return the size of `model`'s weights and the time to score `example`."""
        batch_tokens = settings.batch_tokens
        workload = Workload.from_block(example, model.supports_trees)
        params = self.get_context_params(workload, batch_tokens)
        with Context(model, params, settings.kv_type, settings.threads) as context:
            latency_seconds = measure_min_seconds(
                lambda: list(self.run(context, example, batch_tokens))
            )
        return Footprint(
            context=0,
            memory_bytes=model.weight_bytes,
            latency_seconds=latency_seconds,
            generated_tokens_per_second=None,
            computer=describe_host(),
        )
