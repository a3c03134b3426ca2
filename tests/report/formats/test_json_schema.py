"""The keys of --json are public, so scripts depend on each path and on the order of the keys."""

import json
from dataclasses import is_dataclass, replace
from typing import get_args, get_type_hints

import pytest
from synthetic_runs import make_logprobs, make_run, summarize

from gguf_glue.analysis.examples import ExampleList
from gguf_glue.analysis.summary import Summary
from gguf_glue.models.local_stores import ModelCatalog
from gguf_glue.pipeline.machine_info import MachineInfo
from gguf_glue.records import Recipe
from gguf_glue.report.formats import json_schema
from gguf_glue.report.formats.json import render_summary_json
from gguf_glue.report.formats.json_schema import ListOf, MapOf, PlainValue

# In these paths, "[]" is any item of an array, and "*" is a name from the data, such as a task's.
SUMMARY_PATHS = [
    "runs[].examples",
    "runs[].total_examples",
    "runs[].sampled",
    "runs[].score",
    "runs[].interval",
    "runs[].calibrated_score",
    "runs[].calibrated_interval",
    "runs[].guess",
    "runs[].calibrated_guess",
    "runs[].tokens",
    "runs[].seconds",
    "runs[].stopping",
    "runs[].model.name",
    "runs[].model.file",
    "runs[].model.sha256",
    "runs[].model.bytes",
    "runs[].model.parameters",
    "runs[].model.bits_per_weight",
    "runs[].model.architecture",
    "runs[].model.kind",
    "runs[].model.layers",
    "runs[].model.tensor_types",
    "runs[].model.chat_template",
    "runs[].model.tokenizer",
    "runs[].model.base_model",
    "runs[].model.fingerprints",
    "runs[].model.lacks_pre_tokenizer",
    "runs[].model.recipe.quant",
    "runs[].model.recipe.overrides",
    "runs[].model.recipe.twin",
    "runs[].model.recipe.source",
    "runs[].model.recipe.source_sha256",
    "runs[].model.recipe.imatrix",
    "runs[].model_path",
    "runs[].results_file",
    "runs[].written_by",
    "runs[].settings.backend",
    "runs[].settings.devices",
    "runs[].settings.gpu_layers",
    "runs[].settings.layers_per_device",
    "runs[].settings.threads",
    "runs[].settings.batch_tokens",
    "runs[].settings.kv_type",
    "runs[].settings.engine",
    "runs[].footprint.context",
    "runs[].footprint.memory_bytes",
    "runs[].footprint.latency_seconds",
    "runs[].footprint.generated_tokens_per_second",
    "runs[].footprint.gpu_bytes",
    "runs[].footprint.computer",
    "runs[].footprint.needs.weights",
    "runs[].footprint.needs.contexts",
    "runs[].footprint.needs.kv_cache",
    "runs[].footprint.needs.others",
    "runs[].footprint.needs.kv_type",
    "runs[].needs_bytes",
    "runs[].prompt.name",
    "runs[].prompt.chat",
    "runs[].prompt.wordings",
    "runs[].prompt.shots",
    "runs[].prompt.depth",
    "runs[].prompt.seed",
    "runs[].prompt.method",
    "runs[].prompt.reasoning_tokens",
    "runs[].prompt.max_tokens",
    "runs[].prompt.system",
    "runs[].suites",
    "runs[].tasks.*.examples",
    "runs[].tasks.*.total_examples",
    "runs[].tasks.*.sampled",
    "runs[].tasks.*.score",
    "runs[].tasks.*.interval",
    "runs[].tasks.*.calibrated_score",
    "runs[].tasks.*.calibrated_interval",
    "runs[].tasks.*.guess",
    "runs[].tasks.*.calibrated_guess",
    "runs[].tasks.*.tokens",
    "runs[].tasks.*.seconds",
    "runs[].tasks.*.metrics",
    "runs[].tasks.*.splits[].name",
    "runs[].tasks.*.splits[].source.repo",
    "runs[].tasks.*.splits[].source.config",
    "runs[].tasks.*.splits[].source.split",
    "runs[].tasks.*.splits[].examples",
    "runs[].tasks.*.splits[].total_examples",
    "runs[].tasks.*.splits[].limit",
    "runs[].tasks.*.splits[].shots",
    "runs[].tasks.*.splits[].template_version",
    "runs[].tasks.*.splits[].metrics",
    "runs[].tasks.*.wordings",
    "runs[].tasks.*.covers_wordings",
    "runs[].tasks.*.answer_probability",
    "runs[].tasks.*.improbable_answers",
    "runs[].tasks.*.one_answer",
    "runs[].tasks.*.generated",
    "runs[].tasks.*.replies.check",
    "runs[].tasks.*.replies.max_tokens",
    "runs[].tasks.*.replies.mean_tokens",
    "runs[].tasks.*.replies.cut_off",
    "runs[].tasks.*.replies.parsed",
    "runs[].tasks.*.replies.fields",
    "runs[].tasks.*.reasoning_cut_short",
    "runs[].tasks.*.truncated",
    "runs[].tasks.*.model_labelled",
    "runs[].tasks.*.official_examples",
    "runs[].tasks.*.attacks",
    "runs[].tasks.*.file",
    "runs[].tasks.*.title",
    "runs[].tasks.*.reading",
    "runs[].tasks.*.categories.*.examples",
    "runs[].tasks.*.categories.*.score",
    "runs[].tasks.*.categories.*.calibrated_score",
    "runs[].text.*.tokens",
    "runs[].text.*.perplexity",
    "runs[].text.*.passages",
    "runs[].text.*.total_passages",
    "runs[].text.*.chunk_tokens",
    "runs[].text.*.limit",
    "runs[].text.*.source.repo",
    "runs[].text.*.source.config",
    "runs[].text.*.source.split",
    "runs[].text.*.file",
    "comparisons[].delta",
    "comparisons[].interval",
    "comparisons[].calibrated_delta",
    "comparisons[].calibrated_interval",
    "comparisons[].flip_rate",
    "comparisons[].calibrated_flip_rate",
    "comparisons[].losses",
    "comparisons[].gains",
    "comparisons[].candidate",
    "comparisons[].examples",
    "comparisons[].unshared_examples",
    "comparisons[].stopped_early",
    "comparisons[].ran_out",
    "comparisons[].verdict",
    "comparisons[].judged",
    "comparisons[].decided_by",
    "comparisons[].worse_in",
    "comparisons[].damaged_tasks",
    "comparisons[].largest_loss",
    "comparisons[].doubt.cause",
    "comparisons[].doubt.larger_limit_can_help",
    "comparisons[].doubt.half_width",
    "comparisons[].doubt.half_width_with_all_examples",
    "comparisons[].doubt.noisiest_task",
    "comparisons[].doubt.noisiest_share",
    "comparisons[].also_differs_in",
    "comparisons[].tasks.*.delta",
    "comparisons[].tasks.*.interval",
    "comparisons[].tasks.*.calibrated_delta",
    "comparisons[].tasks.*.calibrated_interval",
    "comparisons[].tasks.*.flip_rate",
    "comparisons[].tasks.*.calibrated_flip_rate",
    "comparisons[].tasks.*.losses",
    "comparisons[].tasks.*.gains",
    "comparisons[].tasks.*.categories.*.delta",
    "comparisons[].tasks.*.categories.*.interval",
    "comparisons[].tasks.*.categories.*.calibrated_delta",
    "comparisons[].tasks.*.categories.*.calibrated_interval",
    "comparisons[].under_attack.*.delta",
    "comparisons[].under_attack.*.interval",
    "comparisons[].under_attack.*.calibrated_delta",
    "comparisons[].under_attack.*.calibrated_interval",
    "comparisons[].under_attack.*.clean_delta",
    "comparisons[].under_attack.*.attacked_delta",
    "comparisons[].text.*.tokens",
    "comparisons[].text.*.kl",
    "comparisons[].text.*.kl_interval",
    "comparisons[].text.*.kl_p99",
    "comparisons[].text.*.top_agreement",
    "comparisons[].text.*.perplexity",
    "comparisons[].text.*.reference_perplexity",
    "comparisons[].text.*.verdict",
    "comparisons[].text_verdict",
    "neighbours[].larger",
    "neighbours[].smaller",
    "neighbours[].scores_differ",
    "neighbours[].further_from_reference",
    "frontier",
    "gains[].kind",
    "gains[].candidate",
    "gains[].against",
    "gains[].kl_ratio",
    "gains[].kl_ratio_interval",
    "gains[].change.delta",
    "gains[].change.interval",
    "gains[].change.calibrated_delta",
    "gains[].change.calibrated_interval",
    "margin",
    "max_kl",
    "fit_bytes",
    "context",
    "best_fit",
    "none_fits",
    "too_large",
    "recommended",
    "best_guess",
    "next_command",
    "warnings",
    "failures",
    "report_file",
]
MACHINE_INFO_PATHS = [
    "backend",
    "threads",
    "gpus[].name",
    "gpus[].description",
    "gpus[].free",
    "gpus[].total",
    "advice",
    "models[].model.name",
    "models[].model.file",
    "models[].model.sha256",
    "models[].model.bytes",
    "models[].model.parameters",
    "models[].model.bits_per_weight",
    "models[].model.architecture",
    "models[].model.kind",
    "models[].model.layers",
    "models[].model.tensor_types",
    "models[].model.chat_template",
    "models[].model.tokenizer",
    "models[].model.base_model",
    "models[].model.fingerprints",
    "models[].model.lacks_pre_tokenizer",
    "models[].model.recipe.quant",
    "models[].model.recipe.overrides",
    "models[].model.recipe.twin",
    "models[].model.recipe.source",
    "models[].model.recipe.source_sha256",
    "models[].model.recipe.imatrix",
    "models[].settings.backend",
    "models[].settings.devices",
    "models[].settings.gpu_layers",
    "models[].settings.layers_per_device",
    "models[].settings.threads",
    "models[].settings.batch_tokens",
    "models[].settings.kv_type",
    "models[].settings.engine",
    "models[].gpu_bytes",
    "downloads",
]
MODEL_CATALOG_PATHS = [
    "models[].name",
    "models[].files[].name",
    "models[].files[].argument",
    "models[].files[].source",
    "models[].files[].type",
    "models[].files[].bytes",
    "models[].command",
    "skipped",
    "folders",
]
EXAMPLE_LIST_PATHS = [
    "total",
    "asked",
    "shown[].task",
    "shown[].split",
    "shown[].row",
    "shown[].text",
    "shown[].gold",
    "shown[].said[].model",
    "shown[].said[].answer",
    "shown[].said[].confidence",
    "shown[].said[].right",
    "shown[].said[].text",
]


