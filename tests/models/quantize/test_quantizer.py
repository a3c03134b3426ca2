"""The quantizer's input checks, and its agreement with llama.cpp's own llama-quantize."""

import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import gguf
import llama_cpp
import numpy as np
import pytest
from imatrix_files import write_full_imatrix, write_gguf_imatrix

LIBRARY_DIRECTORY = Path(llama_cpp.__file__).parents[1] / "lib"
K_QUANT_BLOCK_SIZE = 256
IMATRIX_SUMS = np.arange(1, K_QUANT_BLOCK_SIZE + 1)


class StoredTensor(NamedTuple):
    type_name: str
    data: bytes


@pytest.fixture
def k_quant_model(make_model):
    """The path of an F16 model whose rows are long enough for K-quants."""
    return make_model("m-F16.gguf", width=K_QUANT_BLOCK_SIZE)


@pytest.fixture
def wnli_options(glue_data):
    return "--data", glue_data, "--tasks", "wnli", "--limit", 30


def read_tensors(path):
    """Return the type and raw data of each tensor in a GGUF file, by name."""
    return {
        tensor.name: StoredTensor(tensor.tensor_type.name, tensor.data.tobytes())
        for tensor in gguf.GGUFReader(path).tensors
    }


def build_llama_quantize(source_directory):
    """Compile ./llama-quantize from `source_directory`, against llama-cpp-python's libraries."""
    include_directories = "include", "ggml/include", "common", "vendor"
    command = [
        "c++",
        "-std=c++17",
        *(f"-I{source_directory / directory}" for directory in include_directories),
        *source_directory.glob("tools/quantize/*.cpp"),
        f"-L{LIBRARY_DIRECTORY}",
        f"-Wl,-rpath,{LIBRARY_DIRECTORY}",
        *(f"-l{library}" for library in ("llama-common", "llama", "ggml-base", "ggml")),
        "-o",
        "llama-quantize",
    ]
    subprocess.run(command, check=True)


def test_quantized_source_is_rejected(cli, tiny_model, wnli_options):
    summary = cli.get_json("sweep", tiny_model, "--quants", "Q8_0", *wnli_options)
    quantized_path = summary["runs"][1]["model_path"]
    error = cli.get_error("sweep", quantized_path, "--quants", "Q4_0", *wnli_options)
    assert quantized_path in error
    assert "already quantized" in error


def test_type_that_requires_imatrix_fails_before_scoring_and_works_with_one(
    cli, k_quant_model, wnli_options, decoded_batch_sizes
):
    arguments = "sweep", k_quant_model, "--quants", "Q2_K_S", *wnli_options
    error = cli.get_error(*arguments)
    assert "Q2_K_S" in error
    assert "--imatrix FILE" in error
    assert not decoded_batch_sizes

    imatrix_path = write_full_imatrix(Path("imatrix.gguf"), k_quant_model, IMATRIX_SUMS)
    summary = cli.get_json(*arguments, "--imatrix", imatrix_path)
    assert "Q2_K" in summary["runs"][1]["model"]["tensor_types"]


def test_partial_imatrix_warns_and_fails_types_that_require_it(cli, k_quant_model, wnli_options):
    sums_by_tensor = {"blk.0.attn_k.weight": [IMATRIX_SUMS]}
    imatrix_path = write_gguf_imatrix(Path("imatrix.gguf"), sums_by_tensor, counts=[4])
    arguments = "sweep", k_quant_model, "--imatrix", imatrix_path, *wnli_options
    assert "1 of 14" in cli.get_json(*arguments, "--quants", "Q4_0")["warnings"][0]
    llama_cpp_error = "Missing importance matrix for tensor blk.0.attn_"
    assert llama_cpp_error in cli.get_error(*arguments, "--quants", "IQ2_XXS")


@pytest.mark.slow
def test_llama_quantize_command_in_report_reproduces_the_tensors(
    cli, k_quant_model, llama_cpp_source
):
    build_llama_quantize(llama_cpp_source)
    imatrix_path = write_full_imatrix(Path("imatrix.gguf"), k_quant_model, IMATRIX_SUMS**2)
    recipe = "q4_k@Output=q8_0@ffn_down=q6_k@blk.1.ffn_down=f16@token_embd.weight=q5_0@imatrix=off"
    options = "--imatrix", imatrix_path, "--text", "chat", "--text-tokens", 300
    runs = cli.get_json("sweep", k_quant_model, "--quants", recipe, *options)["runs"]
    cli("report", *(run["results_file"] for run in runs), "-o", "report.md")
    commands = re.findall("llama-quantize .*", Path("report.md").read_text())
    assert len(commands) == 2  # with and without the importance matrix

    expected_types = {
        "output.weight": "Q8_0",
        "blk.0.attn_output.weight": "Q4_K",
        "blk.0.ffn_down.weight": "Q6_K",
        "blk.1.ffn_down.weight": "F16",
        "token_embd.weight": "Q5_0",
    }
    environment = os.environ | {"PATH": ".", "LD_LIBRARY_PATH": str(LIBRARY_DIRECTORY)}
    for run, command in zip(runs[1:], commands, strict=True):
        subprocess.run(command, shell=True, check=True, env=environment)
        sweep_tensors = read_tensors(run["model_path"])
        assert sweep_tensors == read_tensors(run["model"]["file"])
        assert {name: sweep_tensors[name].type_name for name in expected_types} == expected_types
