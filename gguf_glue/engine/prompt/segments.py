"""Tokenize a prompt that is given as segments: texts and control tokens.

Adjacent texts are tokenized together, as one *run* between two control tokens, because a
tokenizer's output depends on where its input starts and ends.
"""

from array import array
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from gguf_glue.engine.batching.blocks import Tokens, get_common_prefix_length
from gguf_glue.engine.llama.vocabulary import Vocabulary

Segment = str | int  # a text, or a control token's id

# When text is appended, at least this many characters before it are tokenized again.
_MIN_WINDOW_CHARACTERS = 64
# That window is long enough if this many of its tokens both stay and match the earlier result.
_OVERLAP_TOKENS = 4


class _Run(NamedTuple):
    """The adjacent text segments between two control tokens. None marks an end of the prompt."""

    left_control: int | None
    texts: list[str]
    right_control: int | None

    def join_texts(self, vocabulary: Vocabulary) -> str:
        """Return the run's text, without the white space that its control tokens strip."""
        return vocabulary.trim_between(self.left_control, "".join(self.texts), self.right_control)


class _PrefixTokens(NamedTuple):
    """The tokens of a prefix of a text."""

    tokens: Tokens
    unchanged_count: int  # this many leading tokens are known to equal the previous prefix's


def merge_segments(vocabulary: Vocabulary, segments: Sequence[Segment]) -> list[Segment]:
    """Return `segments` with adjacent texts joined, so that texts and control tokens alternate.

    The first and the last element are texts, which may be empty. White space that an adjacent
    control token strips is removed.
    """
    merged: list[Segment] = []
    for run in _split_into_runs(segments):
        merged.append(run.join_texts(vocabulary))
        if run.right_control is not None:
            merged.append(run.right_control)
    return merged


def tokenize_merged(vocabulary: Vocabulary, merged: Sequence[Segment]) -> Tokens:
    """Return the tokens of `merged`, a slice of the result of `merge_segments`. Adds no BOS."""
    tokens = array("i")
    for segment in merged:
        if isinstance(segment, int):
            tokens.append(segment)
        else:
            tokens.extend(vocabulary.tokenize(segment))
    return tokens


def tokenize_prompt(vocabulary: Vocabulary, segments: Sequence[Segment]) -> Tokens:
    """Return the tokens of a complete prompt, with a BOS first if the model requires one."""
    merged = merge_segments(vocabulary, segments)
    tokens = tokenize_merged(vocabulary, merged)
    if _needs_bos(vocabulary, merged):
        tokens.insert(0, vocabulary.bos)
    return tokens


def find_token_offsets(
    vocabulary: Vocabulary, segments: Sequence[Segment], prompt_tokens: Tokens
) -> list[int]:
    """Return the offset in `prompt_tokens` at which each segment starts, and then the last's end.

    `prompt_tokens` is `tokenize_prompt(segments)`. Offset i is the length of its common prefix with
    `tokenize_prompt(segments[:i])`, so a token that spans a boundary belongs to the later segment.
    Only the end of each such prefix is tokenized, which keeps the total cost linear. The exception
    is consecutive blank segments within one run, which are tokenized again from the first.
    """
    offsets: list[int] = []
    next_run_offset = int(_needs_bos(vocabulary, merge_segments(vocabulary, segments)))
    for run in _split_into_runs(segments):
        # A prefix that stops in the first run gets a BOS even if the template supplies one later.
        run_offset = int(vocabulary.adds_bos) if run.left_control is None else next_run_offset
        # A prefix stops before `right_control`, so only `left_control` strips white space from it.
        raw_text = "".join(run.texts)
        text = vocabulary.trim_between(run.left_control, raw_text, None)
        stripped_count = len(raw_text) - len(text)
        raw_ends = accumulate(map(len, run.texts), initial=0)
        ends = [max(raw_end - stripped_count, 0) for raw_end in raw_ends]

        matched_count = 0
        for prefix in _tokenize_prefixes(vocabulary, text, ends):
            matched_count = min(matched_count, prefix.unchanged_count)
            expected = prompt_tokens[run_offset + matched_count : run_offset + len(prefix.tokens)]
            matched_count += get_common_prefix_length(prefix.tokens[matched_count:], expected)
            offsets.append(run_offset + matched_count)
        next_run_offset += len(vocabulary.tokenize(run.join_texts(vocabulary))) + 1
    return offsets


def _split_into_runs(segments: Sequence[Segment]) -> Iterator[_Run]:
    """Yield the run before each control token in `segments`, and then the run after the last."""
    left_control = None
    texts: list[str] = []
    for segment in segments:
        if isinstance(segment, int):
            yield _Run(left_control, texts, segment)
            left_control = segment
            texts = []
        else:
            texts.append(segment)
    yield _Run(left_control, texts, None)


def _needs_bos(vocabulary: Vocabulary, merged: list[Segment]) -> bool:
    """Return whether the model requires a BOS and `merged` does not already start with one."""
    return vocabulary.adds_bos and merged[:2] != ["", vocabulary.bos]


def _tokenize_prefixes(
    vocabulary: Vocabulary, text: str, ends: list[int]
) -> Iterator[_PrefixTokens]:
    """Yield the tokens of `text[:end]` for each of the ascending `ends`.

    Each item also has the count of leading tokens that are unchanged from the previous item. All
    items share one token array, which the next iteration modifies.
    """
    tokens = array("i")
    previous_end = 0
    for end in ends:
        if end == previous_end:
            yield _PrefixTokens(tokens, len(tokens))
        else:
            unchanged_count = _extend_tokens(vocabulary, tokens, text, previous_end, end)
            yield _PrefixTokens(tokens, unchanged_count)
        previous_end = end


def _extend_tokens(
    vocabulary: Vocabulary, tokens: Tokens, text: str, old_end: int, new_end: int
) -> int:
    """Update `tokens` from those of `text[:old_end]` to those of `text[:new_end]`, in place.

    Returns how many leading tokens were kept. Appended text can merge with the last tokens, so a
    window before `old_end` is tokenized again. A window's first tokens can differ from those in
    the complete text, so its length doubles until its last tokens equal those of `tokens`.
    """
    window_length = _MIN_WINDOW_CHARACTERS
    while window_length < old_end:
        start = old_end - window_length
        window_length *= 2
        if text[start:old_end].isspace():  # a pre-tokenizer splits white space by what follows it
            continue
        old_window = vocabulary.tokenize(text[start:old_end])
        new_window = vocabulary.tokenize(text[start:new_end])
        stable_count = get_common_prefix_length(old_window, new_window)
        if stable_count < _OVERLAP_TOKENS:
            continue
        overlap = old_window[stable_count - _OVERLAP_TOKENS :]
        if tokens[-len(overlap) :] == overlap:
            kept_count = len(tokens) - (len(old_window) - stable_count)
            tokens[kept_count:] = new_window[stable_count:]
            return kept_count
    tokens[:] = vocabulary.tokenize(text[:new_end])
    return 0
