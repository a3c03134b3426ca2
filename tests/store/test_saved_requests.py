"""`report` repeats the last comparison from its request file, and no input is ever modified."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import gguf_glue
from gguf_glue.store.rows import write_documents


@pytest.fixture
def compare_models(tiny_model, glue_data):
    """A function that compares two models on SST-2, and returns their results files."""

    def compare(**options):
        options = {"tasks": "sst2", "data": glue_data, "limit": 30, **options}
        summary = gguf_glue.compare(tiny_model, f"{tiny_model}@kv=q4_0", **options)
        return [Path(run.results_file) for run in summary.runs]

    return compare


@pytest.fixture
def text_options():
    Path("notes.txt").write_text("The ferry leaves at seven. " * 40)
    return {"text": "notes.txt", "text_context": 16}


def write_report(*results, **options):
    return gguf_glue.write_report(*results, output="report.md", **options)


def test_report_defaults_to_the_thresholds_of_the_last_comparison(compare_models, text_options):
    paths = compare_models(margin=5, max_kl=0.3, **text_options)
    for results in (paths, ["results"]):
        summary = write_report(*results)
        assert (summary.margin, summary.max_kl) == (5, 0.3)
    assert write_report(*paths, margin=1).margin == 1

    compare_models(**text_options)
    summary = write_report(*paths)
    assert (summary.margin, summary.max_kl) == (2, None)


def test_report_repeats_a_smaller_sample_until_the_file_grows(
    compare_models, save_run, tiny_model, text_options
):
    compare_models(limit=60, text_tokens=70, **text_options)
    paths = compare_models(limit=30, text_tokens=14, **text_options)
    (comparison,) = write_report(*paths).comparisons
    assert (comparison.examples, comparison.text["notes"].tokens) == (30, 14)
    assert write_report(*paths, limit=60).comparisons[0].examples == 60

    paths = compare_models(limit=30)
    for model in (tiny_model, f"{tiny_model}@kv=q4_0"):
        save_run(model, limit=90)
    assert write_report(*paths).comparisons[0].examples == 90


def test_comparing_results_files_changes_neither_them_nor_their_report(compare_models):
    paths = compare_models(margin=3)
    contents = [path.read_bytes() for path in paths]
    write_report(*paths)
    report = Path("report.md").read_bytes()
    for options in ({"margin": 3}, {"margin": 5}, {"margin": 5, "limit": 10}):
        gguf_glue.compare(*paths, **options)
        write_report(*paths)
        assert Path("report.md").read_bytes() == report
    assert [path.read_bytes() for path in paths] == contents
    assert write_report("results").margin == 5  # the directory's last comparison


def test_saved_reference_is_not_modified_when_its_own_model_is_the_candidate(save_run, tiny_model):
    path = save_run(limit=60)
    content = path.read_bytes()
    # The first limit reuses the file as it is. The second ends inside a block, which is scored.
    for limit, is_reused in ((60, True), (20, False)):
        summary = gguf_glue.compare(path, tiny_model, limit=limit, margin=5)
        assert (Path(summary.runs[1].results_file) == path) == is_reused
    assert path.read_bytes() == content
    assert write_report(path).runs[0].examples == 60


def test_margin_that_an_earlier_release_stored_in_the_file_still_applies(compare_models):
    paths = [Path(shutil.copy(path, ".")) for path in compare_models(margin=3)]
    assert write_report(*paths).margin == 2  # the request file stayed behind
    with closing(sqlite3.connect(paths[1])) as database, database:
        write_documents(database, margin=4.0, max_kl=None)
    assert write_report(*paths).margin == 4


def test_request_file_names_no_directory(compare_models, tmp_path):
    compare_models(out=tmp_path / "private-project")
    (request_path,) = (tmp_path / "private-project").glob("request.*.json")
    assert "private-project" not in request_path.read_text()


def test_unreadable_request_file_gives_a_warning_that_names_it(compare_models):
    paths = compare_models(margin=5)
    (request_path,) = Path("results").glob("request.*.json")
    request_path.write_text("{")
    summary = write_report(*paths)
    assert summary.margin == 2
    assert str(request_path) in summary.warnings[0]


def test_unwritable_output_directory_gives_the_verdict_and_two_warnings(compare_models):
    paths = compare_models()
    Path("a-file").touch()
    summary = gguf_glue.compare(*paths, out="a-file")
    assert summary.comparisons
    assert summary.report_file is None
    assert sum("a-file" in warning for warning in summary.warnings) == 2
