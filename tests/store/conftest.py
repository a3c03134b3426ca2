from pathlib import Path

import pytest

import gguf_glue


@pytest.fixture
def save_run(tiny_model, glue_data):
    """A function that scores a model, by default on SST-2, and returns its results file."""

    def run_model(model=tiny_model, **options):
        summary = gguf_glue.run(model, **{"tasks": "sst2", "data": glue_data, **options})
        return Path(summary.runs[0].results_file)

    return run_model


@pytest.fixture
def quantized_model(tiny_model):
    """A Q4_0 file. Its rounding depends on the batch, so it reveals a block that was cut."""
    summary = gguf_glue.sweep(tiny_model, "Q4_0", tasks="demo", limit=1, out="quantized")
    return summary.runs[1].model_path


@pytest.fixture
def run_on_glue(cli, glue_data):
    """A function that runs a command on SST-2 (600 rows) and MNLI (60), and returns its JSON."""

    def invoke(*arguments):
        return cli.get_json(*arguments, "--data", glue_data, "--tasks", "sst2,mnli")

    return invoke
