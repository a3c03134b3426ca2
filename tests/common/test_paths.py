"""Unusual paths work, or give an error that names the cause."""

import os
import re
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROWS = "text,label\nice,cold\nfire,hot\n"
RESULTS_FILE = Path(__file__).parents[1] / "store/saved/format-2.sqlite"
# Every argument that takes a path is a {}. MODEL and SAVED are replaced by valid paths.
COMMAND_TEMPLATES = [
    "run {}",
    "run {}@kv=q8_0",
    "compare MODEL {}",
    "sweep {}",
    "sweep MODEL --quants Q8_0 --tasks demo --imatrix={}",
    "submit {} -o a.zip",
    "submit MODEL -o {}",
    "info {}",
    "run MODEL --tasks={}",
    "run MODEL --data={}",
    "run MODEL --tasks demo --out={}",
    "run MODEL --tasks demo --predictions={}",
    "report {} -o r.md",
    "report SAVED -o {}",
    "errors SAVED {}",
    "tasks {}",
    "tasks --new={}",
]


@pytest.mark.parametrize(("path", "cause"), [("", "empty|No task"), ("loop.csv", "loop.csv.*link")])
@pytest.mark.parametrize("template", COMMAND_TEMPLATES)
def test_empty_path_or_symlink_loop_is_a_usage_error(
    cli, tiny_model, decoded_batch_sizes, template, path, cause
):
    shutil.copy(tiny_model, "here.gguf")  # an empty path must not mean the current directory
    Path("loop.csv").symlink_to("loop.csv")
    valid_paths = {"MODEL": tiny_model, "SAVED": RESULTS_FILE}
    arguments = [valid_paths.get(word, word.format(path)) for word in template.split()]
    assert re.search(cause, cli.get_error(*arguments, exit_code=2))
    assert not decoded_batch_sizes


@pytest.mark.parametrize("name", ["~x", os.fsdecode(b"caf\xe9")], ids=["tilde", "Latin-1"])
def test_unusual_file_name_works_in_every_command(cli, tiny_model, name):
    shutil.copy(tiny_model, f"{name}.gguf")
    Path(f"{name}.csv").write_text(ROWS)
    with Path(f"{name}.parquet").open("wb") as file:
        pq.write_table(pa.table({"text": ["a", "b"], "label": ["x", "y"]}), file)
    tasks = "--tasks", f"{name}.csv,{name}.parquet"
    sweep_command = "sweep", f"{name}.gguf", "--quants", "Q8_0", *tasks, "--out", name
    runs = cli.get_json(*sweep_command, "--predictions", f"{name}.jsonl")["runs"]
    files = [run["results_file"] for run in runs]
    assert Path(runs[1]["model_path"]).is_file()
    for arguments in (
        sweep_command,
        ("compare", files[0], f"{name}.gguf", *tasks),
        ("report", *files, "-o", f"{name}.md"),
        ("errors", *files),
        ("info", f"{name}.gguf"),
        ("tasks", "--new", f"{name}.csv"),
        ("tasks", f"{name}.yaml"),
    ):
        result = cli(*arguments)
        assert result.exit_code == 0, result.stderr
