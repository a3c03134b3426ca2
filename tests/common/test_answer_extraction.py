"""Extracting the answer from a free-form reply."""

import json
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gguf_glue.common.answer_extraction import (
    ANSWER_EXTRACTORS,
    extract_json,
    extract_number,
    normalize_text_answer,
    parse_number_label,
    strip_thinking,
)


@pytest.mark.parametrize(
    ("reply", "number"),
    [
        ("1,234.50", "1234.5"),
        ("It costs $1234.5", "1234.5"),
        (r"So \boxed{1234.5}, for 3 people", "1234.5"),
        (r"$\boxed{12{,}400}$", "12400"),
        (r"\boxed{\$12,\!400 \text{ a year}}", "12400"),
        ("$12,400.", "12400"),
        ("She has 18, so we stop, done.", "18"),
        ("The answer is 18. That took 3 steps.", "18"),
        ("**Final Answer:**\n\n18 eggs, or 1.5 dozen", "18"),
        ("The answer is 9 * 2 = 18 dollars, in 1 day.", "18"),
        ("The answer is 5. No, the answer is 6. See step 2.", "6"),
        ("The answer is not easy. We get 7", "7"),
        ("#### 1. Eggs\nShe has 4\n#### 2. Sum\nThat makes 9", "9"),
        ("2 + 2 = 4\n#### 72", "72"),
        ("Let me work out the answer:\n\n1. She has 16 eggs.\n2. So she makes $18.", "18"),
        ("**Final Answer:**\nAfter 3 days, she has **$18** in 1 jar.", "18"),
        ("Answer: She sells 9 eggs and makes $18 a day.", "18"),
        ("The answer is 18 dollars, since 9 x 2 = 18 and 16-7=9", "18"),
        ("The answer is about 18 in 2 days", "18"),
        ("The answer is x = -4.", "-4"),
        ("The final answer is:\n\\[\n18\n\\]\nChecked in 2 ways", "18"),
        (r"\boxed{1\frac{1}{2}}", "1.5"),
        (r"\boxed{\frac{-3}{4}}", "-0.75"),
        ("The area is 18 m^2.", "18"),
        ("It fell to -3.0", "-3"),
        ("a loss of -$5", "-5"),
        ("on days 16-3", "3"),
        ("the list 1,2,3", "3"),
        (r"\frac{3}{4}", "0.75"),
        ("about 1/3", "1/3"),
        ("25%", "25"),
        ("1e3", "1000"),
        ("none, sadly.", None),
        ("9" * 5000, None),
    ],
)
def test_number_is_the_stated_answer_or_else_the_last(reply, number):
    assert extract_number(reply) == number


@given(
    cents=st.integers(-(10**9), 10**9),
    number_format=st.sampled_from([",.2f", ".2f", ".4f"]),
    template=st.sampled_from(
        ["{}", "After 3 tries, {}.", r"\boxed{{{}}} in 2", "Answer: {}. Or 1?"]
    ),
)
def test_number_keeps_its_value_in_every_format(cents, number_format, template):
    literal = format(cents / 100, number_format)
    assert Fraction(extract_number(template.format(literal))) == Fraction(cents, 100)
    assert parse_number_label(literal) == extract_number(literal)


@pytest.mark.parametrize("label", ["many", "1,5", "3 or 4", "12 34", ""])
def test_label_that_is_not_one_number_gives_none(label):
    assert parse_number_label(label) is None


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("<think>maybe 18", ""),
        ("<think>3\n\n4</think>\n\n7", "\n\n7"),
        ("3</think>7", "7"),
        ("[THINK]3[/THINK]7", "7"),
    ],
)
def test_thinking_is_stripped(reply, expected):
    assert strip_thinking(reply) == expected


def test_text_answer_ignores_case_white_space_and_a_final_period():
    for reply in ("Straße", " STRASSE.\n", "strasse"):
        assert normalize_text_answer(reply) == "strasse"
    assert normalize_text_answer("It is Paris") != normalize_text_answer("Paris")


def test_json_answer_is_compared_by_value():
    expected = extract_json(json.dumps({"a": 1, "b": [True, None]}))
    equivalent = '{"b":[true,null],"a":1.0}'
    assert extract_json(equivalent) == expected
    assert extract_json(f"Here:\n```json\n{equivalent}\n```\nDone.") == expected
    assert extract_json('{"a": true, "b": [1, null]}') != expected


@pytest.mark.parametrize(
    "reply",
    ["```[1]``` ```[1]```", "Here: [1]", '{"a": 1', "NaN", "[" * 99_999],
    ids=["two blocks", "prose", "truncated", "NaN", "deep nesting"],
)
def test_reply_that_is_not_one_json_value_gives_none(reply):
    assert extract_json(reply) is None


@pytest.mark.parametrize(
    ("answer_format", "opening", "repeated", "ending", "expected"),
    [
        ("json", "```", " ", "", None),
        ("json", "```", "a", "", None),
        ("number", "", "####$", " and 7", "7"),
        ("number", "The answer", " ", "7", "7"),
    ],
)
def test_extraction_terminates_on_a_megabyte_of_repetition(
    answer_format, opening, repeated, ending, expected
):
    """A pattern that backtracks quadratically would take hours on these replies."""
    reply = opening + repeated * (2**20 // len(repeated)) + ending
    assert ANSWER_EXTRACTORS[answer_format].from_reply(reply) == expected
