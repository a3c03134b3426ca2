"""Real checkpoints, converted by llama.cpp's converter, against Transformers. Needs --all."""

import json
import subprocess
import venv
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from huggingface_hub import snapshot_download
from mock_hub import MockHub
from scipy.special import log_softmax

from gguf_glue.store.reader import read_run

TEST_DIRECTORY = Path(__file__).parent
PREDICTIONS_FILE = Path("predictions.jsonl")
STSB_ROBERTA = "cross-encoder/stsb-roberta-base"
FLAN_T5 = "google/flan-t5-small"
ORIGINAL_T5 = "google-t5/t5-small"


@pytest.fixture(scope="module")
def converter_python(pytestconfig):
    """The interpreter of a cached virtual environment with requirements.txt installed."""
    directory = pytestconfig.cache.mkdir("converter")
    venv.create(directory, with_pip=True)
    python = next(directory.glob("*/python"), directory / "Scripts/python.exe")
    requirements = TEST_DIRECTORY / "requirements.txt"
    subprocess.run([python, "-m", "pip", "install", "-qr", requirements], check=True)
    return python


@pytest.fixture(scope="module")
def run_transformers(converter_python):
    """A function that calls a function of run_transformers.py by name, and returns its result."""

    def call_function(function_name, *arguments):
        command = [converter_python, TEST_DIRECTORY / "run_transformers.py"]
        request = json.dumps([function_name, *arguments])
        return json.loads(subprocess.check_output(command, input=request, text=True))

    return call_function


@pytest.fixture(scope="module")
def convert_checkpoint(converter_python, llama_cpp_source, tmp_path_factory):
    """A function that converts a checkpoint directory to an F16 GGUF file, and returns its path."""

    @cache
    def convert_to_gguf(checkpoint):
        target = tmp_path_factory.mktemp("converted") / "model-F16.gguf"
        script = llama_cpp_source / "convert_hf_to_gguf.py"
        command = [converter_python, script, checkpoint, "--outtype", "f16", "--outfile", target]
        subprocess.run(command, check=True, capture_output=True)
        return target

    return convert_to_gguf


@pytest.fixture
def predict_rows(cli, benchmark_directory):
    """A function that scores 100 rows of a split, and returns the predictions and those rows."""
    data = benchmark_directory / "data/hub"

    def run_model(model, task, *options, benchmark="glue", split="validation"):
        command = ["run", model, "--tasks", task, "--data", data, "--limit", 100, *options]
        cli.get_json(*command, "--predictions", PREDICTIONS_FILE)
        lines = [json.loads(line) for line in PREDICTIONS_FILE.read_text().splitlines()]
        predictions = [line for line in lines if line["task"] == lines[0]["task"]]
        table = pq.read_table(data / benchmark / task / f"{split}-00000-of-00001.parquet")
        all_rows = table.to_pylist()
        return predictions, [all_rows[prediction["row"]] for prediction in predictions]

    return run_model


def download_checkpoint(repo, include_weights=True):
    """Return the local directory with the configuration, tokenizer and weights of `repo`."""
    patterns = ["*.json", "*.txt", "*.model"]
    if include_weights:
        patterns.append("model.safetensors")
    return snapshot_download(repo, allow_patterns=patterns, ignore_patterns="*/*")


def get_logprobs(predictions):
    return [prediction["logprobs"] for prediction in predictions]


def assert_close(actual, expected, tolerance):
    """Assert that no error reaches `tolerance`, and that `expected` varies by more than that."""
    errors = np.abs(np.subtract(actual, expected))
    print(f"{len(errors)} rows, mean error {errors.mean():.4f}, max error {errors.max():.4f}")
    assert errors.max() < tolerance < np.std(expected)


def test_regression_head_matches_transformers(predict_rows, convert_checkpoint, run_transformers):
    checkpoint = download_checkpoint(STSB_ROBERTA)
    predictions, rows = predict_rows(convert_checkpoint(checkpoint), "stsb")
    pairs = [(row["sentence1"], row["sentence2"]) for row in rows]
    expected = run_transformers("classify_examples", checkpoint, pairs)
    actual = [[prediction["predicted"]] for prediction in predictions]
    assert_close(actual, expected, tolerance=0.05)


def test_xlm_roberta_matches_transformers_with_labels_matched_by_name(
    predict_rows, convert_checkpoint, run_transformers, tmp_path
):
    base_checkpoint = download_checkpoint("FacebookAI/xlm-roberta-base", include_weights=False)
    checkpoint = str(tmp_path / "xlm")
    labels = ["Contradiction", "entailment", "NEUTRAL"]
    mnli_label_order = [1, 2, 0]  # entailment, neutral, contradiction
    run_transformers("write_classifier", checkpoint, base_checkpoint, labels)
    model = convert_checkpoint(checkpoint)
    predictions, rows = predict_rows(model, "mnli", split="validation_matched")
    pairs = [(row["premise"].strip(), row["hypothesis"].strip()) for row in rows]
    logits = run_transformers("classify_examples", checkpoint, pairs)
    expected = log_softmax(logits, axis=1)[:, mnli_label_order]
    assert_close(get_logprobs(predictions), expected, tolerance=0.05)


