"""Tokenize an eval set as the engine does, for scripts that time this or pass tokens to a peer."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gguf_glue.engine.batching.blocks import TokenBlock
from gguf_glue.engine.llama.model import Model
from gguf_glue.engine.llama.vocabulary import Vocabulary
from gguf_glue.engine.methods import create_method
from gguf_glue.models.gguf.metadata import read_model_file
from gguf_glue.records import EvalSet


def tokenize_eval_set(
    model_path: Path, eval_set: EvalSet, thread_count: int
) -> dict[str, list[TokenBlock]]:
    """Return the tokenized blocks of each task in `eval_set`, by task name."""
    model_file = read_model_file(model_path, "")
    blocks_by_task: dict[str, list[TokenBlock]] = {name: [] for name in eval_set.task_names}
    with Model(model_path, load="vocabulary") as model, ThreadPoolExecutor(thread_count) as pool:
        vocabulary = Vocabulary(model)
        for sample in eval_set.task_samples:
            method = create_method(model_file, vocabulary, sample.split)
            token_blocks = pool.map(method.tokenize_block, sample.build_blocks().values())
            blocks_by_task[sample.split.task_name].extend(token_blocks)
    return blocks_by_task


def list_full_prompts(blocks: list[TokenBlock]) -> list[list[int]]:
    """Return the tokens of each example in `blocks`, including its block's shared prefix."""
    return [[*block.prefix, *prompt] for block in blocks for prompt in block.prompts]
