"""Time two loops over llama-cpp-python's `Llama` class, which take one example at a time.

Scoring: both use flash attention. The plain loop decodes every prompt from its start, and the tuned
loop reuses the prefix that a prompt shares with the previous one.

Generation: both call create_completion, which always reuses that prefix. The plain loop has the
binding's defaults, and the tuned loop uses flash attention and stops at the end of the answer.
"""

from array import array
from collections.abc import Callable
from contextlib import closing
from typing import Any

import llama_cpp
from llama_cpp.llama_grammar import LlamaGrammar

from gguf_glue.engine.llama.grammar import build_answer_grammar
from peers.workload import PeerConfig, PeerResult, TaskWorkload, TokenIds

_DEFAULT_MAX_TOKENS = 16  # the default of create_completion

_Predictor = Callable[[TokenIds], int]  # returns the label of one prompt


def time_plain_loop(config: PeerConfig, workload: TaskWorkload, sample_size: int) -> PeerResult:
    """Time the plain loop: on `sample_size` prompts for scoring, and on all for generation."""
    with closing(load_llama(config, flash_attention=not workload.uses_generation)) as llama:
        if workload.uses_generation:
            predict_label = _create_generating_predictor(llama, workload, _DEFAULT_MAX_TOKENS)
            return _time_loop(llama, workload, predict_label)
        predict_label = _create_scoring_predictor(llama, workload, reuse_prefix=False)
        return _time_loop(llama, workload, predict_label, sample_size)


def time_tuned_loop(config: PeerConfig, workload: TaskWorkload) -> PeerResult:
    """Time the tuned loop on all prompts of `workload`."""
    with closing(load_llama(config)) as llama:
        if workload.uses_generation:
            predict_label = _create_generating_predictor(
                llama, workload, workload.max_answer_tokens
            )
        else:
            predict_label = _create_scoring_predictor(llama, workload, reuse_prefix=True)
        return _time_loop(llama, workload, predict_label)


def load_llama(config: PeerConfig, *, flash_attention: bool = True) -> llama_cpp.Llama:
    """Return a `Llama` with the batch size, offload and threads of gguf-glue's run."""
    settings = config.settings
    return llama_cpp.Llama(
        str(config.model_path),
        n_ctx=config.max_sequence_tokens + _DEFAULT_MAX_TOKENS,
        n_batch=settings.batch_tokens,
        n_ubatch=settings.batch_tokens,
        n_gpu_layers=settings.gpu_layers,
        n_threads=settings.threads,
        n_threads_batch=settings.threads,
        flash_attn=flash_attention,
        verbose=False,
    )


def run_warmup(llama: llama_cpp.Llama) -> None:
    """Decode two tokens, so that paging in the memory-mapped weights is not timed."""
    llama.eval([0, 0])


def _time_loop(
    llama: llama_cpp.Llama, workload: TaskWorkload, predict_label: _Predictor, sample_size: int = 0
) -> PeerResult:
    """Warm `llama` up, and time `predict_label` on `sample_size` prompts (0 for all) in turn."""
    run_warmup(llama)
    return workload.time_predictions(lambda prompts: list(map(predict_label, prompts)), sample_size)


def _create_scoring_predictor(
    llama: llama_cpp.Llama, workload: TaskWorkload, *, reuse_prefix: bool
) -> _Predictor:
    """Return a function that predicts the label whose first token has the highest logit."""

    def predict_label(prompt: TokenIds) -> int:
        cached_tokens = llama.input_ids[: llama.n_tokens].tolist() if reuse_prefix else []
        # The last token is always decoded, because it produces the logits.
        llama.n_tokens = llama.longest_token_prefix(cached_tokens, prompt[:-1])
        llama.eval(prompt[llama.n_tokens :])
        logits: Any = llama_cpp.llama_get_logits_ith(llama.ctx, -1)
        answer_logits = [logits[token] for token in workload.first_answer_tokens]
        return answer_logits.index(max(answer_logits))

    return predict_label


def _create_generating_predictor(
    llama: llama_cpp.Llama, workload: TaskWorkload, max_tokens: int
) -> _Predictor:
    """Return a function that predicts a label by greedy generation under the answers' grammar."""
    answer_texts = [llama.detokenize(answer).decode() for answer in workload.answers]
    grammar_text = build_answer_grammar([array("i", answer) for answer in workload.answers])
    grammar = LlamaGrammar.from_string(grammar_text)

    def predict_label(prompt: TokenIds) -> int:
        completion: Any = llama.create_completion(
            prompt, max_tokens=max_tokens, temperature=0, grammar=grammar
        )
        return answer_texts.index(completion["choices"][0]["text"])

    return predict_label
