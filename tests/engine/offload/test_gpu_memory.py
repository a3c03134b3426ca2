"""llama.cpp's real offload, on simulated GPUs that record their memory use independently."""

import os
import sqlite3
import subprocess
import sys
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import simulated_gpu
from tiny_models import write_model

import gguf_glue
from gguf_glue import GlueError
from gguf_glue.defaults import GPU_HEADROOM_BYTES
from gguf_glue.engine.offload.gpu_memory import estimate_inference_memory
from gguf_glue.models.gguf.metadata import read_model_file
from gguf_glue.store.reader import read_run

pytestmark = pytest.mark.processes

MIB = 2**20
GIB = 2**30
LAYER_COUNT = 41
LARGE_GPU_BYTES = GPU_HEADROOM_BYTES + 500 * MIB  # enough to offload all of `deep_model`
SCRIPTS_DIRECTORY = simulated_gpu.SITE_DIRECTORY.parents[1]


@pytest.fixture(scope="module")
def deep_model(tmp_path_factory, sentencepiece):
    """The path of a model whose layers are larger in total than the largest compute buffer."""
    path = tmp_path_factory.mktemp("deep") / "deep.gguf"
    return write_model(path, sentencepiece, blocks=LAYER_COUNT - 1, width=256)


@pytest.fixture
def score_model(deep_model, glue_data):
    """A function that scores `deep_model` with the given options, and returns the saved run."""

    def score_and_read_run(**options):
        default_options = {"tasks": "wnli", "data": glue_data, "limit": 3, "shots": 0}
        summary = gguf_glue.run(deep_model, **(default_options | options))
        return read_run(Path(summary.runs[0].results_file))

    return score_and_read_run


def read_peak_gpu_bytes():
    """Return the peak memory that each simulated GPU recorded while it computed."""
    usage_file = Path("usage")
    if not usage_file.exists():
        return []
    peak_bytes = defaultdict(int)
    for line in usage_file.read_text().splitlines():
        gpu_name, used_bytes = line.split()
        peak_bytes[gpu_name] = max(peak_bytes[gpu_name], int(used_bytes))
    return list(peak_bytes.values())


def get_wnli_logprobs(run):
    return run.results["wnli"].outputs["logprobs"]


def test_auto_offloads_all_layers_that_fit_and_matches_cpu_logprobs(simulate_gpus, score_model):
    simulate_gpus(LARGE_GPU_BYTES)
    cpu_run = score_model(gpu_layers=0)
    assert cpu_run.settings.devices == ()
    assert read_peak_gpu_bytes() == []

    gpu_run = score_model()
    assert gpu_run.settings.gpu_layers == LAYER_COUNT
    assert gpu_run.settings.batch_tokens == 2048
    assert gpu_run.footprint.gpu_bytes == pytest.approx(read_peak_gpu_bytes(), rel=0.01)
    np.testing.assert_allclose(get_wnli_logprobs(gpu_run), get_wnli_logprobs(cpu_run), atol=0.02)


def test_max_vram_is_respected_and_info_predicts_the_plan(
    simulate_gpus, score_model, cli, deep_model
):
    simulate_gpus(80 * GIB)
    max_vram = f"{GPU_HEADROOM_BYTES // MIB + 90}M"
    (predicted,) = cli.get_json("info", deep_model, "--max-vram", max_vram)["models"]
    run = score_model(max_vram=max_vram)
    assert 1 < run.settings.gpu_layers == predicted["settings"]["gpu_layers"] < LAYER_COUNT
    assert predicted["gpu_bytes"] == pytest.approx(read_peak_gpu_bytes(), rel=0.02)
    assert 80 * MIB < read_peak_gpu_bytes()[0] <= 90 * MIB
    report = " ".join(cli("run", run.path).stdout.split())
    (device,) = run.settings.devices
    assert f"{device}, {run.settings.gpu_layers} of {LAYER_COUNT} layers in 8" in report


@pytest.mark.slow
def test_chat_respects_max_vram_and_an_identical_model_has_zero_kl(simulate_gpus, deep_model):
    simulate_gpus(80 * GIB)
    max_vram = GPU_HEADROOM_BYTES + 90 * MIB
    summary = gguf_glue.compare(
        deep_model, deep_model, text="chat", text_tokens=100, max_vram=max_vram
    )
    assert 1 < summary.runs[0].settings.gpu_layers < LAYER_COUNT
    assert read_peak_gpu_bytes()[0] <= 90 * MIB
    assert summary.comparisons[0].text["chat"].kl == 0


def test_partial_offload_uses_large_batches_and_flash_attention(simulate_gpus, score_model):
    simulate_gpus(LARGE_GPU_BYTES)
    settings = score_model(gpu_layers=2).settings
    assert settings.gpu_layers == 2
    assert settings.batch_tokens == 4096
    # Without flash attention, a float32 score is stored per head, batch token and KV cell.
    attention_score_bytes = 2 * 4096 * 5120 * 4
    assert read_peak_gpu_bytes()[0] < attention_score_bytes


def test_model_is_split_over_two_gpus_if_one_is_too_small(simulate_gpus, score_model):
    simulate_gpus(GPU_HEADROOM_BYTES + 110 * MIB, GPU_HEADROOM_BYTES + 130 * MIB)
    run = score_model()
    assert len(run.settings.layers_per_device) == 2
    assert run.settings.gpu_layers == LAYER_COUNT
    assert run.footprint.gpu_bytes == pytest.approx(read_peak_gpu_bytes(), rel=0.01)


