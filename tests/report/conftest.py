"""Fixtures for the tests of reports."""

from pathlib import Path

import pytest
from tiny_models import write_model

import gguf_glue
from gguf_glue.engine.llama.quantize import quantize


@pytest.fixture(scope="session")
def comparison_summary(tiny_model, glue_data, sentencepiece, tmp_path_factory):
    """The summary of `tiny_model` against its Q4_0 and against a model with other weights."""
    output_directory = tmp_path_factory.mktemp("comparison")
    quantized_model = output_directory / "tiny-Q4_0.gguf"
    quantize(tiny_model, quantized_model, "Q4_0", {}, 1)
    other_model = write_model(output_directory / "tiny-other.gguf", sentencepiece, seed=1)
    return gguf_glue.compare(
        tiny_model,
        quantized_model,
        other_model,
        tasks="sst2,stsb,mnli",
        data=glue_data,
        limit=200,
        shots=1,
        wordings=1,
        out=output_directory,
    )


@pytest.fixture
def results_files(comparison_summary):
    """The paths of the results files of `comparison_summary`, with the reference first."""
    return [run.results_file for run in comparison_summary.runs]


@pytest.fixture
def export_report(cli):
    """A function that runs `report` on results files, and returns the text that it wrote."""

    def write_and_read_report(output_name, results_files):
        assert cli("report", *results_files, "-o", output_name).stdout == f"{output_name}\n"
        return Path(output_name).read_text(encoding="utf-8")

    return write_and_read_report
