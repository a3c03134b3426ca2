"""Canonical forms of column names and labels, so that equivalent spellings compare equal."""

import re
import unicodedata

_NUMBER_PATTERN = re.compile(r"[-+]?[\d.,]*\d(e[-+]?\d+)?")


def normalize_name(name: object) -> str:
    """Return the comparison key of a column name or label: its spelling in lower-case NFKC."""
    return unicodedata.normalize("NFKC", normalize_spelling(name)).lower()


def normalize_spelling(label: object) -> str:
    """Return `label` as stripped NFC text in its original letter case.

    An integer loses a trailing ".0", because spreadsheets save 1 as 1.0.
    """
    text = unicodedata.normalize("NFC", str(label)).strip()
    is_integer_as_float = text.endswith(".0") and text[:-2].lstrip("-").isdigit()
    return text[:-2] if is_integer_as_float else text


def is_number(text: str) -> bool:
    """Return whether `text` is a number, with "." or "," as decimal or thousands separators.

    Separator positions are not validated, so `float` may reject the text, as for "1,000".
    """
    return _NUMBER_PATTERN.fullmatch(text) is not None
