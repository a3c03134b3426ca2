"""The `models` command, which lists the GGUF files that other programs have downloaded."""

import shlex
from pathlib import Path

import gguf
import pytest
from tiny_models import write_and_close

from gguf_glue.engine.llama.quantize import quantize


@pytest.mark.usefixtures("_ollama_store")
def test_files_are_grouped_by_base_model_and_suggested_command_runs(cli, tiny_model, make_model):
    lm_studio_directory = Path(".lmstudio/models/o/r")
    llama_cpp_directory = Path(".cache/llama.cpp")
    hub_directory = Path("hub/models--o--r/snapshots/c0ffee")
    for directory in (lm_studio_directory, llama_cpp_directory, hub_directory):
        directory.mkdir(parents=True)
    quantize(tiny_model, lm_studio_directory / "my tiny-Q8_0.gguf", "Q8_0", {}, 1)
    quantize(tiny_model, hub_directory / "tiny.gguf", "Q5_0", {}, 1)
    write_and_close(gguf.GGUFWriter(lm_studio_directory / "mmproj.gguf", "clip"), None)
    (lm_studio_directory / "partial.gguf").write_bytes(b"GGUF")
    # Other norm weights make this a different base model.
    reader = gguf.GGUFReader(make_model(llama_cpp_directory / "other-F16.gguf"), "r+")
    output_norm = next(tensor for tensor in reader.tensors if tensor.name == "output_norm.weight")
    output_norm.data[0] = 2
    reader.data.flush()

    catalog = cli.get_json("models")
    other_entry, tiny_entry = catalog["models"]
    assert [(file["source"], file["type"]) for file in tiny_entry["files"]] == [
        ("Ollama", "F16"),
        ("LM Studio", "Q8_0"),
        ("Hugging Face", "Q5_0"),
        ("Ollama", "Q4_0"),
    ]
    assert other_entry["name"] == "other"
    assert other_entry["command"].startswith("gguf-glue sweep ")
    assert "partial.gguf is truncated" in catalog["skipped"][0]
    assert tiny_entry["command"] in cli("models").stdout

    _program, *arguments = shlex.split(tiny_entry["command"])
    summary = cli.get_json(*arguments, "--tasks", "demo_sentiment", "--limit", 4)
    assert len(summary["comparisons"]) == 3
