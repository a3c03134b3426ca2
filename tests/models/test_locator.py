"""Fetching a model as a Ray node does, without Ray."""

from dataclasses import replace
from pathlib import Path

import pytest

from gguf_glue.common.file_hashes import hash_file
from gguf_glue.common.hub_client import HubFile
from gguf_glue.engine.worker_process import Worker
from gguf_glue.errors import ModelError
from gguf_glue.models.locator import ModelLocator
from gguf_glue.models.quantize.quantizer import Quantizer
from gguf_glue.models.source import QuantizationOrigin, create_local_source
from gguf_glue.records import Recipe


@pytest.fixture
def hub_locator(tiny_model, monkeypatch):
    """A locator whose path does not exist, and whose download gives `tiny_model`."""
    monkeypatch.setattr(HubFile, "download", lambda *_: tiny_model)
    hub_file = HubFile("o/r", Path("m.gguf"), 1, "", None)
    return ModelLocator(Path("absent.gguf"), hash_file(tiny_model), origin=(hub_file,))


def test_fetch_uses_driver_path_if_its_hash_matches(tiny_model):
    with create_local_source(tiny_model).locator.fetch(Worker(), keep_models=False) as model:
        assert model.path == tiny_model
    assert tiny_model.exists()


def test_fetch_downloads_and_quantizes_a_temporary_copy(hub_locator, tiny_model):
    origin = QuantizationOrigin(hub_locator, Quantizer(None, 1), Recipe("Q4_0"))
    expected_path = Path("expected")
    origin.quantizer.write_file(tiny_model, origin.recipe, expected_path)
    locator = ModelLocator(Path("m-Q4_0.gguf"), hash_file(expected_path), origin)
    with locator.fetch(Worker(), keep_models=False) as model:
        assert model.path.read_bytes() == expected_path.read_bytes()
    assert not model.path.exists()


def test_fetch_rejects_copy_with_another_hash(hub_locator):
    locator = replace(hub_locator, sha256="0" * 64)
    with (
        pytest.raises(ModelError, match=r"absent\.gguf differs"),
        locator.fetch(Worker(), keep_models=True),
    ):
        pass


def test_fetch_rejects_mismatched_file_without_origin(tiny_model):
    locator = ModelLocator(tiny_model, "0" * 64, origin=None)
    with pytest.raises(ModelError) as error_info, locator.fetch(Worker(), keep_models=True):
        pass
    assert str(tiny_model) in str(error_info.value)
