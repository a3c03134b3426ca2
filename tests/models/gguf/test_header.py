"""Intact GGUF files that llama.cpp's parser rejects."""

import shutil
from functools import partial
from pathlib import Path

import gguf
import pytest
from tiny_models import copy_with_patch

QUICK_OPTIONS = "--tasks", "demo_sentiment", "--limit", 4
VERSION_OFFSET = 4  # after the magic number


def copy_with_tensor_type(model_path, output_path, type_id):
    """Copy a model, setting its first tensor's ggml type to `type_id`. Return `output_path`."""
    field = gguf.GGUFReader(model_path).tensors[0].field
    # The type follows the name's length, the name, the dimension count and the dimensions.
    type_offset = field.offset + sum(part.nbytes for part in field.parts[:4])
    return copy_with_patch(model_path, output_path, type_offset, type_id.to_bytes(4, "little"))


def copy_with_version(model_path, output_path, version, byte_order):
    """Copy a model, setting its GGUF version. Return `output_path`."""
    return copy_with_patch(model_path, output_path, VERSION_OFFSET, version.to_bytes(4, byte_order))


@pytest.mark.parametrize(
    ("copy_model", "expected_terms"),
    [
        (partial(copy_with_tensor_type, type_id=31), ["Q4_0_4_4", "the Q4_0 file"]),
        (partial(copy_with_tensor_type, type_id=4), ["type 4", "newer file"]),
        (partial(copy_with_tensor_type, type_id=144), ["type 144", "newer llama.cpp"]),
        (partial(copy_with_version, version=1, byte_order="little"), ["version 1", "newer file"]),
        (partial(copy_with_version, version=3, byte_order="big"), ["big-endian"]),
    ],
    ids=["repacked type", "removed type", "unknown type", "version 1", "big-endian"],
)
def test_unsupported_file_is_an_error_alone_and_a_warning_in_a_directory(
    cli, tiny_model, copy_model, expected_terms
):
    directory = Path("all")
    directory.mkdir()
    unsupported_path = copy_model(tiny_model, directory / "old.gguf")
    error = cli.get_error("run", unsupported_path, *QUICK_OPTIONS)
    assert "not supported" in error

    shutil.copy(tiny_model, directory)
    summary = cli.get_json("run", directory, *QUICK_OPTIONS)
    assert [run["model"]["name"] for run in summary["runs"]] == ["tiny-F16"]
    for term in [str(unsupported_path), *expected_terms]:
        assert term in error
        assert term in summary["warnings"][0]
