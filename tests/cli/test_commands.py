"""The commands from end to end, and `--help` and `--version`."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import command_reference
import llama_cpp
import numpy as np
import pytest
from fake_glue import CONFIGS, ROW_COUNTS
from report_parsing import collapse_whitespace, read_predictions
from scipy.stats import pearsonr
from sklearn.metrics import f1_score, matthews_corrcoef

import gguf_glue
from gguf_glue.report.formats.json import render_summary_json


def read_gold_and_predicted(path, split_name):
    """Return the gold and the predicted values of a split, which must be in row order."""
    records = read_predictions(path, task=split_name)
    assert [record["row"] for record in records] == list(range(len(records)))
    return np.array([[record["gold"], record["predicted"]] for record in records]).T


def test_run_scores_all_of_glue_and_its_predictions_reproduce_the_scores(
    cli, tiny_model, glue_data
):
    summary = cli.get_json("run", tiny_model, "--data", glue_data, "--predictions", "p.jsonl")
    (run,) = summary["runs"]
    tasks = run["tasks"]
    assert summary["format"] == 1
    assert run["sampled"] is False
    assert list(tasks) == list(CONFIGS)
    assert {name: task["examples"] for name, task in tasks.items()} == ROW_COUNTS | {"mnli": 60}
    mean_score = np.mean([task["score"] for task in tasks.values()])
    assert run["suites"] == {"glue": pytest.approx(mean_score)}

    matthews = matthews_corrcoef(*read_gold_and_predicted("p.jsonl", "cola"))
    assert tasks["cola"]["score"] == pytest.approx(100 * matthews)
    f1 = f1_score(*read_gold_and_predicted("p.jsonl", "qqp"))
    assert tasks["qqp"]["metrics"]["f1"] == pytest.approx(100 * f1)
    pearson = pearsonr(*read_gold_and_predicted("p.jsonl", "stsb")).statistic
    assert tasks["stsb"]["metrics"]["pearson"] == pytest.approx(100 * pearson)
    expected_metrics = {}
    for suffix in ("matched", "mismatched"):
        gold, predicted = read_gold_and_predicted("p.jsonl", f"mnli_{suffix}")
        expected_metrics[f"accuracy_{suffix}"] = pytest.approx(100 * np.mean(gold == predicted))
    assert tasks["mnli"]["metrics"] == expected_metrics
    first_record = read_predictions("p.jsonl")[0]
    assert first_record["predicted"] == np.argmax(first_record["logprobs"])


def test_subset_of_glue_has_no_suite_score_and_sampled_scores_are_marked(
    cli, tiny_model, glue_data
):
    arguments = ["run", tiny_model, "--data", glue_data, "--tasks", "sst2,rte", "--limit", 40]
    (run,) = cli.get_json(*arguments)["runs"]
    assert run["suites"] == {}
    assert run["sampled"] is True
    lines = cli(*arguments).stdout.splitlines()
    rows_by_task = {line.split()[0]: line for line in lines if line.strip()}
    assert "~" in rows_by_task["sst2"]
    assert "~" not in rows_by_task["rte"]
    assert "~" in rows_by_task["overall"]


def test_copy_of_the_reference_has_zero_difference(cli, tiny_model, glue_data):
    options = ["--data", glue_data, "--limit", 20, "--out", "elsewhere"]
    (run,) = cli.get_json("run", tiny_model, *options)["runs"]
    model_copy = shutil.copy(tiny_model, tiny_model.name)
    (comparison,) = cli.get_json("compare", run["results_file"], model_copy)["comparisons"]
    assert comparison["candidate"] == "tiny-F16 #2"
    for difference in (comparison, *comparison["tasks"].values()):
        assert difference["delta"] == 0
        assert difference["calibrated_delta"] == 0
        assert difference["flip_rate"] == 0
        assert difference["interval"] == [0, 0]


def test_coarser_kv_cache_changes_logprobs_more(cli, tiny_model, glue_data):
    models = [tiny_model, f"{tiny_model}@kv=q8_0", f"{tiny_model}@KV=Q4_0"]
    options = ["--data", glue_data, "--tasks", "rte", "--limit", 30, "--depth", 300]
    summary = cli.get_json("compare", *models, *options, "--predictions", "p.jsonl")
    candidate_names = [comparison["candidate"] for comparison in summary["comparisons"]]
    assert candidate_names == ["tiny-F16@kv=q8_0", "tiny-F16@kv=q4_0"]
    f16_logprobs, q8_logprobs, q4_logprobs = (
        np.array([record["logprobs"] for record in read_predictions("p.jsonl", model=name)])
        for name in ("tiny-F16", *candidate_names)
    )
    assert 0 < np.abs(q8_logprobs - f16_logprobs).mean() < np.abs(q4_logprobs - f16_logprobs).mean()


def test_name_suffix_renames_a_results_file_or_a_model(cli, tiny_model, make_model, glue_data):
    other_model = make_model(tiny_model.name, seed=1)
    options = ["--tasks", "wnli", "--limit", 9, "--data", glue_data]
    results_file = cli.get_json("run", tiny_model, *options)["runs"][0]["results_file"]
    summary = cli.get_json(
        "compare", f"{results_file}@name=last week", f"{other_model}@kv=q8_0@name=today"
    )
    assert [run["model"]["name"] for run in summary["runs"]] == ["last week", "today@kv=q8_0"]
    assert summary["runs"][1]["settings"]["kv_type"] == "q8_0"


@pytest.mark.slow
def test_demo_compares_three_files_on_a_model_labelled_sample(cli):
    output = cli("demo", "--limit", 2, "--shots", 1).stdout
    summary = cli.get_json("demo", "--limit", 2, "--shots", 1)
    shutil.rmtree("results")
    assert [round(run["model"]["bits_per_weight"]) for run in summary["runs"]] == [16, 9, 5]
    assert summary["runs"][1]["text"]["chat"]["tokens"] >= 1500
    assert "glue" not in summary["runs"][0]["suites"]
    assert summary["recommended"] is None
    assert summary["best_guess"].endswith("Q8_0")
    assert "best guess is Q8_0" in output.splitlines()[0]
    assert "model-labelled" in collapse_whitespace(output)
    assert "gguf-glue compare " in output.splitlines()[-1]


@pytest.mark.slow
def test_weekly_gate_in_the_docs_runs_as_written(make_model):
    guide = (Path(__file__).parents[2] / "docs/publishing.md").read_text()
    gate_section = guide.partition("weekly gate")[2]
    setup_script, weekly_script = re.findall("```sh\n(.*?)```", gate_section, re.DOTALL)
    rows = (f"the {'cold ' * index}{index},{'ab'[index % 2]}" for index in range(20))
    Path("tickets.csv").write_text("\n".join(["text,label", *rows]))
    step_summary = Path("summary.md")
    environment = os.environ | {
        "GITHUB_STEP_SUMMARY": str(step_summary),
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }

    def run_script(script):
        return subprocess.run(["bash", "-ec", script], env=environment).returncode

    make_model("model.gguf")
    assert run_script(setup_script.replace("--text chat", "--text chat --text-tokens 300")) == 0
    Path("tickets.csv").unlink()
    assert run_script(weekly_script) == 0
    assert "did not get worse" in step_summary.read_text().splitlines()[0]
    step_summary.unlink()
    make_model("model.gguf", seed=1)
    assert run_script(weekly_script) in (3, 4)
    assert re.match(r"\*\*model \(\d{4}-.*worse than model \(\d{4}-", step_summary.read_text())


def test_repeated_tasks_option_extends_the_list(cli, tiny_model, glue_data):
    two_tasks = ["--tasks", "sst2", "--tasks", "rte"]
    options = ["--data", glue_data, "--limit", 3, *two_tasks, "--tasks", "wnli"]
    (run,) = cli.get_json("run", tiny_model, *options)["runs"]
    assert list(run["tasks"]) == ["sst2", "rte", "wnli"]
    assert cli.get_json("errors", run["results_file"], *two_tasks)["asked"] == 6


def test_python_api_prints_nothing_and_returns_the_values_of_the_json(
    cli, tiny_model, glue_data, capfd
):
    summary = gguf_glue.run(tiny_model, tasks=["rte"], data=glue_data, limit=10)
    assert capfd.readouterr() == ("", "")
    options = ["--tasks", "rte", "--data", glue_data, "--limit", 10]
    (cli_run,) = cli.get_json("run", tiny_model, *options)["runs"]
    (api_run,) = json.loads(render_summary_json(summary))["runs"]
    assert cli_run["tasks"] == api_run["tasks"]
    assert cli_run["tasks"]["rte"]["score"] == summary.runs[0].tasks["rte"].score


def test_python_api_suggests_the_nearest_option_name(tiny_model):
    with pytest.raises(gguf_glue.UsageError, match=r"'limits'.*'limit'"):
        gguf_glue.run(tiny_model, limits=10)


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "gguf_glue", "compare", "--help"]
    import_log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "click" in import_log
    for library in ("numpy", "llama_cpp", "pydantic", "rich", "scipy"):
        assert library not in import_log


def test_version_includes_that_of_llama_cpp_python(cli):
    assert cli("--version").stdout.endswith(f", llama-cpp-python {llama_cpp.__version__}\n")


def test_command_reference_is_up_to_date():
    committed_text = command_reference.OUTPUT_PATH.read_text(encoding="utf-8")
    assert committed_text == command_reference.render_reference(), (
        "run scripts/command_reference.py"
    )


def test_characters_outside_a_windows_code_page_are_escaped(start_cli):
    Path("名.csv").write_text("text,label\n好,a\n坏,b", encoding="utf-8")
    process = start_cli("tasks", "名.csv", env={"PYTHONIOENCODING": "cp1252"})
    stdout, _ = process.communicate()
    assert "Text: \\u597d" in stdout
