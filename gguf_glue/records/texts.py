"""A text for --text: the corpus, the sample of its passages, and that sample's blocks."""

from dataclasses import dataclass, field, replace
from typing import Self, cast

from gguf_glue.records.blocks import WORK_PER_REPLY, BlockSource, BlockSpan
from gguf_glue.records.conversations import Conversation, serialize_conversation
from gguf_glue.records.origin import DataOrigin
from gguf_glue.records.outputs import Outputs

_WORK_PER_TOKEN = 4

TokenChunk = tuple[int, ...]  # consecutive tokens of plain text, in the reference's vocabulary
Passage = TokenChunk | Conversation


@dataclass(frozen=True)
class TextCorpus:
    """Unlabelled text on which KL divergence is measured. Nothing here depends on --text-tokens."""

    name: str
    origin: DataOrigin
    passage_count: int
    seed: int
    content_digest: str
    chunk_tokens: int | None  # the length of each chunk of plain text; None for conversations
    system_prompt: str = ""  # replaces each conversation's system message
    # Two copies of the same text can differ in these, so equality ignores them.
    file_name: str | None = field(default=None, compare=False)  # of a user's file
    max_example_bytes: int = field(default=0, compare=False)  # of the longest conversation
    # Identifies the scoring version and, for a candidate, the reference run. It is part of the
    # results file's name, so that KL against different references is saved in different files.
    cache_salt: str = field(default="", compare=False)

    @property
    def split_name(self) -> str:
        """The name in a results file. It has a prefix because a task can have the same name."""
        return f"text {self.name}"


@dataclass(frozen=True)
class TextBlock:
    """Passages that are scored, saved and reused together."""

    dataset: TextCorpus
    row_indices: tuple[int, ...]  # a chunk's index, or a conversation's line number
    passages: tuple[Passage, ...]
    reference_outputs: Outputs  # empty if the model is the reference

    def __len__(self) -> int:
        return len(self.passages)

    def slice(self, start: int, stop: int) -> Self:
        """Return the block of the passages from `start` up to `stop`."""
        outputs = {name: rows[start:stop] for name, rows in self.reference_outputs.items()}
        return replace(
            self,
            row_indices=self.row_indices[start:stop],
            passages=self.passages[start:stop],
            reference_outputs=outputs,
        )

    @property
    def max_input_tokens(self) -> int:
        """An upper bound on the tokens of any passage."""
        return self.dataset.chunk_tokens or max(self._measure_conversation_bytes())

    @property
    def estimated_work(self) -> int:
        """The approximate cost of scoring the block, in prompt characters."""
        if self.dataset.chunk_tokens:
            return len(self) * self.dataset.chunk_tokens * _WORK_PER_TOKEN
        return len(self) * WORK_PER_REPLY + sum(self._measure_conversation_bytes())

    def _measure_conversation_bytes(self) -> list[int]:
        """Return each conversation's size as JSON, whose keys allow for a template's markup."""
        conversations = cast(tuple[Conversation, ...], self.passages)
        return [len(serialize_conversation(messages).encode()) for messages in conversations]


@dataclass(frozen=True)
class TextSample(BlockSource):
    """A prefix of the passage order that the seed fixes for a corpus, as parallel columns."""

    corpus: TextCorpus
    token_limit: int | None = field(compare=False)  # --text-tokens; None for all
    block_sizes: tuple[int, ...]
    row_indices: tuple[int, ...]  # a chunk's index, or a conversation's line number
    group_ids: tuple[int, ...] = field(compare=False)  # equal for duplicate passages
    passages: tuple[Passage, ...]
    # For a candidate, the reference's outputs on the same passages.
    reference_outputs: Outputs = field(default_factory=dict, compare=False)

    @property
    def dataset(self) -> TextCorpus:
        return self.corpus

    @property
    def split_name(self) -> str:
        return self.corpus.split_name

    @property
    def is_sampled(self) -> bool:
        """Whether it leaves out some of the corpus."""
        return len(self) < self.corpus.passage_count

    def build_blocks(self) -> dict[BlockSpan, TextBlock]:
        """Return the sample's blocks, in order."""
        all_passages = TextBlock(
            self.corpus, self.row_indices, self.passages, self.reference_outputs
        )
        return {span: all_passages.slice(span.start, span.stop) for span in self.spans}

    def take_first(self, count: int, token_limit: int | None) -> Self:
        """Return the first `count` passages with this `token_limit`, and no `reference_outputs`."""
        return replace(
            self,
            token_limit=token_limit,
            block_sizes=self.truncate_block_sizes(count),
            row_indices=self.row_indices[:count],
            group_ids=self.group_ids[:count],
            passages=self.passages[:count],
            reference_outputs={},
        )
