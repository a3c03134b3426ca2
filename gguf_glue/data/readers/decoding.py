"""Decode a file into text, and iterate over its lines."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gguf_glue.data import limits
from gguf_glue.errors import GlueError

# Unicode, and the code pages that Excel saves on Windows in most countries.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256"),
    *("cp874", "cp932", "cp949", "gb18030", "big5hkscs"),
)
_NON_ASCII_PATTERN = re.compile(r"[^\0-\x7f]")
_EXCERPT_RADIUS = 40  # characters


class EncodingGuess(NamedTuple):
    """A code page that was detected for a file, and that the user should verify."""

    path: Path
    encoding: str
    line_number: int  # of a non-ASCII character

    def format_note(self, quotable_text: str = "") -> str:
        """Return the warning, quoting the first non-ASCII character of `quotable_text` if any.

        Warnings reach JSON and published pages, so pass only text that the model is shown, and
        never a system prompt.
        """
        summary = f"{self.path} is not Unicode, and was read as {self.encoding}."
        match = _NON_ASCII_PATTERN.search(quotable_text)
        if not match:
            return (
                f"{summary} Its first non-ASCII character is on line {self.line_number}. "
                "If the file has another encoding, save it again as UTF-8."
            )
        index = match.start()
        before = quotable_text[max(index - _EXCERPT_RADIUS, 0) : index].rpartition("\n")[2]
        after = quotable_text[index : index + _EXCERPT_RADIUS].partition("\n")[0]
        return (
            f"{summary} Line {self.line_number} then has: {before}{after}\n"
            "If that is garbled, save the file again as UTF-8."
        )


class DecodedText(NamedTuple):
    text: str  # with "\n" line endings
    encoding_guess: EncodingGuess | None  # None for ASCII and Unicode

    @property
    def notes(self) -> list[str]:
        """The warning about a guessed encoding, if any. It quotes nothing from the file."""
        return [self.encoding_guess.format_note()] if self.encoding_guess else []


def decode_file(path: Path) -> DecodedText:
    """Return the text of `path`, in the encoding that chardet detects from all of its bytes.

    Line endings become "\\n". The result has an `encoding_guess` unless the file is ASCII or
    Unicode. Raise if the file exceeds MAX_DATA_BYTES or cannot be decoded.
    """
    import chardet

    limits.check_data_size(path.stat().st_size, path)
    data = path.read_bytes()
    detection = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)
    encoding = detection["encoding"] or "utf-8"  # None means binary data
    try:
        text = data.decode(encoding).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line_number = data.count(b"\n", 0, error.start) + 1
        raise GlueError(
            f"{path}, line {line_number}, is not valid {encoding} text. Save it again as UTF-8."
        ) from error
    if encoding.lower().startswith("utf") or not (match := _NON_ASCII_PATTERN.search(text)):
        return DecodedText(text, None)
    line_number = text.count("\n", 0, match.start()) + 1
    return DecodedText(text, EncodingGuess(path, encoding, line_number))


def iter_lines(text: str) -> Iterator[str]:
    """Yield each line of `text` with its newline.

    Unlike `str.splitlines`, this is lazy, and does not split at characters that a cell may hold.
    """
    return (match[0] for match in re.finditer(r".*\n|.+", text))


def iter_nonblank_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield the 1-based number and the content, without newline, of each non-blank line."""
    numbered_lines = enumerate(iter_lines(text), 1)
    return ((number, line.rstrip("\n")) for number, line in numbered_lines if line.strip())
