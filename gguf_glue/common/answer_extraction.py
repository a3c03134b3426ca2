"""Extract the answer from a free-form reply, as a canonical string: equal answers compare equal.

Every pattern here must match in time linear in the reply's length.
"""

import json
import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

# (opening, closing) markers of a model's thinking. The chat template may supply the opening.
_THINKING_MARKERS = (
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("[THINK]", "[/THINK]"),
    ("<|channel>thought", "<channel|>"),
    ("<|channel|>analysis", "<|channel|>final<|message|>"),
)

_LATEX_FRACTION = re.compile(r"(\d{1,9})?\\[dt]?frac\{(-?)(\d{1,30})\}\{(\d{1,30})\}")
# Spacing, math delimiters, the backslash of \$ and \%, and a unit's exponent as in m^2.
_LATEX_MARKUP = re.compile(r"\\[,!\[\]()]|\\(?=[$%])|(?<=[a-z}])\^\{?[23]\}?")
_NUMBER = re.compile(
    r"(?P<minus>(?<![\w)%])-[$€£]?)?"  # a sign, but not the operator in 16-3
    r"(?P<digits>(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.])\.\d+)"
    r"(?P<exponent>[eE][-+]?\d\d?\b)?(?:/(?P<divisor>[1-9]\d{0,30})(?!\d|[.,]\d))?"
)
_BOXED_CLAUSE = re.compile(r"\\boxed\s*\{((?:[^{}]|\{[^{}]*\})*)\}")
_ANSWER_CLAUSE = re.compile(
    r"(?:(?<!#)####(?= *[-$\d]\S{0,200}+\s*$)"  # GSM8K's marker, but not a Markdown heading
    r"|\banswer\b(?: to [^.\n:]{1,40}?)?[\s*]*(?:\bis\b|[:=]))"
    r"[\s:*]*+(?!(?<=\n)\d+[.)] +\w)"  # not followed by the first item of a numbered list
    r"((?:[^\n.]|\.(?=\d))*)",  # the clause, up to the end of the sentence
    re.IGNORECASE | re.MULTILINE,
)
# What can precede the answer in a clause: a qualifier, or the left side of an equation.
_CLAUSE_PREFIX = re.compile(
    r"(?:about|approximately|around|roughly|exactly)?(?:[-+*/x\W\d]*=)?[\s$€£*]*"
)
_BOLD_NUMBER = re.compile(r"\*\*[^*\d]*\d[^*]*\*\*")
_CODE_BLOCK = re.compile(r"```[\w-]*+\s*+(.*?)```", re.DOTALL)
_MAX_NUMBER_DIGITS = 100


def strip_thinking(reply: str) -> str:
    """Return the part of `reply` after the model's thinking, such as `<think>...</think>`.

    Everything up to the last closing marker is removed, and so is an unclosed thinking block.
    """
    for opening, closing in _THINKING_MARKERS:
        _, _, after_thinking = reply.rpartition(closing)
        reply, _, _ = after_thinking.partition(opening)
    return reply


def has_unclosed_thinking(reply: str) -> bool:
    """Return whether `reply` ends inside a thinking block."""
    return any(opening in reply.rpartition(closing)[2] for opening, closing in _THINKING_MARKERS)


def extract_number(reply: str) -> str | None:
    """Return the number that `reply` states as its answer, or else its last number, or None.

    The result is canonical, so "1,000.0" gives "1000". LaTeX fractions and markup are understood.
    """
    text = _strip_latex(reply)
    return _find_stated_number(text) or _find_last_number(text)


def parse_number_label(label: str) -> str | None:
    """Return the canonical number in `label`: a bare number, or a solution that states its answer.

    Return None otherwise. Unlike `extract_number`, this does not fall back to the last number.
    """
    text = _strip_latex(label)
    if match := _NUMBER.fullmatch(text.strip().removesuffix(".").strip("+$€£% ")):
        return _normalize_number(match)
    return _find_stated_number(text)