def test_flan_t5_matches_transformers(predict_rows, convert_checkpoint, run_transformers):
    checkpoint = download_checkpoint(FLAN_T5)
    predictions, rows = predict_rows(convert_checkpoint(checkpoint), "rte", "--prompt", "lm-eval")
    prompts = [
        f"{row['sentence1']}\nQuestion: {row['sentence2']} True or False?\nAnswer:" for row in rows
    ]
    examples = [(prompt, ["True", "False"]) for prompt in prompts]
    expected = run_transformers("score_answers", checkpoint, examples)
    assert_close(get_logprobs(predictions), expected, tolerance=0.05)


def test_flan_t5_matches_transformers_on_multi_token_answers(
    predict_rows, convert_checkpoint, run_transformers
):
    checkpoint = download_checkpoint(FLAN_T5)
    model = convert_checkpoint(checkpoint)
    predictions, rows = predict_rows(model, "copa", "--prompt", "lm-eval", benchmark="super_glue")
    connectives = {"cause": " because", "effect": " therefore"}
    examples = []
    for row in rows:
        prompt = row["premise"].strip()[:-1] + connectives[row["question"]]
        answers = [row[key][0].lower() + row[key][1:] for key in ("choice1", "choice2")]
        examples.append((prompt, answers))
    expected = run_transformers("score_answers", checkpoint, examples)
    assert_close(get_logprobs(predictions), expected, tolerance=0.15)


def test_original_t5_matches_transformers(predict_rows, convert_checkpoint, run_transformers):
    checkpoint = download_checkpoint(ORIGINAL_T5)
    predictions, rows = predict_rows(convert_checkpoint(checkpoint), "sst2", "--prompt", "t5")
    examples = [(f"sst2 sentence: {row['sentence']}", ["negative", "positive"]) for row in rows]
    expected = run_transformers("score_answers", checkpoint, examples)
    assert_close(get_logprobs(predictions), expected, tolerance=0.05)


def test_t5_skips_default_text_and_rejects_explicit_text(cli, convert_checkpoint, glue_data):
    model = convert_checkpoint(download_checkpoint(ORIGINAL_T5))
    summary = cli.get_json("compare", model, model, "--data", glue_data, "--limit", 1)
    assert sum("cannot continue a text" in warning for warning in summary["warnings"]) == 1
    assert "encoder-decoder" in cli.get_error("compare", model, model, "--text", "chat")


def test_hub_t5_is_zero_shot_before_and_after_it_is_cached(
    start_cli, convert_checkpoint, glue_data, tmp_path
):
    model = convert_checkpoint(download_checkpoint(ORIGINAL_T5))
    command = ["run", "someone/t5:F16", "--tasks", "sst2", "--data", glue_data, "--limit", 5]
    with MockHub() as hub:
        hub.add("models", "someone/t5", {"t5-F16.gguf": model.read_bytes()})
        env = {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": str(tmp_path / "hf"),
        }
        first_stdout, _ = start_cli(*command, "--json", env=env).communicate()
        second_stdout, _ = start_cli(*command, "--json", env=env).communicate()
    assert json.loads(first_stdout)["runs"][0]["prompt"]["shots"] == 0
    assert first_stdout == second_stdout


@pytest.mark.parametrize(("repo", "task"), [(STSB_ROBERTA, "stsb"), (FLAN_T5, "sst2")])
def test_sweep_supports_classifiers_and_t5(
    cli, convert_checkpoint, benchmark_directory, repo, task
):
    model = convert_checkpoint(download_checkpoint(repo))
    options = ["--tasks", task, "--limit", 30, "--data", benchmark_directory / "data/hub"]
    summary = cli.get_json("sweep", model, "--quants", "Q8_0", *options)
    (comparison,) = summary["comparisons"]
    assert comparison["flip_rate"] < 0.2
    output_name = "value" if task == "stsb" else "logprobs"
    reference_outputs, candidate_outputs = (
        read_run(Path(run["results_file"])).results[task].outputs[output_name]
        for run in summary["runs"]
    )
    assert not np.array_equal(reference_outputs, candidate_outputs)  # quantization had an effect


@pytest.mark.parametrize(
    ("repo", "expected_term"),
    [
        ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", "ReLU"),
        ("cross-encoder/ms-marco-MiniLM-L6-v2", "pooler"),
    ],
)
def test_classifier_that_llama_cpp_computes_differently_is_rejected(
    cli, convert_checkpoint, glue_data, repo, expected_term
):
    model = convert_checkpoint(download_checkpoint(repo))
    assert expected_term in cli.get_error("run", model, "--tasks", "sst2", "--data", glue_data)
