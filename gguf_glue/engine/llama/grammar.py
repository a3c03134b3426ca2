"""Greedy sampling under a GBNF grammar that accepts only the token sequences of the answers."""

import ctypes
from typing import Any

import llama_cpp
import numpy as np

from gguf_glue.engine.batching.blocks import Tokens
from gguf_glue.engine.llama.context import Logits, compute_logprobs
from gguf_glue.engine.llama.vocabulary import Vocabulary


def build_answer_grammar(answers: list[Tokens]) -> str:
    """Return a GBNF grammar that accepts exactly one of `answers`.

    It matches token ids, because text would also accept tokenizations that scoring does not use.
    """
    alternatives = (" ".join(f"<[{token}]>" for token in answer) for answer in answers)
    return "root ::= " + " | ".join(alternatives)


class AnswerSampler:
    """Samples one of `answers` token by token. It is stateful, so use one instance per example."""

    def __init__(self, vocabulary: Vocabulary, answers: list[Tokens]) -> None:
        """Create a greedy llama.cpp sampler whose grammar accepts only `answers`.

        Call `close` to free it.
        """
        # Only these are passed to the grammar, which would test the entire vocabulary at each step.
        answer_tokens = {token for answer in answers for token in answer}
        self._candidate_tokens = sorted(answer_tokens | vocabulary.end_of_generation_tokens)
        grammar = build_answer_grammar(answers).encode()
        self._sampler_chain: Any = llama_cpp.llama_sampler_chain_init(
            llama_cpp.llama_sampler_chain_default_params()
        )
        for sampler in (
            llama_cpp.llama_sampler_init_grammar(vocabulary.handle, grammar, b"root"),
            llama_cpp.llama_sampler_init_greedy(),
        ):
            llama_cpp.llama_sampler_chain_add(self._sampler_chain, sampler)

    def sample(self, logits: Logits) -> tuple[int, float]:
        """Return the most likely allowed token, and the total probability of all allowed tokens.

        The grammar then advances past the returned token.
        """
        logprobs = compute_logprobs(logits, self._candidate_tokens).tolist()
        candidates: Any = (llama_cpp.llama_token_data * len(logprobs))(
            *map(llama_cpp.llama_token_data, self._candidate_tokens, logprobs)
        )
        candidate_array = llama_cpp.llama_token_data_array(
            data=candidates, size=len(candidates), selected=-1, sorted=False
        )
        # This sets the logit of each candidate that the grammar rejects to -inf.
        llama_cpp.llama_sampler_apply(self._sampler_chain, ctypes.pointer(candidate_array))
        token = candidates[candidate_array.selected].id
        llama_cpp.llama_sampler_accept(self._sampler_chain, token)
        return token, float(np.exp([candidate.logit for candidate in candidates]).sum())

    def close(self) -> None:
        """Free the sampler chain."""
        llama_cpp.llama_sampler_free(self._sampler_chain)
