"""CSV and TSV in the dialects that spreadsheets and datasets use."""

import csv
import io

import pytest
from data_files import load_sample, sort_by_row, write_text
from hypothesis import given
from hypothesis import strategies as st

from gguf_glue import GlueError

# "é" is the same byte in cp1250 and cp1252, which so little text cannot tell apart.
SPECIAL_TEXTS = [
    *("NA", "null", "Café, thé glacé; oui", 'She said "no"'),
    *("two\nlines", "{{ 7*7 }}", "=1+1", "a\tb|c"),
]
ROW_LABELS = ["good", "bad", "none"] * 4


@st.composite
def serialize_reviews(draw, texts):
    """Draw CSV text for `texts` and ROW_LABELS, in a random dialect and with random clutter."""
    separator = draw(st.sampled_from(",;\t"))
    respell = draw(st.sampled_from([str, str.upper, " {} ".format]))
    records = [[respell("review"), respell("label")]]
    records += [[text, respell(label)] for text, label in zip(texts, ROW_LABELS, strict=True)]
    id_column = draw(st.sampled_from([None, "", "ID", "review_id"]))
    if id_column is not None:
        records = [[f"r{i}" if i else id_column, *cells] for i, cells in enumerate(records)]
    has_empty_column = draw(st.booleans())
    if has_empty_column:
        records = [[*cells, ""] for cells in records]
    header = records[0]
    blank_cells = [""] * len(header)
    records[5:5] = draw(st.sampled_from([[], [[]], [blank_cells], [header]]))
    titles = [
        [],
        [["Reviews, with a label each"], []],
        [[f"sep={separator}"]],
        [["Label"]],
        [["Reviews", "label", "and", "so", "on"]],
    ]
    output = io.StringIO()
    writer = csv.writer(
        output,
        delimiter=separator,
        lineterminator=draw(st.sampled_from(["\n", "\r\n"])),
        quoting=draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
    )
    writer.writerows(draw(st.sampled_from(titles)) + records)
    return output.getvalue()


@given(
    data=st.data(),
    texts=st.lists(st.sampled_from(SPECIAL_TEXTS), min_size=12, max_size=12),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    name=st.sampled_from(["reviews.csv", "reviews.TSV"]),
)
def test_examples_do_not_depend_on_dialect_or_encoding(data, texts, encoding, name):
    sample = load_sample(write_text(data.draw(serialize_reviews(texts)), name, encoding))
    labels = [label.lower() for label in sample.split.labels]
    assert labels == ["bad", "good", "none"]
    assert sort_by_row(sample, sample.inputs) == [f"Review: {text}\nLabel?" for text in texts]
    assert sort_by_row(sample, sample.gold) == [labels.index(label) for label in ROW_LABELS]


def test_unbalanced_quote_in_tsv_is_a_literal_character():
    sample = load_sample(write_text('text\tlabel\n"Open\ta\nshut"\tb\n"Both" ends\ta\n', "r.tsv"))
    expected = [f"Text: {text}\nLabel?" for text in ('"Open', 'shut"', '"Both" ends')]
    assert sort_by_row(sample, sample.inputs) == expected


def test_fully_quoted_tsv_with_blank_row_is_unquoted():
    content = '"text"\t"label"\n"Ice"\t"a"\n""\t""\n"Fire"\t"b"\n'
    sample = load_sample(write_text(content, "r.tsv"))
    assert sample.split.labels == ("a", "b")
    assert sort_by_row(sample, sample.inputs) == ["Text: Ice\nLabel?", "Text: Fire\nLabel?"]


@pytest.mark.parametrize(
    ("content", "pattern"),
    [
        ("text,label\na,x\nb, and c,y", "line 3, .*more cells"),
        ('text,label\n"a,x\nb,y', "line 2, .*quote"),
        ('text\tlabel\n"a\tx\nb"\ty\nc', "line 2, .*several rows"),
        ("text,Text,label\na,b,x", "two columns .*'text'"),
        ("text,label\n", r"rows\.csv is empty"),
        ("", r"rows\.csv has no table"),
    ],
)
def test_malformed_table_error_names_its_cause(content, pattern):
    with pytest.raises(GlueError, match=pattern):
        load_sample(write_text(content))
