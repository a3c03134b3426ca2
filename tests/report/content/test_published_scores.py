"""The tables of published GLUE and SuperGLUE scores."""

from report_parsing import list_results_files, parse_markdown


def test_unofficial_splits_get_no_published_scores(export_report, results_files):
    assert "Published" not in export_report("r.md", results_files)


def test_official_splits_get_the_published_scores_of_their_tasks(
    cli, export_report, tiny_model, benchmark_directory
):
    options = ["--tasks", "mrpc,rte,cb", "--limit", 2, "--shots", 0]
    summary = cli.get_json("run", tiny_model, *options, "--data", benchmark_directory / "data/hub")
    text = parse_markdown(export_report("r.md", list_results_files(summary))).text
    assert "Published" in text
    assert "BERT-large, fine-tuned test 87.3 70.1 RoBERTa-base, fine-tuned dev 90.2 78.7" in text
    assert "Human test 97.3 93.6" in text
