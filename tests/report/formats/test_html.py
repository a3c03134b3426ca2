"""The page that a comparison writes."""

from pathlib import Path


def test_comparison_writes_the_page_and_prints_its_path(cli, results_files, export_report):
    output = cli("compare", *results_files).stdout
    page_path = output.partition("Report:")[2].split()[0]
    assert Path(page_path).read_text(encoding="utf-8") == export_report("r.html", results_files)
    assert cli.get_json("compare", *results_files)["report_file"] == page_path


def test_run_writes_no_page(cli, results_files):
    assert cli.get_json("run", results_files[0])["report_file"] is None
