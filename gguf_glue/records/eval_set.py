"""The examples of one run, and the stages at which a comparison may stop early."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

from gguf_glue.records.blocks import BlockSpan
from gguf_glue.records.tasks import TaskBlock, TaskSample
from gguf_glue.records.texts import TextBlock, TextSample

Sample = TaskSample | TextSample
Block = TaskBlock | TextBlock
LimitOption = int | Literal["all"] | None  # the value of --limit; None enables early stopping

DEFAULT_CONFIDENCE_LEVEL = 0.95  # for a fixed sample size
# Each interim analysis is another chance of a type I error, so early stopping uses higher levels.
_INTERIM_CONFIDENCE_LEVEL = 0.99
_FINAL_CONFIDENCE_LEVEL = 0.96
_MAX_TASKS_FOR_LARGE_STAGES = 3


def get_stage_block_counts(task_count: int) -> tuple[int, ...]:
    """Return the cumulative number of blocks per split at each stage of early stopping.

    A small `task_count` gets larger stages.
    """
    return (2, 3, 5, 9) if task_count <= _MAX_TASKS_FOR_LARGE_STAGES else (1, 2, 3, 5)


@dataclass(frozen=True)
class EvalSet:
    """The task samples and text samples on which one model is scored."""

    task_samples: tuple[TaskSample, ...]
    text_samples: tuple[TextSample, ...] = ()  # the same at every stage and for every --limit
    early_stopping: bool = False  # enabled for a comparison without --limit
    confidence_level: float = DEFAULT_CONFIDENCE_LEVEL
    is_interim: bool = False  # whether it is a stage before the last that early stopping allows

    @property
    def all_samples(self) -> tuple[Sample, ...]:
        return (*self.task_samples, *self.text_samples)

    @property
    def task_names(self) -> list[str]:
        return list(dict.fromkeys(sample.split.task_name for sample in self.task_samples))

    @property
    def example_count(self) -> int:
        """The number of task examples. A row counts once per prompt variant that it appears in."""
        return sum(len(sample) for sample in self.task_samples)

    @property
    def limit(self) -> int | None:
        """The --limit that truncated the task samples, or None if none was truncated."""
        return max((sample.limit for sample in self.task_samples if sample.limit), default=None)

    @property
    def limit_option(self) -> LimitOption:
        """The value of --limit that reproduces this eval set in a comparison."""
        return None if self.early_stopping else self.limit or "all"

    @property
    def token_limit(self) -> int | None:
        """The --text-tokens that the text samples share; None for all tokens, or without texts."""
        return self.text_samples[0].token_limit if self.text_samples else None

    @cached_property
    def blocks(self) -> dict[BlockSpan, Block]:
        blocks: dict[BlockSpan, Block] = {}
        for sample in self.all_samples:
            blocks.update(sample.build_blocks())
        return blocks

    def get_task_samples(self, task_name: str | None) -> list[TaskSample]:
        """Return one sample per split of `task_name`, or of every task if it is None."""
        samples = self.task_samples
        return [sample for sample in samples if task_name in (sample.split.task_name, None)]

    def apply_limit(self, limit: int | None) -> "EvalSet":
        """Return the fixed-size eval set for --limit `limit`, or for all rows if it is None."""
        task_samples = tuple(sample.apply_limit(limit) for sample in self.task_samples)
        return EvalSet(task_samples, self.text_samples)

    def intersect(self, other: Self) -> Self:
        """Return this eval set with each task sample truncated to its length in `other`.

        Splits that `other` lacks, and the texts, are kept whole. The early stopping fields and the
        confidence level are those of `other`.
        """
        other_samples = {sample.split_name: sample for sample in other.task_samples}
        task_samples = []
        for sample in self.task_samples:
            other_sample = other_samples.get(sample.split_name, sample)
            if len(other_sample) <= len(sample):
                sample = sample.take_first(len(other_sample), other_sample.limit)
            task_samples.append(sample)
        return replace(other, task_samples=tuple(task_samples), text_samples=self.text_samples)

    @cached_property
    def stages(self) -> list["EvalSet"]:
        """The growing prefixes of this eval set after which a comparison may stop.

        Each has the confidence level for its stage. Without `early_stopping` the list is `[self]`.
        It ends early if this eval set has no more examples, as can happen with a saved run.
        """
        if not self.early_stopping:
            return [self]
        stages: list[EvalSet] = []
        block_counts = get_stage_block_counts(len(self.task_names))
        for block_count in block_counts:
            samples = tuple(
                sample.take_first(sum(sample.block_sizes[:block_count]))
                for sample in self.task_samples
            )
            can_grow = any(s.is_sampled or s.split.has_prompt_variants for s in samples)
            is_final = block_count == block_counts[-1] or not can_grow
            if is_final:
                level = _FINAL_CONFIDENCE_LEVEL if stages else DEFAULT_CONFIDENCE_LEVEL
            else:
                level = _INTERIM_CONFIDENCE_LEVEL
            stages.append(
                replace(self, task_samples=samples, confidence_level=level, is_interim=not is_final)
            )
            if is_final or stages[-1].example_count == self.example_count:
                break
        return stages
