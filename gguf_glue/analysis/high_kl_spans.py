"""The spans of a text on which a candidate's KL divergence from the reference is highest."""

import codecs
from dataclasses import dataclass

import numpy as np

from gguf_glue.analysis.divergence import PairedText

_MAX_SPAN_COUNT = 3
_SPAN_TOKENS = 48


@dataclass(frozen=True)
class HighKlSpan:
    """Consecutive tokens of one passage."""

    candidate: str
    text_name: str
    location: str  # such as "chunk 3" or "conversation 12"
    tokens: list[tuple[str, float]]  # each token's text, and the KL of its prediction


def find_high_kl_spans(candidate_name: str, text: PairedText) -> list[HighKlSpan]:
    """Return up to 3 spans of `text` with the highest total KL, the highest first.

    A span has at most 48 tokens. A passage contributes at most one, and none if its KL is 0.
    """
    kl_by_passage = text.candidate["kl"]
    corpus = text.sample.corpus
    window_sums = [
        np.convolve(token_kl, np.ones(min(_SPAN_TOKENS, len(token_kl))), "valid")
        for token_kl in kl_by_passage
    ]
    ranking = sorted(range(len(window_sums)), key=lambda index: -window_sums[index].max())
    spans = []
    for passage_index in ranking[:_MAX_SPAN_COUNT]:
        if not window_sums[passage_index].any():
            continue
        start = int(window_sums[passage_index].argmax())
        row_index = text.sample.row_indices[passage_index]
        location = f"chunk {row_index + 1}" if corpus.chunk_tokens else f"conversation {row_index}"
        token_texts = _decode_tokens(text, passage_index)
        tokens = list(zip(token_texts, kl_by_passage[passage_index].tolist(), strict=True))
        spans.append(
            HighKlSpan(candidate_name, corpus.name, location, tokens[start : start + _SPAN_TOKENS])
        )
    return spans


def _decode_tokens(text: PairedText, passage_index: int) -> list[str]:
    """Return the text of each scored token. A multi-token character goes to its last token."""
    passage_bytes = text.reference["spelling"][passage_index]
    token_ends = text.reference["spelling_ends"][passage_index]
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    return [decoder.decode(piece.tobytes()) for piece in np.split(passage_bytes, token_ends[:-1])]
