"""The description of a user's data, and the privacy of the warnings about it."""

import json

import pytest
from data_files import (
    assert_only_text_is_prompted,
    make_reviews,
    parametrize_row_count,
    write_rows,
    write_text,
)

from gguf_glue import list_tasks
from gguf_glue.common.progress import Progress
from gguf_glue.options import validate_options
from gguf_glue.tasks.system_prompt import read_system_prompt
from gguf_glue.tasks.task_dataset import build_eval_set
from gguf_glue.tasks.text_dataset import load_text

PRIVATE_TEXT = "SECRET réservé à la direction"
PUBLIC_TEXT = "Le thé était déjà froid"


def make_private_rows(text=PUBLIC_TEXT):
    """Return rows whose "text" lies between two columns that hold PRIVATE_TEXT."""
    return [
        {"owner": PRIVATE_TEXT, "text": f"{text} {index}", "memo": PRIVATE_TEXT, "label": label}
        for index, label in enumerate(["bad", "good"] * 3)
    ]


def write_cp1252_json_lines(rows):
    lines = (json.dumps(row, ensure_ascii=False) for row in rows)
    return write_text("\n".join(lines), "rows.jsonl", "cp1252")


def get_only_warning(tasks, **options):
    """Return the one warning of a run, after checking that `list_tasks` gives the same."""
    progress = Progress()
    build_eval_set(validate_options({"tasks": tasks, **options}), progress)
    assert list_tasks(tasks, **options)[0].notes == progress.warnings
    (warning,) = progress.warnings
    return warning


def assert_note_is_private(note, file_name, line_number):
    """Assert that `note` names the file, the encoding and the line, and omits PRIVATE_TEXT."""
    assert file_name in note
    assert "Windows-125" in note
    assert f"line {line_number}" in note.lower()
    assert not any(word in note for word in ("SECRET", "serv", "direction"))


@parametrize_row_count
def test_preview_reports_inferred_label_column_and_first_prompt(row_count, capsys):
    reviews = make_reviews(row_count, ["card_arrival", "top_up", "pin_blocked", "refund"])
    rows = [
        {"id": index, "text": review["text"], "category": review["label"]}
        for index, review in enumerate(reviews)
    ]
    name = write_rows(rows)
    assert_only_text_is_prompted(reviews, name)
    build_eval_set({"tasks": name, "limit": 5}, Progress(True))
    preview = " ".join(capsys.readouterr().err.split())
    count = f"({row_count // 4:,})"
    assert preview.startswith(
        f"rows: Rows: {row_count:,} Label: 'category', the only column that can be Classes: "
        f"card_arrival {count}, pin_blocked {count}, refund {count}, top_up {count} Shown: 'text' "
        "Left out: 'id' (an id) Prompt: Label the example."
    )
    assert preview.endswith(f"Text: {reviews[0]['text']} Label?")


def test_json_output_quotes_only_input_columns(cli, tiny_model):
    name = write_rows(make_private_rows(), encoding="cp1252")
    summary = cli.get_json("run", tiny_model, "--tasks", name, "--columns", "text")
    (note,) = (warning for warning in summary["warnings"] if name in warning)
    assert_note_is_private(note, name, 2)
    assert PUBLIC_TEXT in note
    assert "SECRET" not in json.dumps(summary)


def test_note_on_json_lines_quotes_only_input_columns():
    note = get_only_warning(write_cp1252_json_lines(make_private_rows()), columns="text")
    assert_note_is_private(note, "rows.jsonl", 1)
    assert PUBLIC_TEXT in note


def test_note_quotes_nothing_if_input_columns_are_ascii():
    name = write_rows(make_private_rows("Cold tea"), encoding="cp1252")
    note = get_only_warning(name, columns="text")
    assert_note_is_private(note, name, 2)
    assert "Cold tea" not in note


def test_note_skips_title_and_names_line_of_quoted_cell():
    content = f"{PRIVATE_TEXT}\ntext,label\nCold tea,bad\n{PUBLIC_TEXT},good\n"
    note = get_only_warning(write_text(content, encoding="cp1252"))
    assert_note_is_private(note, "rows.csv", 4)
    assert PUBLIC_TEXT in note


def test_note_omits_column_that_partial_input_masks():
    name = write_rows(make_private_rows(), encoding="cp1252")
    note = get_only_warning(name, columns="owner,text", prompt="partial-input")
    assert_note_is_private(note, name, 2)


def test_note_omits_field_that_user_template_does_not_render():
    write_rows(make_private_rows(), encoding="cp1252")
    content = "data: {file: rows.csv}\ntemplates: {default: {example: '{{ text }}'}}"
    assert_note_is_private(get_only_warning(write_text(content, "task.yaml")), "rows.csv", 2)


def test_note_on_task_file_quotes_nothing():
    content = f"# {PRIVATE_TEXT}\ndata: {{rows: [{{text: a, label: x}}, {{text: b, label: y}}]}}"
    name = write_text(content, "task.yaml", "cp1252")
    assert_note_is_private(get_only_warning(name), name, 1)


def test_note_on_system_prompt_file_quotes_nothing():
    name = write_text(f"Be brief.\n{PRIVATE_TEXT}", "system.txt", "cp1252")
    (note,) = read_system_prompt(f"@{name}").notes
    assert_note_is_private(note, name, 2)


@pytest.mark.parametrize("option", ["tasks", "text"])
def test_note_on_conversations_omits_system_message(tmp_path, option):
    roles = "system", "user", "assistant"
    rows = [
        {"messages": [{"role": r, "content": c} for r, c in zip(roles, contents, strict=True)]}
        for contents in [(PRIVATE_TEXT, "Is ice hot?", "no"), (PRIVATE_TEXT, "Is fire?", "yes")]
    ]
    name = write_cp1252_json_lines(rows)
    if option == "tasks":
        note = get_only_warning(name)
    else:
        (note,) = load_text("rows", tmp_path / name).notes
    assert_note_is_private(note, name, 1)


def test_note_on_plain_text_quotes_the_line(tmp_path):
    name = write_text(f"Tea\n{PUBLIC_TEXT}\n", "book.txt", "cp1252")
    (note,) = load_text("book", tmp_path / name).notes
    assert f"Line 2 then has: {PUBLIC_TEXT}\n" in note
