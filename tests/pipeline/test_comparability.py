"""Comparisons whose reference and candidates do not belong together."""

from pathlib import Path

from summary_json import get_results_files, get_text_divergences
from text_files import PLAIN_TEXT_OPTIONS

from gguf_glue.engine.llama.quantize import quantize

TASK_OPTIONS = "--tasks", "demo_sentiment", "--limit", 2


def test_compare_rejects_a_single_model_or_results_file(cli, tiny_model):
    (results_file,) = get_results_files(cli.get_json("run", tiny_model, *TASK_OPTIONS))
    for argument in (tiny_model, results_file):
        assert "one model" in cli.get_error("compare", argument, *TASK_OPTIONS, exit_code=2)


def test_quantized_reference_error_gives_the_command_in_the_correct_order(
    cli, tiny_model, decoded_batch_sizes
):
    quantize(tiny_model, Path("q8.gguf"), "Q8_0", {}, 1)
    message = cli.get_error("compare", "q8.gguf", tiny_model, *TASK_OPTIONS, exit_code=2)
    assert f"gguf-glue compare {tiny_model} q8.gguf" in message
    assert not decoded_batch_sizes

    q8_file, f16_file = get_results_files(cli.get_json("run", "q8.gguf", tiny_model, *TASK_OPTIONS))
    message = cli.get_error("report", q8_file, f16_file, "-o", "r.md", exit_code=2)
    assert f"gguf-glue report {f16_file} {q8_file}" in message


def test_kl_is_never_paired_with_another_reference(cli, tiny_model, make_model, plain_text_file):
    candidate = make_model("a.gguf", seed=1)
    unrelated_model = make_model("b.gguf", seed=2)
    summary = cli.get_json("compare", tiny_model, candidate, *PLAIN_TEXT_OPTIONS)
    reference_file, candidate_file = get_results_files(summary)
    (unrelated_file,) = get_results_files(cli.get_json("run", unrelated_model, *PLAIN_TEXT_OPTIONS))

    for first_file, second_file in [
        (unrelated_file, candidate_file),
        (reference_file, unrelated_file),
    ]:
        message = cli.get_error("compare", first_file, second_file)
        assert f"{second_file} holds no KL against {first_file}" in message
    message = cli.get_error("compare", candidate_file, unrelated_model, *PLAIN_TEXT_OPTIONS)
    assert f"{candidate_file} holds no text" in message
    assert "vocabulary" in cli.get_error("compare", reference_file, make_model(add_bos=False))

    with_saved_candidate = cli.get_json("compare", tiny_model, candidate_file)
    assert get_text_divergences(with_saved_candidate) == get_text_divergences(summary)

    plain_text_file.write_text(plain_text_file.read_text()[1:])
    message = cli.get_error("compare", reference_file, unrelated_model, *PLAIN_TEXT_OPTIONS)
    assert "notes.txt" in message
    assert "changed" in message