def list_key_paths(schema, path=""):
    """Return the path of every plain value in `schema`, in output order."""
    if isinstance(schema, PlainValue):
        return [path.removeprefix(".")]
    if isinstance(schema, ListOf):
        return list_key_paths(schema.item, f"{path}[]")
    if isinstance(schema, MapOf):
        return list_key_paths(schema.item, f"{path}.*")
    return [
        leaf for key, child in schema.items() for leaf in list_key_paths(child, f"{path}.{key}")
    ]


def assert_has_attributes(result_type, schema):
    """Assert that `result_type` and its nested types have an attribute for each key of `schema`."""
    field_types = get_type_hints(result_type)
    for key, child in schema.items():
        assert key in field_types or hasattr(result_type, key), f"{result_type} lacks {key}"
        if not isinstance(child, PlainValue):
            child_type = next(filter(is_dataclass, [field_types[key], *get_args(field_types[key])]))
            assert_has_attributes(child_type, child if isinstance(child, dict) else child.item)


@pytest.mark.parametrize(
    ("schema", "result_type", "expected_paths"),
    [
        (json_schema.SUMMARY, Summary, SUMMARY_PATHS),
        (json_schema.MACHINE_INFO, MachineInfo, MACHINE_INFO_PATHS),
        (json_schema.MODEL_CATALOG, ModelCatalog, MODEL_CATALOG_PATHS),
        (json_schema.EXAMPLE_LIST, ExampleList, EXAMPLE_LIST_PATHS),
    ],
    ids=["summary", "info", "models", "errors"],
)
def test_key_paths_are_pinned_and_are_attributes_in_the_python_api(
    schema, result_type, expected_paths
):
    assert list_key_paths(schema) == expected_paths
    assert_has_attributes(result_type, schema)


def test_summary_json_has_the_schema_keys_between_format_and_conclusion():
    gold = [0, 1] * 10
    reference = make_run("f16", {"t": gold}, {"t": make_logprobs(gold)}, gibibytes=2)
    candidate = make_run("q4", {"t": gold}, {"t": make_logprobs(gold, [0])})
    recipe = Recipe("Q4_0", (("ffn_up", "Q8_0"),), imatrix_disabled=True, imatrix="i.gguf")
    candidate = replace(candidate, model=replace(candidate.model, recipe=recipe))
    document = json.loads(render_summary_json(summarize([reference, candidate], margin=2)))

    assert list(document) == ["format", *json_schema.SUMMARY, "conclusion"]
    assert list(document["comparisons"][0]) == list(json_schema.SUMMARY["comparisons"].item)
    assert document["comparisons"][0]["tasks"]["t"]["losses"] == 1
    assert document["runs"][0]["model"]["recipe"] is None
    assert document["runs"][1]["model"]["recipe"] == {
        "quant": "Q4_0",
        "overrides": [["ffn_up", "Q8_0"]],
        "twin": True,
        "source": "",
        "source_sha256": "",
        "imatrix": "i.gguf",
    }