def test_gpu_layers_all_raises_if_the_model_does_not_fit(simulate_gpus, score_model):
    simulate_gpus(40 * MIB)
    with pytest.raises(GlueError, match=r"deep\.gguf .*fit.*--gpu-layers all.*--gpu-layers"):
        score_model(gpu_layers="all")


def test_gpu_layers_all_names_the_backend_if_it_detects_no_gpu(simulate_gpus, score_model):
    simulate_gpus()
    with pytest.raises(GlueError, match=r"--gpu-layers all.*back end.*VISIBLE_DEVICES"):
        score_model(gpu_layers="all")


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param({"taken": LARGE_GPU_BYTES - 140 * MIB}, id="an allocation fails"),
        pytest.param({"scratch": LARGE_GPU_BYTES - 140 * MIB}, id="the first batch aborts"),
        pytest.param(
            {"scratch": LARGE_GPU_BYTES - 200 * MIB, "spills": 1}, id="the first batch spills"
        ),
    ],
)
@pytest.mark.slow
def test_out_of_memory_falls_back_to_a_smaller_gpu_plan(simulate_gpus, score_model, fault, capsys):
    simulate_gpus(LARGE_GPU_BYTES, **fault)
    run = score_model(progress=True)
    assert "smaller plan" in capsys.readouterr().err
    assert run.settings.gpu_layers > 0
    assert run.footprint.gpu_bytes[0] - fault.get("scratch", 0) < 140 * MIB


def test_resumed_run_keeps_its_plan_or_raises_if_that_no_longer_fits(simulate_gpus, score_model):
    simulate_gpus(GPU_HEADROOM_BYTES + 90 * MIB)
    original = score_model(tasks="rte,wnli")
    with closing(sqlite3.connect(original.path)) as database, database:
        database.execute("DELETE FROM run WHERE key IN ('footprint', 'finished')")
        database.execute("DELETE FROM blocks WHERE split = 'wnli'")
    interrupted_bytes = original.path.read_bytes()

    simulate_gpus(50 * MIB)
    with pytest.raises(GlueError, match="out of memory") as error:
        score_model(tasks="rte,wnli")
    assert original.path.name in str(error.value)
    assert original.path.read_bytes() == interrupted_bytes

    simulate_gpus(LARGE_GPU_BYTES)
    resumed = score_model(tasks="rte,wnli")
    assert resumed.path == original.path
    assert resumed.settings == original.settings
    np.testing.assert_array_equal(get_wnli_logprobs(resumed), get_wnli_logprobs(original))


@pytest.mark.slow
def test_longer_run_adopts_a_similar_earlier_plan_to_reuse_its_blocks(simulate_gpus, score_model):
    simulate_gpus(GPU_HEADROOM_BYTES + 90 * MIB)
    shorter_run = score_model()
    simulate_gpus(GPU_HEADROOM_BYTES + 94 * MIB)
    longer_run = score_model(tasks="rte,wnli")
    assert longer_run.results["wnli"].seconds == shorter_run.results["wnli"].seconds
    assert score_model(out="fresh").settings.gpu_layers > longer_run.settings.gpu_layers


def test_cpu_fallback_warns_with_the_free_gpu_memory(simulate_gpus, score_model, capsys):
    simulate_gpus(900 * MIB)
    assert not score_model().settings.devices
    assert "900.0 MiB" in capsys.readouterr().err


def test_batch_whose_failure_is_only_logged_is_never_saved(simulate_gpus, score_model):
    simulate_gpus(LARGE_GPU_BYTES, fails=1)  # as Metal does
    with pytest.raises(GlueError, match="command buffer 0 failed"):
        score_model()
    assert not list(Path("results").glob("*.sqlite"))


@pytest.mark.parametrize("architecture", ["llama", "gemma3", "mamba"])
def test_inference_memory_estimate_matches_llama_cpp_allocation(
    simulate_gpus, make_model, architecture
):
    simulate_gpus(8 * GIB)
    model = make_model(architecture=architecture, blocks=8, context=32768)
    memory_needs = estimate_inference_memory(read_model_file(model, ""), "f16")
    for context_length in (3072, 20480):
        output = subprocess.check_output(
            [
                sys.executable,
                SCRIPTS_DIRECTORY / "measure_gpu_allocation.py",
                model,
                str(context_length),
            ],
            env=os.environ | {"PYTHONPATH": str(simulated_gpu.SITE_DIRECTORY)},
        )
        assert memory_needs.estimate_bytes(context_length) == pytest.approx(int(output), rel=0.05)


def test_fit_auto_uses_total_gpu_memory_less_headroom(simulate_gpus, deep_model):
    simulate_gpus(GPU_HEADROOM_BYTES + 300 * MIB, taken=1)
    summary = gguf_glue.compare(
        deep_model, deep_model, tasks="demo_sentiment", limit=2, shots=0, fit="auto"
    )
    assert summary.fit_bytes == 300 * MIB
    assert summary.best_fit == "deep"


@pytest.mark.slow
def test_check_gpu_script_passes_on_a_simulated_gpu():
    command = [sys.executable, SCRIPTS_DIRECTORY / "check_gpu.py"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    report = Path("gpu-check.md").read_text()
    assert report.count(", ok: ") == 8
    assert "tuned loop" in report
