"""A labelled task: its splits, the sample that is drawn from a split, and that sample's blocks."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, NamedTuple, Self

from gguf_glue.records.blocks import WORK_PER_REPLY, BlockSource, BlockSpan
from gguf_glue.records.conversations import (
    FIELD_SEPARATOR,
    Conversation,
    format_transcript,
    redact_system_messages,
    split_system_message,
)
from gguf_glue.records.origin import DataOrigin
from gguf_glue.records.prompts import PromptSpec

_WORK_PER_PROMPT_TOKEN = 4
_WORK_PER_GENERATED_TOKEN = 8

# A rendered row, or a conversation that ends with the user's message.
ExampleInput = str | Conversation


def serialize_input(example_input: ExampleInput) -> str:
    """Return an example's complete input as one string, including any system message."""
    return example_input if isinstance(example_input, str) else format_transcript(example_input)


def format_display_text(example_input: ExampleInput) -> str:
    """Return an example's input for reports and exports, with its fields on separate lines.

    System messages are private, so they are omitted or redacted.
    """
    if isinstance(example_input, str):
        text = redact_system_messages(example_input)  # --columns can show a list of messages
    else:
        _, messages = split_system_message(example_input)
        text = format_transcript(messages)
    return text.replace(FIELD_SEPARATOR, "\n")


@dataclass(frozen=True)
class TaskSplit:
    """One split of a task, with its prompt and metrics. Nothing here depends on --limit."""

    task_name: str
    name: str  # equals task_name, unless the task has several splits: mnli_matched
    origin: DataOrigin
    is_model_labelled: bool
    row_count: int
    seed: int
    template_name: str
    template_version: int
    prompt: PromptSpec  # the template's first prompt variant
    labels: tuple[str, ...]
    label_values: tuple[float, ...] | None  # in a regression task, each label's numeric value
    metrics: tuple[str, ...]
    official_row_count: int | None = None  # only for a benchmark
    is_labelled: bool = True  # False for a leaderboard's test split
    clean_task: str | None = None  # for an adversarial task, the task that it perturbs
    has_prompt_variants: bool = False
    answer_format: str = ""  # --answers; set only if replies are free-form
    # Two copies of the same data can differ in these, so equality ignores them.
    file_name: str | None = field(default=None, compare=False)  # of a user's task or data file
    title: str = field(default="", compare=False)
    column_options: dict[str, str] = field(default_factory=dict, compare=False)  # such as --label
    content_digest: str = field(default="", compare=False)  # of all rows and the task definition
    max_example_bytes: int = field(default=0, compare=False)

    @property
    def split_name(self) -> str:
        """The name in a results file."""
        return self.name

    @property
    def options(self) -> dict[str, Any]:
        """The values of the prompt options that produced this split, by their Python names."""
        options: dict[str, Any] = {
            "prompt": self.template_name,
            "wordings": "all" if self.has_prompt_variants else 1,
            "shots": len(self.prompt.fewshot_examples),
            "depth": self.prompt.filler_tokens,
            "reasoning_tokens": self.prompt.reasoning_tokens,
        }
        if self.answer_format:
            options["max_tokens"] = self.prompt.max_tokens
        else:
            options["method"] = self.prompt.method
        return options | {"seed": self.seed, "system": self.prompt.system_prompt or None}


@dataclass(frozen=True)
class ExampleMetadata:
    """Per-example data for tasks with per-row choices, free-form answers, units or categories."""

    choices: tuple[str, ...]  # replace the task's labels; for free-form replies, the gold answers
    answers: tuple[str, ...]  # the text that the model must produce to select each choice
    correct_choices: tuple[int, ...]  # indices into `choices`
    tags: tuple[str, ...]  # diagnostic categories
    unit: int  # examples with equal units are scored together, like the answers to one question


class PromptGroup(NamedTuple):
    """Consecutive examples of a block that share one prompt prefix."""

    prompt: PromptSpec
    texts: tuple[str, ...]
    answers: tuple[tuple[str, ...], ...]  # per example; empty if `prompt.answers` applies


