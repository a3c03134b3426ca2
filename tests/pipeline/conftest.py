"""Fixtures for the pipeline's tests."""

from pathlib import Path

import pytest

from gguf_glue.engine.llama import devices, ggml
from gguf_glue.models.quantize.quantizer import Quantizer
from gguf_glue.store.writer import ResultsWriter
from gguf_glue.tasks.registry import load_filler_text


@pytest.fixture
def sst2_options(glue_data):
    """The options for all 600 synthetic SST-2 rows, which make 4 blocks."""
    return "--data", glue_data, "--tasks", "sst2", "--limit", "all"


@pytest.fixture
def plain_text_file(_isolate_directories):
    """The path of notes.txt, which holds the built-in filler text."""
    path = Path("notes.txt")
    path.write_text(load_filler_text() + "\n")
    return path


@pytest.fixture
def scored_block_keys(monkeypatch):
    """A list that receives the cache key of each block that is scored."""
    keys = []
    save_block = ResultsWriter.save_block

    def record_and_save(writer, key, result):
        keys.append(key)
        save_block(writer, key, result)

    monkeypatch.setattr(ResultsWriter, "save_block", record_and_save)
    return keys


@pytest.fixture
def quantized_recipes(monkeypatch):
    """A list that receives the recipe, as a string, of each file that is quantized."""
    recipes = []
    write = Quantizer.write_file

    def record_and_write(quantizer, source_path, recipe, output_path):
        recipes.append(str(recipe))
        write(quantizer, source_path, recipe, output_path)

    monkeypatch.setattr(Quantizer, "write_file", record_and_write)
    return recipes


@pytest.fixture
def run_after_first_call(monkeypatch):
    """A function that schedules `callback` to run once, when a class's method first returns."""

    def patch_method(owner_class, method_name, callback):
        method = getattr(owner_class, method_name)
        pending_callbacks = [callback]

        def call_method_then_callback(*arguments):
            result = method(*arguments)
            if pending_callbacks:
                pending_callbacks.pop()()
            return result

        monkeypatch.setattr(owner_class, method_name, call_method_then_callback)

    return patch_method


@pytest.fixture
def simulate_rebuild(monkeypatch):
    """A function that changes the hash of one of llama.cpp's libraries."""

    def replace_library():
        first_library, *other_libraries = ggml.list_library_files()
        rebuilt_library = Path("rebuilt.so")
        rebuilt_library.write_bytes(first_library.read_bytes() + b"\0")
        monkeypatch.setattr(
            devices, "list_library_files", lambda: [rebuilt_library, *other_libraries]
        )

    return replace_library
