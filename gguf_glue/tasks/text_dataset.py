"""Load the texts that --text names, and sample their chunks or conversations in seeded order."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from gguf_glue import defaults
from gguf_glue.common.digests import compute_digest
from gguf_glue.common.formatting import deduplicate_names
from gguf_glue.common.paths import decode_file_name, parse_user_path
from gguf_glue.common.scoring_version import get_version_id
from gguf_glue.data import limits
from gguf_glue.data.conversations import parse_conversations
from gguf_glue.data.readers.decoding import decode_file
from gguf_glue.data.readers.files import read_parquet
from gguf_glue.data.readers.json_rows import JSON_SUFFIXES, read_json
from gguf_glue.data.source import Source
from gguf_glue.data.source_resolution import find_text_files
from gguf_glue.errors import GlueError, UsageError
from gguf_glue.options import NamesOrPaths, TextOptions
from gguf_glue.records import (
    Conversation,
    DataOrigin,
    Passage,
    TextCorpus,
    TextSample,
    serialize_conversation,
)
from gguf_glue.tasks import registry, sampling

_WIKITEXT_SOURCE = Source(
    repo="Salesforce/wikitext", config="wikitext-2-raw-v1", split="test", original=["wiki.test.raw"]
)
_BUILTIN_TEXTS = (defaults.CHAT_TEXT, "wikitext")
_TOKENS_PER_BLOCK = 2048
_CONVERSATIONS_PER_BLOCK = 16

TextContent = str | dict[int, Conversation]  # plain text, or conversations by line number


@dataclass(frozen=True)
class LoadedText:
    """The complete content of one text, before tokenization and sampling."""

    name: str
    origin: DataOrigin
    content: TextContent
    file_name: str | None = None  # None for a built-in text
    notes: Sequence[str] = ()  # warnings
    system_prompt: str = ""  # --system, which applies only to conversations

    @property
    def digest(self) -> str:
        """The digest of `content` alone, including the line numbers of conversations."""
        if isinstance(self.content, str):
            return compute_digest(self.content)
        return compute_digest({line: serialize_conversation(c) for line, c in self.content.items()})


class _TextFile(NamedTuple):
    content: TextContent
    notes: list[str]


def resolve_texts(text_option: NamesOrPaths) -> dict[str, str | Path]:
    """Return a dict from a unique name to the built-in name or Path of each --text entry.

    Built-in texts come first, and duplicate entries are removed. A file is named after its stem.
    """
    locations: list[str | Path] = []
    for entry in registry.split_entries(text_option, "--text"):
        name = str(entry).lower()
        locations.append(name if name in _BUILTIN_TEXTS else parse_user_path(entry))
    locations = sorted(dict.fromkeys(locations), key=lambda location: isinstance(location, Path))
    names = deduplicate_names(
        decode_file_name(location.stem) if isinstance(location, Path) else location
        for location in locations
    )
    return dict(zip(names, locations, strict=True))


def load_text(
    name: str, location: str | Path, data_directory: str | Path | None = None
) -> LoadedText:
    """Return the text at a `location` from `resolve_texts`. `data_directory` is --data.

    WikiText is downloaded from the hub if `data_directory` is not given.
    """
    if isinstance(location, Path):
        content, notes = _read_text_file(location)
        origin = DataOrigin(None, None, "the user's file")
        return LoadedText(name, origin, content, decode_file_name(location.name), notes)
    if location == defaults.CHAT_TEXT:
        content = _read_text_file(registry.PROMPTS_DIRECTORY / "chat.jsonl").content
        return LoadedText(name, DataOrigin(None, None, "built in"), content)
    paths = find_text_files(
        _WIKITEXT_SOURCE, name, Path(data_directory) if data_directory else None
    )
    if paths[0].suffix != ".parquet":
        return LoadedText(name, _WIKITEXT_SOURCE.origin, _read_text_file(paths[0]).content)
    # The hub's copy has an empty row for each blank line, which in the original holds a space.
    lines = (row["text"] or " \n" for row in read_parquet(paths).rows)
    return LoadedText(name, _WIKITEXT_SOURCE.origin, "".join(lines).removesuffix("\n"))


def _read_text_file(path: Path) -> _TextFile:
    """Return the conversations in a JSON file, or else the file's plain text, with any warning.

    Plain text loses one final newline. Raise if `path` is not a file, exceeds MAX_TEXT_BYTES, or
    holds NUL characters or invalid conversations.
    """
    if not path.is_file():
        raise UsageError(
            f"--text names {path}, which is not a file. Give the path of a text file, or of a "
            "JSONL file of conversations. The built-in texts are chat and wikitext."
        )
    limits.check_text_file_size(path)
    if path.suffix.lower() in JSON_SUFFIXES:
        table = read_json(path)
        # The note quotes nothing, because a row may hold a system prompt and unused keys.
        notes = [table.encoding_guess.format_note()] if table.encoding_guess else []
        return _TextFile(parse_conversations(table), notes)
    text, encoding_guess = decode_file(path)
    if "\0" in text:
        raise GlueError(f"{path} is not plain text. Save it as a .txt file, in UTF-8.")
    notes = [encoding_guess.format_note(quotable_text=text)] if encoding_guess else []
    return _TextFile(text.removesuffix("\n"), notes)  # as llama-perplexity does


def resolve_saved_texts(
    saved_samples: Sequence[TextSample], text_option: NamesOrPaths, *, verify_data: bool
) -> list[str]:
    """Return the names of the texts in --text, after comparing them with a results file's.

    Raise if a built-in name refers to a user's saved text or, with `verify_data`, if a file has
    changed.
    """
    saved_corpora = {sample.corpus.name: sample.corpus for sample in saved_samples}
    locations = resolve_texts(text_option)
    for name, location in locations.items():
        corpus = saved_corpora.get(name)
        if corpus is None:
            continue
        if not isinstance(location, Path):
            if corpus.file_name:
                raise GlueError(
                    f"The saved run's text is {corpus.file_name}, and not the built-in {name}. "
                    "Omit --text to use it."
                )
        elif (
            verify_data
            and location.is_file()
            and load_text(name, location).digest != corpus.content_digest
        ):
            raise GlueError(
                f"{location} has changed since the saved run, which holds the old text. To score "
                "the reference again, pass its model instead of the results file. To use the old "
                "text, omit --text."
            )
    return list(locations)


def get_token_limit(options: TextOptions) -> int | None:
    """Return --text-tokens or, if it is absent, its default. Return None for "all"."""
    token_limit = options.get("text_tokens", defaults.TEXT_TOKENS)
    return None if token_limit == "all" else token_limit


def sample_chunks(
    text: LoadedText, chunks: NDArray[Any], token_limit: int | None, seed: int
) -> TextSample:
    """Return the fewest random `chunks` (one row of token ids each) that reach `token_limit`.

    Only the scored tokens, in the second half of a chunk, count. The order is drawn from `seed`. If
    `token_limit` is None, all chunks are taken. Raise if `chunks` is empty.
    """
    chunk_count, chunk_tokens = chunks.shape
    if not chunk_count:
        raise GlueError(
            f"{text.file_name or text.name} is shorter than one chunk of {chunk_tokens:,} tokens. "
            "Give a longer text, or a smaller --text-context."
        )
    order = sampling.shuffle_items(range(chunk_count), random.Random(seed))
    if token_limit:
        scored_tokens_per_chunk = chunk_tokens - 1 - chunk_tokens // 2  # only the second half
        order = order[: math.ceil(token_limit / scored_tokens_per_chunk)]
    return _build_sample(
        corpus=replace(_build_corpus(text, chunk_count, seed), chunk_tokens=chunk_tokens),
        passages={index: tuple(chunks[index].tolist()) for index in order},
        block_size=max(_TOKENS_PER_BLOCK // chunk_tokens, 1),
        token_limit=token_limit,
    )


def sample_conversations(text: LoadedText, token_limit: int | None, seed: int) -> TextSample:
    """Return a sample of the conversations in `text`, in a random order drawn from `seed`.

    Token counts are unknown until the model has run, so it takes up to `token_limit` conversations,
    rounded up to a full block. If `token_limit` is None, it takes all of them.
    """
    conversations = text.content
    assert isinstance(conversations, dict)
    order = sampling.shuffle_items(conversations, random.Random(seed))
    if token_limit:
        block_count = math.ceil(token_limit / _CONVERSATIONS_PER_BLOCK)
        order = order[: block_count * _CONVERSATIONS_PER_BLOCK]
    corpus = replace(
        _build_corpus(text, len(conversations), seed),
        max_example_bytes=max(
            len(serialize_conversation(c).encode()) for c in conversations.values()
        ),
        system_prompt=text.system_prompt,
    )
    return _build_sample(
        corpus=corpus,
        passages={line_number: conversations[line_number] for line_number in order},
        block_size=_CONVERSATIONS_PER_BLOCK,
        token_limit=token_limit,
    )


def _build_corpus(text: LoadedText, passage_count: int, seed: int) -> TextCorpus:
    """Return the record that describes all of `text`, without the fields specific to its kind."""
    return TextCorpus(
        name=text.name,
        origin=text.origin,
        passage_count=passage_count,
        seed=seed,
        content_digest=text.digest,
        chunk_tokens=None,
        file_name=text.file_name,
        cache_salt=get_version_id("datasets"),
    )


def _build_sample(
    corpus: TextCorpus, passages: dict[int, Passage], block_size: int, token_limit: int | None
) -> TextSample:
    """Return `passages`, keyed by row index, in blocks. Duplicate passages share a group."""
    block_starts = range(0, len(passages), block_size)
    return TextSample(
        corpus=corpus,
        token_limit=token_limit,
        block_sizes=tuple(min(block_size, len(passages) - start) for start in block_starts),
        row_indices=tuple(passages),
        group_ids=sampling.assign_group_ids(passages.values()),
        passages=tuple(passages.values()),
    )
