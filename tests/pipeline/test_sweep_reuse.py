"""When a sweep reuses a quantized file, and when it quantizes again."""

from pathlib import Path

import pytest
from summary_json import get_text_divergences

from gguf_glue.models.quantize.quantizer import Quantizer
from gguf_glue.store.writer import ResultsWriter


@pytest.mark.slow
def test_rebuilt_library_quantizes_again_and_keeps_one_copy_of_identical_files(
    cli, tiny_model, sst2_options, simulate_rebuild, quantized_recipes
):
    command = "sweep", tiny_model, "--quants", "Q8_0", *sst2_options
    cli.get_json(*command)
    simulate_rebuild()
    cli.get_json(*command)
    assert quantized_recipes == ["Q8_0", "Q8_0"]
    assert len(list(Path("results").rglob("*.gguf"))) == 1


def test_finished_no_keep_sweep_quantizes_again_only_to_keep_the_files(
    cli, tiny_model, sst2_options, quantized_recipes, scored_block_keys
):
    command = "sweep", tiny_model, "--quants", "Q8_0", "--quants", "Q4_0", *sst2_options
    cli.get_json(*command, "--no-keep")
    assert quantized_recipes == ["Q8_0", "Q4_0"]
    quantized_recipes.clear()
    scored_block_keys.clear()

    cli.get_json(*command, "--no-keep")
    assert not quantized_recipes
    cli.get_json(*command)
    assert quantized_recipes == ["Q8_0", "Q4_0"]
    assert not scored_block_keys


def test_finished_sweep_with_default_tasks_and_text_quantizes_and_decodes_nothing(
    cli, tiny_model, glue_data, decoded_batch_sizes, quantized_recipes
):
    options = "--data", glue_data, "--limit", 2, "--text-tokens", 200, "--no-keep"
    command = "sweep", tiny_model, "--quants", "Q8_0,Q4_0", *options
    first_summary = cli.get_json(*command)
    divergences = get_text_divergences(first_summary)
    assert [list(by_text) for by_text in divergences] == [["chat"], ["chat"]]
    assert len(first_summary["runs"][0]["tasks"]) == 9

    decoded_batch_sizes.clear()
    quantized_recipes.clear()
    assert get_text_divergences(cli.get_json(*command)) == divergences
    assert not decoded_batch_sizes
    assert not quantized_recipes


def test_modified_quantized_file_is_neither_reused_nor_overwritten(cli, tiny_model, sst2_options):
    command = "sweep", tiny_model, "--quants", "Q8_0", *sst2_options
    first_candidate = cli.get_json(*command)["runs"][1]
    quantized_path = Path(first_candidate["model_path"])
    modified_content = quantized_path.read_bytes()[:-64] + bytes(64)
    quantized_path.write_bytes(modified_content)
    second_candidate = cli.get_json(*command)["runs"][1]
    assert second_candidate["model"] == first_candidate["model"]
    assert quantized_path.read_bytes() == modified_content


def test_sources_with_the_same_name_get_distinct_paths_that_are_printed(
    cli, make_model, sst2_options
):
    quantized_paths = []
    for seed in (0, 1):
        command = "sweep", make_model(seed=seed), "--quants", "Q8_0", *sst2_options
        quantized_path = cli.get_json(*command)["runs"][1]["model_path"]
        assert quantized_path in cli(*command, "--details").stdout.split()
        quantized_paths.append(quantized_path)
    assert sorted(quantized_paths) == sorted(map(str, Path("results").rglob("*.gguf")))


@pytest.mark.parametrize(
    ("owner_class", "method_name"), [(ResultsWriter, "finish"), (Quantizer, "write_file")]
)
def test_no_file_is_kept_if_the_source_is_replaced_during_the_sweep(
    cli, make_model, sst2_options, run_after_first_call, owner_class, method_name
):
    source = make_model()
    run_after_first_call(owner_class, method_name, lambda: make_model(seed=1))
    message = cli.get_error("sweep", source, "--quants", "Q8_0,Q4_0", *sst2_options)
    assert str(source) in message
    assert "changed" in message
    assert not [path for path in Path("results/models").rglob("*") if path.is_file()]
