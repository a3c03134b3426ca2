"""Files that are not UTF-8."""

from pathlib import Path

import pytest
from data_files import (
    assert_only_text_is_prompted,
    make_reviews,
    parametrize_row_count,
    write_rows,
)

from gguf_glue import list_tasks


@parametrize_row_count
@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Чайник сломался на второй день"),
        ("cp1250", "Czajnik zepsuł się już następnego dnia"),
        ("cp932", "やかんが二日目に壊れました"),
        ("cp1252", "La bouilloire a lâché dès le deuxième jour"),
    ],
)
def test_code_page_is_detected_and_noted_but_utf_8_is_not(row_count, encoding, text):
    rows = [row | {"text": f"{text} {index}"} for index, row in enumerate(make_reviews(row_count))]
    name = write_rows(rows, encoding=encoding)
    assert_only_text_is_prompted(rows, name)
    assert f"Line 2 then has: {text[:30]}" in list_tasks(name)[0].notes[0]
    assert not list_tasks(write_rows(rows))[0].notes


def test_mixed_encodings_are_read_as_one_code_page_with_a_note():
    Path("mixed.csv").write_bytes("text,label\ncafé,x\n".encode() + "café,y".encode("cp1252"))
    (note,) = list_tasks("mixed.csv")[0].notes
    assert note.startswith("mixed.csv is not Unicode")
    assert "Line 2" in note
    assert "café" not in note  # the UTF-8 line is visibly garbled
