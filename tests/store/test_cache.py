"""Finished blocks are reused, and stale ones are not."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

import gguf_glue
from gguf_glue import GlueError
from gguf_glue.store.reader import read_run
from gguf_glue.store.writer import ResultsWriter
from gguf_glue.tasks import registry


def read_logprobs(path):
    return read_run(Path(path)).results["sst2"].outputs["logprobs"]


def test_repeated_run_decodes_nothing(save_run, decoded_batch_sizes):
    path = save_run()
    decoded_batch_sizes.clear()
    assert save_run() == path
    assert not decoded_batch_sizes


def test_larger_limit_reuses_complete_blocks_and_equals_a_fresh_run(save_run, decoded_batch_sizes):
    fresh_path = save_run(out="fresh")
    fresh_token_count = sum(decoded_batch_sizes)
    save_run(limit=520)
    decoded_batch_sizes.clear()
    np.testing.assert_array_equal(read_logprobs(save_run()), read_logprobs(fresh_path))
    assert sum(decoded_batch_sizes) < 0.4 * fresh_token_count


def test_interrupted_run_resumes_from_its_saved_blocks(save_run, monkeypatch):
    save_block = ResultsWriter.save_block
    saved_keys = []

    def interrupt_after_first_block(writer, key, result):
        save_block(writer, key, result)
        saved_keys.append(key)
        if len(saved_keys) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(ResultsWriter, "save_block", interrupt_after_first_block)
    with pytest.raises(KeyboardInterrupt):
        save_run()
    with pytest.raises(GlueError, match="unfinished"):
        read_run(next(Path("results").glob("*.sqlite")))
    resumed_path = save_run(threads=1)
    assert len(saved_keys) == len(set(saved_keys)) == 4
    np.testing.assert_array_equal(read_logprobs(resumed_path), read_logprobs(save_run(out="fresh")))


def test_every_limit_gives_the_numbers_of_a_fresh_run(run_on_glue, tiny_model, quantized_model):
    for limit in (300, 600, 20, 300):
        command = "compare", tiny_model, quantized_model, "--limit", limit
        fresh = run_on_glue(*command, "--out", f"fresh-{limit}")
        reused = run_on_glue(*command)
        assert reused["comparisons"] == fresh["comparisons"]
    paths = [run["results_file"] for run in reused["runs"]]
    assert sorted(map(str, Path("results").glob("*.sqlite"))) == sorted(paths)


def test_file_opens_as_the_shorter_run_while_a_longer_one_is_unfinished(
    run_on_glue, cli, tiny_model, monkeypatch
):
    (run,) = run_on_glue("run", tiny_model, "--limit", 20)["runs"]
    with monkeypatch.context() as patch:
        patch.setattr(ResultsWriter, "finish", Mock(side_effect=KeyboardInterrupt))
        with pytest.raises(AssertionError, match="Aborted"):
            run_on_glue("run", tiny_model)
    assert cli.get_json("run", run["results_file"])["runs"] == [run | {"model_path": None}]
    assert run_on_glue("run", tiny_model)["runs"][0]["examples"] == 660


def test_damaged_file_of_another_run_is_ignored_and_kept(save_run):
    damaged_path = save_run(limit=5, tasks="sst2,rte")
    content = damaged_path.read_bytes()[:5000]
    damaged_path.write_bytes(content)
    assert len(read_logprobs(save_run(limit=6))) == 6
    assert damaged_path.read_bytes() == content


@pytest.mark.parametrize(
    "statement", ["PRAGMA user_version = 4", "UPDATE blocks SET arrays = zeroblob(40)"]
)
def test_run_never_overwrites_its_damaged_or_newer_file(save_run, statement):
    path = save_run(limit=5)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(statement)
    content = path.read_bytes()
    with pytest.raises(GlueError, match=path.name):
        save_run(limit=5)
    assert path.read_bytes() == content


def test_edited_template_is_scored_again(save_run, monkeypatch, tmp_path):
    original_path = save_run(limit=5, wordings=1)
    prompts_directory = shutil.copytree(registry.PROMPTS_DIRECTORY, tmp_path / "prompts")
    task_file = prompts_directory / "sst2.yaml"
    edited = task_file.read_text().replace("Answer with one word.", "Answer in one word.")
    task_file.write_text(edited)
    monkeypatch.setattr(registry, "PROMPTS_DIRECTORY", prompts_directory)
    monkeypatch.setattr(registry, "load_task", registry.load_task.__wrapped__)  # without the cache
    edited_path = save_run(limit=5, wordings=1)
    assert not np.allclose(read_logprobs(original_path), read_logprobs(edited_path))


def test_model_that_is_replaced_before_its_turn_is_not_scored(
    tiny_model, glue_data, make_model, monkeypatch
):
    finish = ResultsWriter.finish

    def replace_model_and_finish(*arguments):
        make_model(seed=2)
        finish(*arguments)

    monkeypatch.setattr(ResultsWriter, "finish", replace_model_and_finish)
    with pytest.raises(gguf_glue.IncompleteError, match=r"other\.gguf changed"):
        gguf_glue.run(tiny_model, make_model(seed=1), tasks="wnli", data=glue_data)
    assert not list(Path("results").glob("other.*"))
