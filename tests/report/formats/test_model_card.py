"""The `model-index` block, as huggingface_hub parses it."""

from huggingface_hub import ModelCard


def parse_eval_results(front_matter):
    return ModelCard(f"---\n{front_matter}---\n").data.eval_results


def test_hub_parser_reads_each_metric_with_its_dataset(
    export_report, comparison_summary, results_files
):
    eval_results = parse_eval_results(export_report("r.yaml", results_files[:1]))
    by_split_and_metric = {
        (result.dataset_split, result.metric_type): result
        for result in eval_results
        if result.dataset_config != "sst2"
    }
    pearson = comparison_summary.runs[0].tasks["stsb"].metrics["pearson"]
    assert by_split_and_metric["validation", "pearsonr"].metric_value == round(pearson, 2)
    mnli_matched = by_split_and_metric["validation_matched", "accuracy"]
    assert mnli_matched.dataset_type == "nyu-mll/glue"
    assert mnli_matched.dataset_config == "mnli"
    assert eval_results[0].dataset_name.startswith(
        "sst2 (validation, 200 of 600 examples, prompt default, 1-shot"
    )


def test_hub_parser_reads_the_metrics_of_all_models(export_report, results_files):
    eval_results = parse_eval_results(export_report("r.yaml", results_files))
    assert len(eval_results) == 15  # three models with five metrics each