def _strip_latex(text: str) -> str:
    """Return `text` with LaTeX's separators, fractions and Unicode's minus sign as plain text.

    Spacing commands, math delimiters and a unit's exponent, as in m^2, are removed.
    """
    text = text.replace("{,}", ",").replace("\N{MINUS SIGN}", "-")
    return _LATEX_FRACTION.sub(_format_latex_fraction, _LATEX_MARKUP.sub("", text))


def _format_latex_fraction(match: re.Match[str]) -> str:
    """Return a LaTeX fraction or mixed number as "numerator/denominator"."""
    integer_part, sign, numerator, denominator = match.groups()
    return f"{sign}{int(integer_part or 0) * int(denominator) + int(numerator)}/{denominator}"


def _find_stated_number(text: str) -> str | None:
    """Return the canonical number that `text` marks as its answer, or None if it marks none.

    The last \\boxed{} with a number takes precedence, and then the last "answer is", "answer:" or
    "####" clause with one.
    """
    clauses = [*_ANSWER_CLAUSE.findall(text), *_BOXED_CLAUSE.findall(text)]
    for clause in reversed(clauses):
        if match := _NUMBER.match(_CLAUSE_PREFIX.sub("", clause, count=1)):
            return _normalize_number(match)
        # A full sentence puts its answer in bold, or else last.
        bold_spans = _BOLD_NUMBER.findall(clause)
        if number := _find_last_number(bold_spans[-1] if bold_spans else clause):
            return number
    return None


def _find_last_number(text: str) -> str | None:
    """Return the last number in `text` in canonical form; None if it is absent or too long."""
    matches = list(_NUMBER.finditer(text))
    return _normalize_number(matches[-1]) if matches else None


def _normalize_number(match: re.Match[str]) -> str | None:
    """Return a match of _NUMBER as an exact decimal, or else a fraction; None if too long."""
    if len(match["digits"]) > _MAX_NUMBER_DIGITS:
        return None
    sign = "-" if match["minus"] else ""
    literal = sign + match["digits"].replace(",", "") + (match["exponent"] or "")
    value = Fraction(literal) / int(match["divisor"] or 1)
    decimal = Decimal(value.numerator) / value.denominator
    return f"{decimal:f}" if Fraction(decimal) == value else str(value)


def normalize_text_answer(reply: str) -> str | None:
    """Return `reply` in NFC and case-folded, without outer white space or a final period.

    Return None if the result is empty.
    """
    text = unicodedata.normalize("NFC", reply).strip().removesuffix(".").rstrip()
    return text.casefold() or None


def extract_json(reply: str) -> str | None:
    """Return the canonical JSON of the entire `reply` or of its only code block, or None."""
    code_blocks = _CODE_BLOCK.findall(reply)
    sources = [reply, code_blocks[0]] if len(code_blocks) == 1 else [reply]
    for source in sources:
        try:
            return serialize_json(json.loads(source, parse_float=_parse_json_float))
        except (ValueError, RecursionError):
            continue
    return None


def serialize_json(value: Any) -> str:
    """Return `value` as canonical JSON, with sorted keys."""
    return json.dumps(value, sort_keys=True, ensure_ascii=False, allow_nan=False)


def _parse_json_float(text: str) -> float:
    """Return the number in `text`, as an int if it is integral, so that 1.0 equals 1."""
    number = float(text)
    return int(number) if number.is_integer() else number


class AnswerExtractor(NamedTuple):
    """The functions that give the canonical answer, or None, for one value of --answers."""

    from_reply: Callable[[str], str | None]
    from_label: Callable[[str], str | None]


ANSWER_EXTRACTORS = {
    "number": AnswerExtractor(extract_number, parse_number_label),
    "text": AnswerExtractor(normalize_text_answer, normalize_text_answer),
    "json": AnswerExtractor(extract_json, extract_json),
}
