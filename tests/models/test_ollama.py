"""Models in a store with Ollama's layout."""

from pathlib import Path

import gguf
import numpy as np
import pytest
from ollama_store import OLLAMA_DIRECTORY, add_ollama_model
from tiny_models import write_and_close

from gguf_glue.models.ollama import HUB_FALLBACK_HINT

pytestmark = pytest.mark.usefixtures("_ollama_store")

QUICK_OPTIONS = "--tasks", "demo_sentiment", "--limit", 4


def read_store_mtimes():
    """Return the modification time of everything in Ollama's store, by path."""
    return {path: path.stat().st_mtime_ns for path in OLLAMA_DIRECTORY.rglob("*")}


def test_ollama_names_work_in_compare_and_sweep_without_writing_to_the_store(cli, q4_model):
    add_ollama_model("Tiny:Q4_0", namespace="Someone", model=q4_model)
    original_mtimes = read_store_mtimes()

    arguments = "TINY:1b-FP16", "tiny", "someone/tiny:q4_0@kv=q8_0"
    summary = cli.get_json("compare", *arguments, *QUICK_OPTIONS)
    expected_names = ["tiny:1b-fp16 (F16)", "tiny:latest (Q4_0)", "Someone/Tiny:Q4_0@kv=q8_0"]
    assert [run["model"]["name"] for run in summary["runs"]] == expected_names
    assert not any(":" in run["results_file"] for run in summary["runs"])
    assert "compare tiny:1b-fp16 tiny:latest Someone" in Path(summary["report_file"]).read_text()

    sweep_summary = cli.get_json("sweep", "tiny:1b-fp16", "--quants", "Q8_0", *QUICK_OPTIONS)
    assert sweep_summary["runs"][1]["model_path"] == "results/models/tiny-1b-fp16-Q8_0.gguf"
    assert read_store_mtimes() == original_mtimes


def test_each_unusable_model_gets_a_specific_error(cli, tiny_model, q4_model, make_model):
    writer = gguf.GGUFWriter("multimodal", "gemma3")
    writer.add_tensor("v.patch_embd.weight", np.ones(4, np.float32))
    add_ollama_model("multimodal:4b", model=write_and_close(writer, "multimodal"))
    add_ollama_model("big:120b-cloud")
    add_ollama_model("tuned:v1", model=tiny_model, adapter=q4_model)
    add_ollama_model("mlx:v1", tensor=q4_model)
    add_ollama_model("patched:v1", model=make_model(architecture="gptoss"))
    manifest_path = add_ollama_model("traversal:v1", model=tiny_model)
    traversal_manifest = manifest_path.read_text().replace("sha256:", "sha256:../../../q4#")
    manifest_path.write_text(traversal_manifest)

    expected_terms_by_name = {
        "multimodal:4b": "vision or audio",
        "big:120b-cloud": "Ollama's cloud",
        "tuned:v1": "llama-export-lora",
        "mlx:v1": "not kept as a GGUF",
        "patched:v1": HUB_FALLBACK_HINT,
        "traversal:v1": "ollama pull traversal:v1",
    }
    for name, expected_term in expected_terms_by_name.items():
        error = cli.get_error("run", name, *QUICK_OPTIONS)
        assert name in error
        assert expected_term in error


@pytest.mark.parametrize(
    ("name", "suggestions"),
    [("tiny:8b", "tiny:1b-fp16, tiny:latest"), ("tyni:latest", ": tiny:latest")],
)
def test_unknown_name_suggests_installed_models(cli, name, suggestions):
    error = cli.get_error("run", name, exit_code=2)
    assert suggestions in error
    assert f"ollama pull {name}" in error
