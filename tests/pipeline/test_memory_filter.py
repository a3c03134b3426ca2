"""--fit: which candidates are dropped before scoring, and which file is selected."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic_runs import make_logprobs, make_run

import gguf_glue
from gguf_glue import GlueError, defaults
from gguf_glue.analysis.report_data import analyze_comparison
from gguf_glue.engine.llama.quantize import quantize
from gguf_glue.engine.offload.gpu_memory import estimate_inference_memory
from gguf_glue.models.gguf.metadata import read_model_file
from gguf_glue.records import DecisionCriteria, MemoryBudget, MemoryNeeds

TASK_OPTIONS = {"tasks": "demo_sentiment", "limit": 4}
GOLD = [0, 1] * 200
MIB = 1 << 20

wrong_row_lists = st.sampled_from([0, 5, 20, 60]).flatmap(
    lambda count: st.lists(
        st.sampled_from(range(len(GOLD))), min_size=count, max_size=count, unique=True
    )
)


def make_sized_run(name, weight_bytes, wrong_rows):
    """Return a synthetic run that needs `weight_bytes` of memory and fails on `wrong_rows`."""
    logprobs = make_logprobs(GOLD, wrong_rows)
    run = make_run(name, {"t": GOLD}, {"t": logprobs}, gibibytes=weight_bytes)
    return replace(run, footprint=replace(run.footprint, needs=MemoryNeeds(weight_bytes)))


def select_best_fit(runs, max_bytes):
    """Return the name of the run that `--fit max_bytes` selects, or None."""
    criteria = DecisionCriteria(margin=2.0, memory_budget=MemoryBudget(max_bytes))
    return analyze_comparison(runs, criteria).summary.best_fit


def estimate_memory_bytes(model_path, kv_type, context):
    needs = estimate_inference_memory(read_model_file(model_path, ""), kv_type)
    return needs.estimate_bytes(context)


def test_most_precise_fitting_file_is_selected_unless_its_loss_is_significantly_larger():
    runs = [
        make_sized_run("f16", 16, wrong_rows=[]),
        make_sized_run("q8", 8, wrong_rows=range(100)),
        make_sized_run("q5", 5, wrong_rows=range(4)),
        make_sized_run("q4", 4, wrong_rows=[]),
    ]
    selected = [select_best_fit(runs, max_bytes) for max_bytes in (3, 4, 5, 8, 16)]
    assert selected == [None, "q4", "q5", "q5", "f16"]


@settings(max_examples=10)
@given(
    candidate_sizes=st.permutations(range(1, 6)),
    wrong_rows_per_run=st.lists(wrong_row_lists, min_size=6, max_size=6),
)
def test_selected_size_is_within_the_budget_and_monotonic_in_it(
    candidate_sizes, wrong_rows_per_run
):
    runs = [
        make_sized_run(str(size), size, wrong_rows)
        for size, wrong_rows in zip([6, *candidate_sizes], wrong_rows_per_run, strict=True)
    ]
    budgets = range(1, 7)
    selected_sizes = [int(select_best_fit(runs, max_bytes)) for max_bytes in budgets]
    assert selected_sizes == sorted(selected_sizes)
    assert all(size <= budget for size, budget in zip(selected_sizes, budgets, strict=True))


def test_oversized_candidate_is_not_quantized_and_report_and_compare_agree(tiny_model):
    quants = "Q8_0,Q5_0,Q4_0"
    options = TASK_OPTIONS | {"context": 16000}
    unfiltered = gguf_glue.sweep(tiny_model, quants, out="all", **options)
    _, q8_run, q5_run, q4_run = unfiltered.runs
    max_bytes = q5_run.needs_bytes

    filtered = gguf_glue.sweep(tiny_model, quants, fit=max_bytes, **options)
    assert filtered.best_fit == "tiny-Q5_0"
    assert filtered.too_large == {"tiny-Q8_0": q8_run.needs_bytes}
    assert not Path("results/models/tiny-Q8_0.gguf").exists()

    results_files = [run.results_file for run in unfiltered.runs]
    report = gguf_glue.write_report(*results_files, output="r.md", fit=max_bytes - 1, context=16000)
    assert report.best_fit == "tiny-Q4_0"

    unordered_paths = q4_run.model_path, q8_run.model_path, q5_run.model_path
    without_f16 = gguf_glue.compare(*unordered_paths, fit=max_bytes, **options)
    assert without_f16.runs[0].model.name == "tiny-Q8_0"
    assert without_f16.best_fit == "tiny-Q5_0"
    assert any("Losses are against tiny-Q8_0" in warning for warning in without_f16.warnings)


def test_options_suggested_when_no_file_fits_make_one_fit(tiny_model, decoded_batch_sizes):
    max_bytes = estimate_memory_bytes(tiny_model, "f16", context=32768) - 4 * MIB
    options = TASK_OPTIONS | {"fit": max_bytes, "context": 32768}
    with pytest.raises(GlueError, match="tiny-Q4_0") as error:
        gguf_glue.sweep(tiny_model, "Q8_0,Q4_0", **options)
    assert not decoded_batch_sizes
    context, kv_suffix = re.search(r"--context (\d+).*(@kv=\w+)", str(error.value)).groups()
    assert gguf_glue.sweep(tiny_model, "Q4_0", **options | {"context": context}).best_fit
    assert gguf_glue.sweep(f"{tiny_model}{kv_suffix}", "Q4_0", **options).best_fit


def test_wider_kv_cache_type_becomes_the_reference_among_equal_files(tiny_model):
    summary = gguf_glue.compare(f"{tiny_model}@kv=q4_0", tiny_model, fit="1G", **TASK_OPTIONS)
    assert summary.runs[0].model.name == "tiny-F16"
    assert summary.best_fit == "tiny-F16"


def test_error_names_the_reference_if_only_it_fits(tiny_model):
    quantize(tiny_model, Path("small.gguf"), "Q8_0", {}, 1)
    max_bytes = estimate_memory_bytes(tiny_model, "q4_0", defaults.CONTEXT_TOKENS)
    with pytest.raises(GlueError, match="Only tiny-F16@kv=q4_0 fits"):
        gguf_glue.compare(f"{tiny_model}@kv=q4_0", "small.gguf", fit=max_bytes, **TASK_OPTIONS)


def test_oversized_saved_run_still_determines_the_examples(tiny_model, glue_data):
    for quant in ("Q8_0", "Q4_0"):
        quantize(tiny_model, Path(f"{quant}.gguf"), quant, {}, 1)
    (q8_run,) = gguf_glue.run("Q8_0.gguf", tasks="rte", data=glue_data, limit=4).runs
    summary = gguf_glue.compare(
        tiny_model, q8_run.results_file, "Q4_0.gguf", fit=q8_run.needs_bytes - 1, data=glue_data
    )
    assert list(summary.too_large) == ["Q8_0"]
    assert [(list(run.tasks), run.examples) for run in summary.runs] == [(["rte"], 4)] * 2
