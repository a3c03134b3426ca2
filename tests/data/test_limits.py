"""Each documented limit at its boundary. Most tests lower the limit to stay fast."""

import json
import re
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from data_files import INLINE_DATA, load_sample, load_task_file_sample, write_rows, write_text

from gguf_glue import GlueError
from gguf_glue.data import limits


def write_table(extension, texts, labels=("a", "b")):
    """Write `texts` with cycling `labels`, and return the path. CSV and TSV end in a blank row."""
    rows = [{"text": text, "label": labels[i % len(labels)]} for i, text in enumerate(texts)]
    path = Path(f"rows.{extension}")
    if extension == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif extension == "json":
        path.write_text(json.dumps(rows))
    elif extension == "jsonl":
        write_rows(rows, path.name)
    else:
        separator = "," if extension == "csv" else "\t"
        records = [rows[0].keys(), *(row.values() for row in rows), ["", ""]]
        path.write_text("\n".join(separator.join(cells) for cells in records))
    return path


@pytest.mark.parametrize("extension", ["csv", "tsv", "jsonl", "json", "parquet"])
def test_row_limit(extension, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 20)
    assert len(load_sample(write_table(extension, ["word"] * 20))) == 20
    with pytest.raises(GlueError, match="20 rows"):
        load_sample(write_table(extension, ["word"] * 21))


@pytest.mark.parametrize("extension", ["csv", "tsv", "parquet"])
def test_cell_limit(extension, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELLS", 40)
    assert len(load_sample(write_table(extension, ["word"] * 20))) == 20
    with pytest.raises(GlueError, match="40 cells"):
        load_sample(write_table(extension, ["word"] * 21))


@pytest.mark.parametrize("extension", ["csv", "jsonl"])
def test_column_limit(extension):
    def write_wide_table(column_count):
        empty_cells = dict.fromkeys(range(2, column_count), "")
        rows = [{"text": text, **empty_cells, "label": text * 2} for text in "ab"]
        return write_rows(rows, f"wide.{extension}")

    assert len(load_sample(write_wide_table(1000))) == 2
    for column_count in (1001, 30_000):
        with pytest.raises(GlueError, match=rf"wide\.{extension} .*1,000 columns"):
            load_sample(write_wide_table(column_count))


def test_byte_limit_of_text_format(monkeypatch):
    path = write_table("csv", ["word"] * 4)
    monkeypatch.setattr(limits, "MAX_DATA_BYTES", path.stat().st_size)
    assert len(load_sample(path)) == 4
    path.write_text(path.read_text() + "\n")
    with pytest.raises(GlueError, match=r"rows\.csv .*MiB"):
        load_sample(path)


def test_byte_limit_of_parquet_applies_to_decompressed_size(monkeypatch):
    path = write_table("parquet", ["word" * 250] * 2000)
    assert path.stat().st_size < 10_000
    monkeypatch.setattr(limits, "MAX_DATA_BYTES", 2_020_000)
    assert len(load_sample(path)) == 2000
    monkeypatch.setattr(limits, "MAX_DATA_BYTES", 2_000_000)
    with pytest.raises(GlueError, match=r"rows\.parquet .*1\.9 MiB"):
        load_sample(path)


def test_character_limit_applies_to_cell_and_to_rendered_example():
    template_length = len("Text: \nLabel?")
    sample = load_sample(write_table("csv", ["w", "w" * (200_000 - template_length)]))
    assert max(map(len, sample.inputs)) == 200_000
    for length in (200_001 - template_length, 200_001):
        with pytest.raises(GlueError, match=r"line 3 of rows\.csv .*200,000 characters"):
            load_sample(write_table("csv", ["w", "w" * length]))


def test_label_count_limit():
    labels = [f"class {index}" for index in range(201)]
    assert len(load_sample(write_table("csv", ["word"] * 200, labels)).split.labels) == 200
    with pytest.raises(GlueError, match=r"201 classes.*200"):
        load_sample(write_table("csv", ["word"] * 201, labels))
    with pytest.raises(GlueError, match=r"labels: .*200"):
        load_task_file_sample(f"{INLINE_DATA}labels: {labels}")


def test_choice_count_limit():
    def load_quiz(choice_count):
        choices = [f"class {index}" for index in range(choice_count)]
        row = f"{{q: Which, options: {choices}, label: class 7}}"
        return load_task_file_sample(f"choices: options\ndata: {{rows: [{row}]}}")

    assert len(load_quiz(200).metadata[0].choices) == 200
    with pytest.raises(GlueError, match=r"choices: .*200"):
        load_quiz(201)


def test_byte_limit_of_task_file():
    assert len(load_task_file_sample(f"{INLINE_DATA}#".ljust(2**20))) == 2
    with pytest.raises(GlueError, match=r"task\.yaml .*1\.0 MiB"):
        load_task_file_sample(f"{INLINE_DATA}#".ljust(2**20 + 1))


def test_yaml_aliases_count_toward_byte_limit_when_expanded():
    doublings = "".join(f"x{n + 1}: &x{n + 1} [*x{n}, *x{n}]\n" for n in range(60))
    with pytest.raises(GlueError, match=r"task\.yaml .*1\.0 MiB"):
        load_task_file_sample(f"x0: &x0 word\n{doublings}{INLINE_DATA}")


@pytest.mark.parametrize("name", ["deep.json", "deep.yaml"])
def test_excessive_nesting_is_rejected(name):
    with pytest.raises(GlueError, match=f"{name}.* nested"):
        load_sample(write_text("[" * 100_000, name))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_DATA")
@pytest.mark.parametrize(
    ("name", "prefix", "row", "repeat_count", "limit"),
    [
        ("rows.csv", "text,label\n", "w,a\n", 20_000_000, "1,000,000 rows"),
        ("rows.jsonl", "", '{"a":1}\n', 10_000_000, "1,000,000 rows"),
        ("rows.json", "[", '{"a":1},', 10_000_000, "1,000,000 rows"),
        ("rows.tsv", "", None, 4 << 30, "256.0 MiB"),
    ],
)
@pytest.mark.slow
def test_file_far_above_real_limits_is_rejected_within_1_gib(
    start_cli, name, prefix, row, repeat_count, limit
):
    import resource

    def set_memory_limit():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))

    with Path(name).open("w") as file:
        if row:
            file.write(prefix + row * repeat_count)
        else:
            file.truncate(repeat_count)  # a sparse file of NUL bytes
    process = start_cli("tasks", name, preexec_fn=set_memory_limit)
    _, stderr = process.communicate()
    Path(name).unlink()
    assert process.returncode == 1
    assert re.fullmatch(rf"Error: {name} .*{limit}.*\n", stderr)
