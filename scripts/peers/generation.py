"""Time peers that generate free-form replies greedily, from the same prompt tokens."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from peers.llama_server import request_greedy_completion, start_server
from peers.python_loops import load_llama, run_warmup
from peers.workload import PeerConfig, TokenIds


class GenerationResult(NamedTuple):
    replies: list[str]
    token_count: int  # generated, in all replies together
    seconds: float


def time_plain_loop(
    config: PeerConfig, prompts: Sequence[TokenIds], max_tokens: int
) -> GenerationResult:
    """Generate a reply to each prompt in turn. `Llama` reuses the previous prompt's prefix."""
    with closing(load_llama(config)) as llama:
        run_warmup(llama)
        start_time = perf_counter()
        completions: list[Any] = [
            llama.create_completion(prompt, max_tokens=max_tokens, temperature=0)
            for prompt in prompts
        ]
        seconds = perf_counter() - start_time
    return GenerationResult(
        replies=[completion["choices"][0]["text"] for completion in completions],
        token_count=sum(completion["usage"]["completion_tokens"] for completion in completions),
        seconds=seconds,
    )


def time_llama_server(
    programs_directory: Path,
    config: PeerConfig,
    prompts: Sequence[TokenIds],
    max_tokens: int,
    slot_count: int,
) -> GenerationResult:
    """Generate a reply to each prompt with llama-server. Any free slot takes the next prompt."""
    with (
        start_server(programs_directory, config, slot_count) as client,
        ThreadPoolExecutor(slot_count) as pool,
    ):
        request_reply = partial(
            request_greedy_completion,
            client,
            n_predict=max_tokens,
            response_fields=["content", "tokens_predicted"],
        )
        start_time = perf_counter()
        completions = list(pool.map(request_reply, prompts))
        seconds = perf_counter() - start_time
    return GenerationResult(
        replies=[completion["content"] for completion in completions],
        token_count=sum(completion["tokens_predicted"] for completion in completions),
        seconds=seconds,
    )


def measure_logit_gap_at_divergence(
    config: PeerConfig, prompt: TokenIds, other_reply: str
) -> float:
    """Return the gap between the top two logits where the loop first deviates from `other_reply`.

    A small gap shows that the replies differ only because of rounding.
    """
    other_bytes = other_reply.encode()
    generated_bytes = b""
    with closing(load_llama(config)) as llama:
        for token in llama.generate(prompt, temp=0):
            piece = llama.detokenize([token])
            generated_bytes += piece
            if not piece or not other_bytes.startswith(generated_bytes):
                break
        logits = np.ctypeslib.as_array(llama._ctx.get_logits_ith(-1), (llama.n_vocab(),))
        second_logit, top_logit = np.sort(logits)[-2:]
        return float(top_logit - second_logit)
