"""The interface of a scoring method, for tasks and for texts."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import Generic, TypeVar, cast

from gguf_glue.engine.batching.blocks import TokenBlock
from gguf_glue.engine.batching.sizing import ContextParams, Workload
from gguf_glue.engine.llama.context import Context
from gguf_glue.engine.llama.model import Model
from gguf_glue.engine.llama.vocabulary import Vocabulary
from gguf_glue.errors import GlueError
from gguf_glue.records import Footprint, ModelFile, Outputs, Settings, TaskBlock, TextBlock

BlockT = TypeVar("BlockT", TaskBlock, TextBlock)
ResultT = TypeVar("ResultT")
# A computation that yields each step's progress, in examples, and returns its result.
Steps = Generator[float, None, ResultT]

# English has about four bytes per token. If this underestimates, the job enlarges its context.
_BYTES_PER_TOKEN = 3


class Method(ABC, Generic[BlockT]):
    """One way to score one dataset's blocks with one model."""

    def __init__(self, file: ModelFile, vocabulary: Vocabulary) -> None:
        self.file = file
        self.vocabulary = vocabulary
        self.max_input_tokens = vocabulary.model.trained_context

    @abstractmethod
    def tokenize_block(self, block: BlockT) -> TokenBlock:
        """Return the block's tokens. Raise if an example exceeds `max_input_tokens`.

        Several threads call this concurrently.
        """

    @staticmethod
    @abstractmethod
    def get_context_params(workload: Workload, batch_tokens: int) -> ContextParams:
        """Return the smallest context in which the method can run `workload`."""

    @abstractmethod
    def run(self, context: Context, block: TokenBlock, batch_tokens: int) -> Steps[Outputs]:
        """Score `block`, yielding each step's progress in examples, and return the outputs.

        The outputs are arrays by name, with one row per example. They must not depend on the
        context's size or on earlier blocks.
        """

    @abstractmethod
    def measure_footprint(self, model: Model, example: TokenBlock, settings: Settings) -> Footprint:
        """Return the memory and time that `example`, a block of one, needs on its own."""

    @abstractmethod
    def describe_example(self, block: BlockT, index: int) -> str:
        """Return a phrase that locates example `index` of `block`, for an error message."""

    def estimate_workload(self, blocks: Sequence[BlockT]) -> Workload:
        """Return the workload of the entire dataset, and raise if an example is too long.

        Only the first example, and any block that might be too long, is tokenized. The longest
        prompt's token count is estimated from the dataset's longest example in bytes.
        """
        first_example = self.tokenize_block(blocks[0].slice(0, 1))
        spare_tokens = self.max_input_tokens - first_example.max_example_tokens
        for block in blocks:
            if block.max_input_tokens > spare_tokens:
                self.tokenize_block(block)
        workload = Workload.from_block(first_example, self.vocabulary.model.supports_trees)
        estimated_tokens = min(
            blocks[0].dataset.max_example_bytes // _BYTES_PER_TOKEN,
            workload.prompt_tokens + spare_tokens,
        )
        return replace(workload, prompt_tokens=max(workload.prompt_tokens, estimated_tokens))

    def build_length_error(self, subject: str, token_count: int, remedy: str) -> GlueError:
        """Return the error for `subject`, which needs more than `max_input_tokens` tokens."""
        return GlueError(
            f"{subject} needs {token_count:,} tokens, and {self.file.path} was trained on "
            f"{self.max_input_tokens:,}. {remedy}."
        )


def find_longest_row(block: TaskBlock | TextBlock, tokens: TokenBlock) -> int:
    """Return the row index of the example in `block` whose prompt in `tokens` is the longest."""
    _, row_index = max(zip(map(len, tokens.prompts), block.row_indices, strict=True))
    return row_index


def scale_progress(steps: Steps[ResultT], factor: float) -> Steps[ResultT]:
    """Yield each progress value of `steps` multiplied by `factor`, and return its result."""
    try:
        while True:
            yield factor * next(steps)
    except StopIteration as stop:
        return cast(ResultT, stop.value)
