"""Jobs are picklable values, and consecutive jobs reuse the loaded model and its context."""

import pickle
from contextlib import closing
from dataclasses import replace

import llama_cpp
import numpy as np
import pytest
from fake_glue import write_split
from synthetic_runs import CPU_SETTINGS

import gguf_glue
from gguf_glue.engine.evaluate import Job, evaluate_model, unload_model
from gguf_glue.engine.llama.log import capture_log
from gguf_glue.engine.prepare import prepare_model
from gguf_glue.engine.worker_process import Worker
from gguf_glue.models.gguf.metadata import read_model_file
from gguf_glue.tasks.task_dataset import build_eval_set


def build_blocks(**options):
    """Return the blocks of the eval set that `options` select, by unique string keys."""
    return {str(span): block for span, block in build_eval_set(options).blocks.items()}


def build_job(model_path, blocks):
    """Return a job that scores `blocks` on the CPU, in the context that `prepare_model` plans."""
    file = read_model_file(model_path, "hash")
    prepared = prepare_model(file, list(blocks.values()))
    return Job(file, blocks, CPU_SETTINGS, prepared.get_context_params(CPU_SETTINGS.batch_tokens))


def collect_outputs(events):
    """Return the outputs by block key from the `events` that `evaluate_model` yields."""
    results = dict(event for event in events if isinstance(event, tuple))
    return {key: result.outputs for key, result in results.items()}


@pytest.mark.processes
def test_job_gives_same_outputs_in_worker_process(tiny_model, glue_data):
    job = build_job(tiny_model, build_blocks(tasks="rte,wnli", data=glue_data))
    job = pickle.loads(pickle.dumps(job))
    with closing(Worker()) as worker:
        worker_outputs = collect_outputs(worker.stream(tiny_model, evaluate_model, job))
    assert list(worker_outputs) == list(job.blocks)
    np.testing.assert_equal(worker_outputs, collect_outputs(evaluate_model(job)))


def test_model_stays_loaded_until_unload_model(make_model, glue_data, monkeypatch):
    job = build_job(make_model(), build_blocks(tasks="sst2", data=glue_data))
    load_model = llama_cpp.llama_model_load_from_file
    loaded_paths = []

    def record_and_load(path, parameters):
        loaded_paths.append(path)
        return load_model(path, parameters)

    monkeypatch.setattr(llama_cpp, "llama_model_load_from_file", record_and_load)
    separate_outputs = {}
    for key, block in reversed(job.blocks.items()):
        separate_outputs |= collect_outputs(evaluate_model(replace(job, blocks={key: block})))
    assert len(separate_outputs) > 1
    assert len(loaded_paths) == 1
    unload_model()
    np.testing.assert_equal(collect_outputs(evaluate_model(job)), separate_outputs)
    assert len(loaded_paths) == 2


def test_one_job_can_mix_scoring_methods(tiny_model, glue_data):
    def score_in_new_context(blocks):
        unload_model()
        return collect_outputs(evaluate_model(build_job(tiny_model, blocks)))

    logit_blocks = build_blocks(tasks="rte", data=glue_data)
    generation_blocks = build_blocks(
        tasks="wnli", data=glue_data, method="generate", reasoning_tokens=3
    )
    expected = score_in_new_context(logit_blocks) | score_in_new_context(generation_blocks)
    np.testing.assert_equal(score_in_new_context(logit_blocks | generation_blocks), expected)


def test_context_is_planned_for_entire_split_and_grows_if_underestimated(make_model, tmp_path):
    # Each digit is a token, which is more than the plan's estimate of three bytes per token.
    columns = {"sentence": ["cold"] * 99 + ["7" * 3000], "label": [0, 1] * 50}
    options = {"tasks": "sst2", "data": write_split(tmp_path, "sst2", columns), "shots": 0}
    model = make_model(context=4096)
    one_row_job = build_job(model, build_blocks(limit=1, **options))
    all_rows_job = build_job(model, build_blocks(limit=100, **options))
    assert one_row_job.context_params == all_rows_job.context_params
    assert 1000 < all_rows_job.context_params.max_batch_tokens < 3000
    list(evaluate_model(one_row_job))
    (outputs,) = collect_outputs(evaluate_model(all_rows_job)).values()
    assert outputs["logprobs"].shape == (100, 2)


def test_allocated_buffers_do_not_grow_with_trained_context(make_model, glue_data):
    def measure_buffer_bytes(trained_context):
        model = make_model(context=trained_context)
        with capture_log() as log:
            gguf_glue.run(model, tasks="wnli", data=glue_data, limit=30)
        return log.sum_logged_bytes("buffer size")

    assert measure_buffer_bytes(2048) == measure_buffer_bytes(2**22) > 0
