"""A results file is read back exactly, or rejected."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gguf_glue import GlueError
from gguf_glue.store.database import CURRENT_FORMAT, DamagedResultsError
from gguf_glue.store.reader import read_run
from gguf_glue.store.samples import SampleReader
from gguf_glue.tasks.task_dataset import build_eval_set


def execute_statement(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(statement)


def test_results_file_holds_its_eval_set(save_run, glue_data):
    options = {"tasks": "glue", "data": glue_data, "limit": 7, "depth": 5}
    assert read_run(save_run(**options)).eval_set == build_eval_set(options)


def test_newer_format_is_rejected_by_number(save_run):
    path = save_run(limit=5)
    execute_statement(path, f"PRAGMA user_version = {CURRENT_FORMAT + 1}")
    with pytest.raises(GlueError, match=f"format {CURRENT_FORMAT + 1}.*Upgrade"):
        read_run(path)


def test_database_of_another_program_is_not_called_damaged(save_run):
    path = save_run(limit=5)
    execute_statement(path, "PRAGMA application_id = 7")
    with pytest.raises(GlueError, match=path.name) as raised:
        read_run(path)
    assert not isinstance(raised.value, DamagedResultsError)


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM blocks WHERE start = 200",
        "DELETE FROM wordings WHERE number = 3",
        "DELETE FROM examples WHERE position = 3",
        "UPDATE examples SET text = 'other' WHERE position = 3",
        "UPDATE wordings SET json = json || ' '",
        "UPDATE run SET json = '{}' WHERE key = 'model'",
    ],
)
def test_altered_file_is_damaged_even_after_an_intact_copy_was_read(save_run, statement):
    path = save_run()
    used_reader = SampleReader()
    read_run(path, used_reader)
    execute_statement(path, statement)
    for sample_reader in (SampleReader(), used_reader):
        with pytest.raises(DamagedResultsError):
            read_run(path, sample_reader)


def test_file_truncated_at_any_length_is_damaged(save_run):
    content = save_run().read_bytes()

    @given(st.integers(2, len(content) - 1))  # SQLite reads a file of one byte as empty
    def check_truncation(length):
        Path("truncated.sqlite").write_bytes(content[:length])
        with pytest.raises(DamagedResultsError):
            read_run(Path("truncated.sqlite"))

    check_truncation()


def test_flipped_bit_is_an_error_or_has_no_effect(save_run):
    path = save_run(limit=300)
    original = read_run(path)
    content = path.read_bytes()
    errors = []

    @settings(max_examples=300)
    @given(st.integers(0, len(content) - 1), st.integers(0, 7))
    def check_bit_flip(offset, bit):
        damaged = bytearray(content)
        damaged[offset] ^= 1 << bit
        path.write_bytes(damaged)
        try:
            run = read_run(path)
        except GlueError as error:
            errors.append(error)
            return
        assert replace(run, blocks={}) == replace(original, blocks={})
        np.testing.assert_equal(run.results["sst2"].outputs, original.results["sst2"].outputs)

    check_bit_flip()
    assert len(errors) > 50
