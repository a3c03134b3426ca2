"""Tokenize so that only a chat template, never the data, can produce a control token."""

import ctypes
import re
from array import array
from collections.abc import Sequence
from functools import cached_property

import llama_cpp
from llama_cpp.llama_chat_format import Jinja2ChatFormatter

from gguf_glue.common.digests import compute_digest
from gguf_glue.engine.batching.blocks import Tokens, get_common_prefix_length
from gguf_glue.engine.llama.model import Model

# What Transformers adds to Jinja for chat templates.
JINJA_FILTERS = {"tojson": Jinja2ChatFormatter.tojson}
JINJA_EXTENSION = Jinja2ChatFormatter.IgnoreGenerationTags

_SPECIAL_ATTRIBUTES = llama_cpp.LLAMA_TOKEN_ATTR_CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_UNKNOWN
_TOKENIZER_METADATA_KEYS = ("model", "pre", "add_space_prefix")  # under "tokenizer.ggml."
_EXTRA_BUFFER_TOKENS = 3  # beyond one token per byte, for tokens such as a leading space
_NEVER_MATCHING_REGEX = "(?!)"


class Vocabulary:
    """A model's tokenizer. It is valid only while the model is open."""

    def __init__(self, model: Model) -> None:
        """Read the text of every token of `model`, and determine which are control tokens.

        Besides llama.cpp's control and unknown tokens, those are the user-defined tokens of several
        characters that occur in the chat template or end generation.
        """
        handle = llama_cpp.llama_model_get_vocab(model.handle)
        assert handle
        self.model = model
        self.handle = handle
        self.bos = llama_cpp.llama_vocab_bos(handle)
        self.eos = llama_cpp.llama_vocab_eos(handle)
        self.adds_bos = llama_cpp.llama_vocab_get_add_bos(handle)
        self._token_texts = [
            llama_cpp.llama_vocab_get_text(handle, token).decode(errors="replace")
            for token in range(llama_cpp.llama_vocab_n_tokens(handle))
        ]

        # Some templates delimit turns with user-defined tokens, which llama.cpp matches in any
        # text. Those count as control tokens here.
        template = model.chat_template or ""
        self._control_tokens: dict[str, int] = {}
        user_defined_texts = []
        for token, text in enumerate(self._token_texts):
            attributes = llama_cpp.llama_vocab_get_attr(handle, token)
            if attributes & _SPECIAL_ATTRIBUTES and text:
                self._control_tokens[text] = token
            elif (
                attributes & llama_cpp.LLAMA_TOKEN_ATTR_USER_DEFINED
                and len(text.strip()) > 1
                and (text in template or llama_cpp.llama_vocab_is_eog(handle, token))
            ):
                self._control_tokens[text] = token
                user_defined_texts.append(text)
        self._control_pattern = _compile_alternation(list(self._control_tokens))
        self._user_defined_control_pattern = _compile_alternation(user_defined_texts)

    @cached_property
    def digest(self) -> str:
        """A digest of the token texts, the tokenizer's settings and any BOS token that it adds."""
        settings = [
            self.model.get_metadata(f"tokenizer.ggml.{key}") for key in _TOKENIZER_METADATA_KEYS
        ]
        return compute_digest(self._token_texts, settings, self.bos if self.adds_bos else False)

    @cached_property
    def end_of_generation_tokens(self) -> set[int]:
        """The tokens with which the model ends its turn."""
        tokens = range(len(self._token_texts))
        return {token for token in tokens if llama_cpp.llama_vocab_is_eog(self.handle, token)}

    def detokenize(self, tokens: Tokens) -> bytes:
        """Return the UTF-8 text of `tokens`, including control tokens.

        The result is bytes, because a token can end within a character.
        """
        pieces = []
        for token in tokens:
            # Without a buffer, llama.cpp returns the required size, negated.
            size = -llama_cpp.llama_token_to_piece(self.handle, token, None, 0, 0, True)
            buffer = ctypes.create_string_buffer(size)
            llama_cpp.llama_token_to_piece(self.handle, token, buffer, size, 0, True)
            pieces.append(buffer.raw)
        return b"".join(pieces)

    def get_token_text(self, token: int) -> str:
        """Return the vocabulary entry for `token`, or "" for LLAMA_TOKEN_NULL, which is -1."""
        return self._token_texts[token] if token >= 0 else ""

    def split_template(self, text: str) -> list[str | int]:
        """Split `text` into alternating plain strings and control token ids, a string at each end.

        `text` must come from a chat template, and contain no data.
        """
        pieces = self._control_pattern.split(text)
        return [
            self._control_tokens[piece] if index % 2 else piece
            for index, piece in enumerate(pieces)
        ]

    def trim_between(self, left_token: int | None, text: str, right_token: int | None) -> str:
        """Return `text` without the whitespace that the adjacent control tokens strip.

        Such tokens have llama.cpp's RSTRIP or LSTRIP attribute, as those of Phi-3 do.
        """
        if self._has_attribute(left_token, llama_cpp.LLAMA_TOKEN_ATTR_RSTRIP):
            text = text.lstrip()
        if self._has_attribute(right_token, llama_cpp.LLAMA_TOKEN_ATTR_LSTRIP):
            text = text.rstrip()
        return text

    def tokenize(self, text: str) -> Tokens:
        """Return the tokens of `text`, treating the text of any control token as plain text.

        No BOS or EOS is added.
        """
        # llama.cpp always matches user-defined tokens, so split each after its first character.
        offsets = [match.start() + 1 for match in self._user_defined_control_pattern.finditer(text)]
        if not offsets:
            return self._tokenize_segment(text)
        tokens = self._tokenize_segment(text[: offsets[0]])
        # A temporary leading newline absorbs the space that SentencePiece adds to each segment.
        newline_length = len(self._tokenize_segment("\n"))
        for start, end in zip(offsets, [*offsets[1:], len(text)], strict=True):
            tokens += self._tokenize_segment("\n" + text[start:end])[newline_length:]
        return tokens

    def tokenize_continuations(
        self, context: str, continuations: Sequence[str]
    ) -> tuple[int, list[Tokens]]:
        """Tokenize the last line of `context` followed by each of `continuations`.

        Returns (changed count, token arrays). The count is how many trailing tokens of `context`
        some continuation merges with, and the caller must drop them. Each array holds one
        continuation's tokens, starting with the replacements for the dropped ones.
        """
        last_line = get_last_line(context)
        line_tokens = self.tokenize(last_line)
        joined_tokens = [self.tokenize(last_line + text) for text in continuations]
        unchanged_count = min(
            get_common_prefix_length(line_tokens, tokens) for tokens in joined_tokens
        )
        changed_count = len(line_tokens) - unchanged_count
        return changed_count, [tokens[unchanged_count:] for tokens in joined_tokens]

    def _has_attribute(self, token: int | None, attribute: int) -> bool:
        """Return whether `token` is not None and has the `llama_token_attr` flag `attribute`."""
        if token is None:
            return False
        return bool(llama_cpp.llama_vocab_get_attr(self.handle, token) & attribute)

    def _tokenize_segment(self, text: str, capacity: int = 0) -> Tokens:
        """Return `llama_tokenize` of `text`, with `add_special` and `parse_special` off.

        `capacity` is the buffer size in tokens. By default it is estimated from `text`.
        """
        data = text.encode()
        capacity = capacity or len(data) + _EXTRA_BUFFER_TOKENS
        buffer = (ctypes.c_int32 * capacity)()
        token_count = llama_cpp.llama_tokenize(
            self.handle, data, len(data), buffer, capacity, False, False
        )
        if token_count < 0:  # the required capacity, negated: normalization can lengthen a text
            return self._tokenize_segment(text, capacity=-token_count)
        return array("i", ctypes.string_at(buffer, token_count * ctypes.sizeof(ctypes.c_int32)))


def get_last_line(text: str) -> str:
    """Return the end of `text`, starting at the newline before its last non-blank line.

    Appending to `text` cannot change any token before that newline. Without such a newline, all of
    `text` is returned.
    """
    return text[max(text.rstrip().rfind("\n"), 0) :]


def _compile_alternation(texts: list[str]) -> re.Pattern[str]:
    """Return a regex with one capturing group that matches any of `texts`, the longest first."""
    longest_first = sorted(texts, key=len, reverse=True)
    alternatives = "|".join(map(re.escape, longest_first))
    return re.compile(f"({alternatives or _NEVER_MATCHING_REGEX})")
