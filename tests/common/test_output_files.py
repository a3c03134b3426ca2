"""No file that a user has changed is replaced, and every output is written atomically."""

import csv
import json
import os
import resource
import stat
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import gguf_glue
from gguf_glue.report.formats import leaderboards
from gguf_glue.store.writer import ResultsWriter

OUTPUT_NAMES = ["r.html", "r.md", "r.csv", "r.yaml", "r.svg", "p.jsonl"]


@pytest.fixture(scope="module")
def results(tiny_model, glue_data, tmp_path_factory):
    options = {
        "tasks": "sst2",
        "data": glue_data,
        "limit": 100,
        "out": tmp_path_factory.mktemp("out"),
    }
    summary = gguf_glue.compare(tiny_model, f"{tiny_model}@kv=q4_0", **options)
    return [run.results_file for run in summary.runs]


@pytest.fixture
def get_command(results):
    """A function that returns the command that writes an output with the given name."""

    def build_command(name):
        command, option = ("run", "--predictions") if name.endswith("jsonl") else ("report", "-o")
        return command, *results, option, name

    return build_command


@pytest.mark.parametrize("name", OUTPUT_NAMES)
def test_only_an_unedited_output_is_replaced(cli, get_command, name):
    assert [cli(*get_command(name)).exit_code for _ in range(2)] == [0, 0]
    original = Path(name).read_bytes()
    digit_offsets = [offset for offset, byte in enumerate(original) if byte in b"012345678"]
    one_digit_changed = bytearray(original)
    one_digit_changed[digit_offsets[len(digit_offsets) // 2]] += 1
    lines = original.splitlines(keepends=True)
    one_line_removed = b"".join(lines[:1] + lines[2:])
    for edited in (one_digit_changed, one_line_removed, original + b"Notes\n", b"mine\n"):
        Path(name).write_bytes(edited)
        assert f"overwrite {name}" in cli.get_error(*get_command(name), exit_code=2)
        assert Path(name).read_bytes() == edited


def test_checksum_does_not_break_csv_or_json_parsers(cli, get_command):
    cli(*get_command("r.csv"))
    cli(*get_command("p.jsonl"))
    header, *rows = csv.reader(Path("r.csv").read_text().splitlines())
    assert {len(row) for row in rows} == {len(header)}
    assert len({tuple(json.loads(line)) for line in Path("p.jsonl").read_text().splitlines()}) == 1


def test_a_submission_is_replaced_only_if_unedited():
    output = leaderboards.create_zip_file(Path("glue.zip"))
    for text in ("old", "new"):
        output.write([leaderboards.build_zip({"RTE.tsv": text})])
    with zipfile.ZipFile("glue.zip") as archive:
        assert (archive.testzip(), archive.read("RTE.tsv")) == (None, b"new")
    with zipfile.ZipFile("glue.zip", "a") as archive:
        archive.writestr("AX.tsv", "mine")
    with pytest.raises(gguf_glue.UsageError, match=r"overwrite glue\.zip"):
        output.require_writable()


def test_edited_page_is_kept_and_the_new_page_gets_another_name(cli, results):
    page = Path(cli.get_json("compare", *results)["report_file"])
    edited = page.read_bytes().replace(b"<h2>", b"<h2>My ")
    page.write_bytes(edited)
    second, third = (cli.get_json("compare", *results)["report_file"] for _ in range(2))
    assert second == third != str(page)
    assert page.read_bytes() == edited


def test_predictions_that_are_edited_during_the_run_are_kept(
    cli, tiny_model, glue_data, monkeypatch
):
    finish = ResultsWriter.finish

    def edit_file_and_finish(*arguments):
        Path("p").write_text("mine")
        finish(*arguments)

    monkeypatch.setattr(ResultsWriter, "finish", edit_file_and_finish)
    command = "run", tiny_model, "--tasks", "wnli", "--data", glue_data, "--predictions", "p"
    assert "overwrite p," in cli.get_error(*command, exit_code=2)
    assert Path("p").read_text() == "mine"


@pytest.mark.parametrize("name", ["r.html", "p.jsonl"])
def test_full_disk_leaves_the_old_file_intact(cli, start_cli, get_command, name):
    cli(*get_command(name))
    old = Path(name).read_bytes()
    file_size_limits = (len(old) // 2,) * 2
    process = start_cli(
        *get_command(name),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, file_size_limits),
    )
    assert process.communicate()[1].startswith(f"Error: Could not write {name}")
    assert (Path(name).read_bytes(), list(Path().glob("*.partial"))) == (old, [])


@pytest.mark.skipif(sys.platform != "linux", reason="needs a directory that root cannot write to")
def test_unwritable_directory_fails_before_scoring(cli, tiny_model, glue_data, decoded_batch_sizes):
    command = (
        "run",
        tiny_model,
        "--tasks",
        "wnli",
        "--data",
        glue_data,
        "--predictions",
        "/proc/p.jsonl",
    )
    assert "Could not write /proc/p.jsonl" in cli.get_error(*command)
    assert not decoded_batch_sizes


@pytest.mark.parametrize("name", ["r.md", "p.jsonl"])
def test_symlink_is_followed_and_permissions_are_kept(cli, get_command, name):
    target = Path("target")
    target.touch(0o600)
    Path(name).symlink_to(target)
    assert cli(*get_command(name)).exit_code == 0
    assert (Path(name).is_symlink(), stat.S_IMODE(target.stat().st_mode)) == (True, 0o600)
    assert "tiny-F16" in target.read_text()


def test_a_pipe_is_written_to_and_not_replaced(cli, get_command):
    os.mkfifo("p.jsonl")
    with ThreadPoolExecutor() as pool:
        content = pool.submit(Path("p.jsonl").read_text)
        assert cli(*get_command("p.jsonl")).exit_code == 0
        assert len(content.result().splitlines()) == 200
    assert Path("p.jsonl").is_fifo()


def test_four_threads_write_one_report(results):
    """In a new process, so that they also race to import."""
    script = (
        "import gguf_glue, sys\nfrom concurrent.futures import ThreadPoolExecutor as Pool\n"
        "write = lambda _: gguf_glue.write_report(*sys.argv[1:], output='r.html')\n"
        "print(len(list(Pool(4).map(write, range(12)))))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, *results], text=True) == "12\n"
    gguf_glue.write_report(*results, output="alone.html")
    assert Path("r.html").read_bytes() == Path("alone.html").read_bytes()


def test_failed_command_creates_no_directory(cli, results):
    assert "absent.sqlite" in cli.get_error("report", "absent.sqlite", "-o", "new/deep/r.md")
    assert not Path("new").exists()
    assert cli("report", *results, "-o", "new/deep/r.md").exit_code == 0
    assert Path("new/deep/r.md").is_file()
