"""The command that reproduces a report."""

import re
import shutil
from pathlib import Path

from report_parsing import list_results_files


def test_command_reproduces_the_differences(
    cli, export_report, comparison_summary, results_files, tiny_model, glue_data
):
    markdown = export_report("r.md", results_files)
    arguments = re.search(r"\n    gguf-glue (.*)", markdown)[1].split()
    for model in (tiny_model, *Path(comparison_summary.report_file).parent.glob("*.gguf")):
        shutil.copy(model, ".")
    reproduced = cli.get_json(*arguments, "--data", glue_data)
    expected_deltas = [comparison.delta for comparison in comparison_summary.comparisons]
    assert [comparison["delta"] for comparison in reproduced["comparisons"]] == expected_deltas


def test_command_names_shards_and_data_files_and_distinguishes_equal_file_names(
    cli, export_report, make_model
):
    Path("a").mkdir()
    Path("mine.csv").write_text("text,label\nice,cold\nfire,hot")
    make_model("big.gguf", split_max_tensors=12)
    first_shard = "big-00001-of-00002.gguf"
    candidates = [make_model("m.gguf"), make_model("a/m.gguf", seed=1)]
    summary = cli.get_json("compare", first_shard, *candidates, "--tasks", "mine.csv")
    hashed_paths = " ".join(f"{run['model']['sha256'][:8]}/m.gguf" for run in summary["runs"][1:])
    markdown = export_report("r.md", list_results_files(summary))
    assert f"compare {first_shard} {hashed_paths} --tasks mine.csv" in markdown