@dataclass(frozen=True)
class TaskBlock:
    """Examples that are batched, saved and reused together, as parallel columns."""

    dataset: TaskSplit
    row_indices: tuple[int, ...]
    inputs: tuple[ExampleInput, ...]
    prompts: tuple[PromptSpec, ...]
    answers: tuple[tuple[str, ...], ...] = ()  # empty if the prompts define the answers

    def __len__(self) -> int:
        return len(self.row_indices)

    def slice(self, start: int, stop: int) -> Self:
        """Return the block of the examples from `start` up to `stop`."""
        return replace(
            self,
            row_indices=self.row_indices[start:stop],
            inputs=self.inputs[start:stop],
            prompts=self.prompts[start:stop],
            answers=self.answers[start:stop],
        )

    def group_by_prompt(self) -> Iterator[PromptGroup]:
        """Yield a `PromptGroup` for each sequence of consecutive examples with equal prompts.

        For a conversation, the last message is the text and the earlier ones move into the prompt.
        """
        prompts, texts = [], []
        for prompt, example_input in zip(self.prompts, self.inputs, strict=True):
            if isinstance(example_input, str):
                prompts.append(prompt)
                texts.append(example_input)
            else:
                prompts.append(prompt.with_history(example_input))
                texts.append(example_input[-1].content)
        start = 0
        for prompt, members in groupby(prompts):
            stop = start + len(list(members))
            yield PromptGroup(prompt, tuple(texts[start:stop]), self.answers[start:stop])
            start = stop

    @property
    def max_input_tokens(self) -> int:
        """An upper bound on the tokens of any example and its answer, without the prefix."""
        input_bytes = (len(serialize_input(example).encode()) for example in self.inputs)
        answer_bytes = (len(answer.encode()) for answers in self.answers for answer in answers)
        return max(input_bytes) + max(answer_bytes, default=0)  # a token is at least one byte

    @property
    def estimated_work(self) -> int:
        """The approximate cost of scoring the block, in prompt characters."""
        prefix_work = sum(
            len(prompt.plain_text_prefix) + _WORK_PER_PROMPT_TOKEN * prompt.filler_tokens
            for prompt, _ in groupby(self.prompts)
        )
        input_work = sum(len(serialize_input(example)) for example in self.inputs)
        reply_work = _WORK_PER_GENERATED_TOKEN * self.dataset.prompt.reasoning_tokens
        if self.dataset.prompt.max_tokens:
            reply_work += WORK_PER_REPLY
        return prefix_work + input_work + len(self) * reply_work


@dataclass(frozen=True)
class TaskSample(BlockSource):
    """A prefix of the example order that the seed fixes for a split, as parallel columns.

    With prompt variants that order is infinite: after the last row, rows repeat in new variants.
    """

    split: TaskSplit
    limit: int | None = field(compare=False)  # the --limit that truncated it
    block_sizes: tuple[int, ...]
    prompts: tuple[PromptSpec, ...]  # one per prompt variant
    variant_indices: tuple[int, ...]  # into `prompts`, numbered in order of appearance
    row_indices: tuple[int, ...]
    group_ids: tuple[int, ...] = field(compare=False)  # equal for related or duplicate rows
    gold: tuple[float, ...]  # label ids, or values in a regression task
    inputs: tuple[ExampleInput, ...]
    metadata: tuple[ExampleMetadata, ...] = ()
    row_ids: tuple[int | str | None, ...] = field(default=(), compare=False)  # from an id column

    @property
    def dataset(self) -> TaskSplit:
        return self.split

    @property
    def split_name(self) -> str:
        return self.split.name

    @property
    def is_sampled(self) -> bool:
        """Whether it has fewer examples than the split has rows."""
        return len(self) < self.split.row_count

    def get_choices(self, example_index: int) -> tuple[str, ...]:
        """Return the task's labels or, if it has none, that example's own choices."""
        return self.split.labels or self.metadata[example_index].choices

    def build_blocks(self) -> dict[BlockSpan, TaskBlock]:
        """Return the sample's blocks, in order."""
        prompts = tuple(self.prompts[index] for index in self.variant_indices)
        answers = tuple(example.answers for example in self.metadata if example.answers)
        all_examples = TaskBlock(self.split, self.row_indices, self.inputs, prompts, answers)
        return {span: all_examples.slice(span.start, span.stop) for span in self.spans}

    def take_first(self, count: int, limit: int | None = None) -> Self:
        """Return the first `count` examples, recording `limit` as the --limit that chose them."""
        variant_indices = self.variant_indices[:count]
        return replace(
            self,
            limit=limit,
            block_sizes=self.truncate_block_sizes(count),
            prompts=self.prompts[: variant_indices[-1] + 1],
            variant_indices=variant_indices,
            row_indices=self.row_indices[:count],
            group_ids=self.group_ids[:count],
            gold=self.gold[:count],
            inputs=self.inputs[:count],
            metadata=self.metadata[:count],
            row_ids=self.row_ids[:count],
        )

    def apply_limit(self, limit: int | None) -> Self:
        """Return the first `limit` examples, or every row once if `limit` is None or exceeds that.

        The count is rounded up to complete a group of related rows, but not beyond its block.
        """
        row_count = self.split.row_count
        if limit is None or limit >= row_count:
            return self.take_first(row_count)
        block_end = next((span.stop for span in self.spans if span.stop >= limit), len(self))
        max_count = min(row_count, block_end)
        count = limit
        while count < max_count and self.group_ids[count] == self.group_ids[count - 1]:
            count += 1
        return self.take_first(min(count, max_count), limit)
