"""What every peer receives and returns: its configuration, one task's prompts, and a timing."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Self

from tokenization import list_full_prompts

from gguf_glue.engine.batching.blocks import TokenBlock
from gguf_glue.records import Settings

TokenIds = list[int]


@dataclass(frozen=True)
class PeerConfig:
    """The model and the settings of gguf-glue's run, which a peer must match."""

    model_path: Path
    settings: Settings
    max_sequence_tokens: int  # an upper bound for any prompt together with its answer

    @property
    def llama_cpp_options(self) -> list[str]:
        """The command-line options that llama-bench and llama-server have in common."""
        return [
            *("-m", str(self.model_path)),
            *("-fa", "on"),
            *("-b", str(self.settings.batch_tokens)),
            *("-ub", str(self.settings.batch_tokens)),
            *("-t", str(self.settings.threads)),
            *("-ngl", str(self.settings.gpu_layers)),
        ]


@dataclass(frozen=True)
class PeerResult:
    """A peer's time and agreement on one task."""

    seconds: float  # extrapolated to all of the task's examples
    label_matches: list[bool]  # for each timed example, whether the peer chose gguf-glue's label


@dataclass(frozen=True)
class TaskWorkload:
    """One task's prompts, sorted by their tokens to maximize the hits of a prefix cache."""

    prompts: list[TokenIds]
    expected_labels: list[int]  # gguf-glue's prediction for each prompt
    answers: list[TokenIds]  # in label order
    prefix_tokens: int  # the length of the prefix that all prompts share
    uses_generation: bool  # whether the run had --method generate
    example_fraction: float  # the fraction of the task's examples that `prompts` holds

    @classmethod
    def from_blocks(
        cls,
        blocks: list[TokenBlock],
        predicted_labels: list[int],
        max_examples: int | None,
        *,
        uses_generation: bool,
    ) -> Self:
        """Return the workload of the first `max_examples` examples, or of all if that is None.

        gguf-glue orders examples randomly, so the first ones are an unbiased sample.
        """
        all_examples = list(zip(list_full_prompts(blocks), predicted_labels, strict=True))
        examples = sorted(all_examples[:max_examples])
        return cls(
            prompts=[prompt for prompt, _ in examples],
            expected_labels=[label for _, label in examples],
            answers=[list(answer) for answer in blocks[0].answers[0]],
            prefix_tokens=len(blocks[0].prefix),
            uses_generation=uses_generation,
            example_fraction=len(examples) / len(all_examples),
        )

    @property
    def max_answer_tokens(self) -> int:
        return max(map(len, self.answers))

    @property
    def max_sequence_tokens(self) -> int:
        return max(map(len, self.prompts)) + self.max_answer_tokens

    @property
    def first_answer_tokens(self) -> TokenIds:
        """The first token of each answer. Peers do not have to score the later tokens."""
        return [answer[0] for answer in self.answers]

    def time_predictions(
        self, predict_labels: Callable[[list[TokenIds]], list[int]], sample_size: int = 0
    ) -> PeerResult:
        """Time `predict_labels` on `sample_size` prompts (0 for all), and extrapolate by tokens.

        Sample only for a peer without a prefix cache, whose time is proportional to the tokens.
        """
        indices = self._select_sample(sample_size)
        prompts = [self.prompts[index] for index in indices]
        start_time = perf_counter()
        labels = predict_labels(prompts)
        seconds = perf_counter() - start_time
        scale = sum(map(len, self.prompts)) / sum(map(len, prompts)) / self.example_fraction
        label_matches = [
            label == self.expected_labels[index]
            for index, label in zip(indices, labels, strict=True)
        ]
        return PeerResult(seconds * scale, label_matches)

    def _select_sample(self, sample_size: int) -> list[int]:
        """Return the indices of `sample_size` prompts of about median length, or of all for 0.

        Similar lengths keep the padding in a batch small.
        """
        indices = list(range(len(self.prompts)))
        if not 0 < sample_size < len(indices):
            return indices
        indices.sort(key=lambda index: len(self.prompts[index]))
        start = (len(indices) - sample_size) // 2
        return indices[start : start + sample_size]
