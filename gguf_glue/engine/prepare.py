"""Check that a model can score some blocks, and size its context, without loading its weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from gguf_glue.engine.batching.sizing import ContextParams, Workload, merge_context_params
from gguf_glue.engine.llama.model import Model
from gguf_glue.engine.llama.vocabulary import Vocabulary
from gguf_glue.engine.methods import Method, create_method
from gguf_glue.errors import GlueError
from gguf_glue.records import Block, ModelFile, TextCorpus


@dataclass(frozen=True)
class PreparedModel:
    """What offload planning needs to know about a model and its workload."""

    layer_count: int
    supports_trees: bool  # whether sequences can share a token within a batch
    tokenizer_digest: str
    # One per dataset. Each covers all rows, so that the offload plan does not depend on --limit.
    workloads: list[tuple[type[Method[Any]], Workload]]
    text_error: str | None = None  # why the texts cannot be scored, although the tasks can

    def get_context_params(self, batch_tokens: int) -> ContextParams:
        """Return the parameters of a context that is large enough for every workload."""
        return merge_context_params(
            method.get_context_params(workload, batch_tokens) for method, workload in self.workloads
        )


def prepare_model(file: ModelFile, blocks: Sequence[Block]) -> PreparedModel:
    """Validate `blocks` against the model in `file`, loading only its vocabulary.

    Return the model's layer count, tokenizer digest and estimated token lengths per dataset.
    `blocks` are in order from the start of each dataset. A task that cannot be scored raises an
    error, and a text that cannot be scored sets `text_error`.
    """
    with Model(file.path, load="vocabulary") as model:
        vocabulary = Vocabulary(model)
        workloads = []
        text_error = None
        for dataset, dataset_blocks in groupby(blocks, lambda block: block.dataset):
            try:
                method = create_method(file, vocabulary, dataset)
                workloads.append((type(method), method.estimate_workload(list(dataset_blocks))))
            except GlueError as error:
                if not isinstance(dataset, TextCorpus):
                    raise
                text_error = str(error)
        return PreparedModel(
            model.layer_count, model.supports_trees, vocabulary.digest, workloads, text_error
        )
