"""Run a scoring method without a results file, and compute expected values without batching."""

from pathlib import Path
from typing import NamedTuple

import llama_cpp
from scipy.special import log_softmax

from gguf_glue.engine.batching.sizing import Workload, merge_context_params
from gguf_glue.engine.llama.context import Context
from gguf_glue.engine.llama.model import Model
from gguf_glue.engine.llama.vocabulary import Vocabulary
from gguf_glue.engine.methods import create_method
from gguf_glue.models.gguf.metadata import read_model_file
from gguf_glue.options import validate_options
from gguf_glue.records import BlockResult, TaskSplit
from gguf_glue.tasks.task_dataset import build_eval_set

BATCH_TOKENS = 512


class TokenizedEvalSet(NamedTuple):
    path: Path  # of the model
    split: TaskSplit  # the first, which selects the method
    blocks: dict  # TokenBlock by BlockSpan

    def get_only_block(self):
        """Return the token block of an eval set that must have exactly one."""
        (block,) = self.blocks.values()
        return block


def tokenize_eval_set(model_path, eval_set=None, **options):
    """Tokenize `eval_set`, or else the eval set that `options` select, for the model."""
    eval_set = eval_set or build_eval_set(validate_options(options))
    file = read_model_file(Path(model_path), "")
    with Model(file.path, load="vocabulary") as model:
        vocabulary = Vocabulary(model)
        blocks = {
            span: create_method(file, vocabulary, block.dataset).tokenize_block(block)
            for span, block in eval_set.blocks.items()
        }
    return TokenizedEvalSet(file.path, eval_set.task_samples[0].split, blocks)


def run_method(tokenized, blocks=None, threads=2):
    """Score `blocks`, or else all of `tokenized`, in one context. Return a BlockResult for each."""
    blocks = blocks or list(tokenized.blocks.values())
    with Model(tokenized.path) as model:
        file = read_model_file(tokenized.path, "")
        method = create_method(file, Vocabulary(model), tokenized.split)
        workloads = [Workload.from_block(block, model.supports_trees) for block in blocks]
        params = merge_context_params(
            method.get_context_params(workload, BATCH_TOKENS) for workload in workloads
        )
        with Context(model, params, "f16", threads) as context:
            return [_run_block(method, context, block) for block in blocks]


def _run_block(method, context, block):
    """Run `method` on `block` to completion, and return its outputs and decoded token count."""
    initial_token_count = context.decoded_token_count
    steps = method.run(context, block, BATCH_TOKENS)
    try:
        while True:
            next(steps)
    except StopIteration as stop:
        token_count = context.decoded_token_count - initial_token_count
        return BlockResult(stop.value, token_count, seconds=0)


def score_batched(tokenized, blocks=None, threads=2):
    """Return the `logprobs` output of each block that `run_method` scores."""
    return [result.outputs["logprobs"] for result in run_method(tokenized, blocks, threads)]


class SequentialScorer:
    """Decodes one prompt at a time from an empty cache, with llama-cpp-python's `Llama` class."""

    def __init__(self, path):
        self.llama = llama_cpp.Llama(
            str(path), n_ctx=1024, n_threads=2, n_threads_batch=2, logits_all=True, verbose=False
        )

    def compute_logprobs(self, tokens):
        """Return the log-probabilities of the whole vocabulary after each of `tokens`."""
        self.llama.reset()
        self.llama._ctx.kv_cache_clear()
        self.llama.eval(list(tokens))
        return log_softmax(self.llama.scores[: len(tokens)], axis=1)

    def predict_next_token(self, tokens):
        """Return the most probable token after `tokens`."""
        return int(self.compute_logprobs(tokens)[-1].argmax())

    def score_answer(self, prompt, answer):
        """Return the log-probability of the tokens `answer` after the tokens `prompt`."""
        rows = self.compute_logprobs(prompt + answer)[len(prompt) - 1 : -1]
        return rows[range(len(answer)), list(answer)].sum()

    def detokenize(self, tokens):
        """Return the text of `tokens`, including control tokens."""
        return self.llama.detokenize(list(tokens), special=True).decode(errors="replace")


def score_sequentially(tokenized, block):
    """Return the log-probability of each answer of each example, decoding each on its own."""
    scorer = SequentialScorer(tokenized.path)
    return [
        [scorer.score_answer(block.prefix + prompt, answer) for answer in answers]
        for prompt, answers in zip(block.prompts, block.answers, strict=True)
    ]
