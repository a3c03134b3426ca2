"""End to end: the KL divergence on --text, and the verdicts that follow from it."""

import json
import math
import shutil
from pathlib import Path

import llama_cpp
import numpy as np
import pytest
from engine_harness import SequentialScorer
from scipy.special import rel_entr
from summary_json import get_results_files, get_text_divergences
from text_files import CHAT_TEXT_OPTIONS, PLAIN_TEXT_OPTIONS, write_conversations

import gguf_glue
from gguf_glue.store.reader import read_run
from gguf_glue.tasks.registry import load_filler_text

pytestmark = pytest.mark.usefixtures("plain_text_file")

CHUNK_TOKENS = 64  # the --text-context of PLAIN_TEXT_OPTIONS
EXIT_CODE_WORSE = 3
EXIT_CODE_UNDECIDED = 4


def compute_second_half_logprobs(scorer, chunks):
    """Return the next-token logprobs at each position that llama-perplexity would score."""
    return np.vstack([scorer.compute_logprobs(chunk)[CHUNK_TOKENS // 2 : -1] for chunk in chunks])


@pytest.mark.parametrize("architecture", ["llama", "gemma3", "mamba"])
def test_statistics_match_exact_kl_from_sequential_decoding(cli, make_model, architecture):
    models = [make_model(f"{seed}.gguf", seed=seed, architecture=architecture) for seed in (0, 1)]
    summary = cli.get_json("compare", *models, *PLAIN_TEXT_OPTIONS, "--text-tokens", "all")
    actual = get_text_divergences(summary)[0]["notes"]

    reference_scorer, candidate_scorer = map(SequentialScorer, models)
    tokens = reference_scorer.llama.tokenize(load_filler_text().encode())
    bos_token = reference_scorer.llama.token_bos()
    chunk_starts = range(0, len(tokens) - CHUNK_TOKENS + 1, CHUNK_TOKENS)
    chunks = [[bos_token, *tokens[start + 1 : start + CHUNK_TOKENS]] for start in chunk_starts]
    reference_logprobs = compute_second_half_logprobs(reference_scorer, chunks)
    candidate_logprobs = compute_second_half_logprobs(candidate_scorer, chunks)
    target_tokens = [token for chunk in chunks for token in chunk[CHUNK_TOKENS // 2 + 1 :]]

    def compute_perplexity(logprobs):
        return math.exp(-logprobs[range(len(logprobs)), target_tokens].mean())

    kl = rel_entr(np.exp(reference_logprobs), np.exp(candidate_logprobs)).sum(axis=1).mean()
    top_agreement = (reference_logprobs.argmax(axis=1) == candidate_logprobs.argmax(axis=1)).mean()
    expected = {
        "tokens": len(target_tokens),
        "kl": pytest.approx(kl, rel=0.03),
        "top_agreement": pytest.approx(top_agreement, abs=0.005),
        "perplexity": pytest.approx(compute_perplexity(candidate_logprobs), rel=0.002),
        "reference_perplexity": pytest.approx(compute_perplexity(reference_logprobs), rel=0.002),
    }
    assert {name: actual[name] for name in expected} == expected


def test_long_chunk_requests_few_logit_rows_per_batch(cli, tiny_model, monkeypatch):
    logit_row_counts = []
    decode = llama_cpp.llama_decode

    def record_and_decode(context, batch):
        logit_row_counts.append(sum(batch.logits[: batch.n_tokens]))
        return decode(context, batch)

    monkeypatch.setattr(llama_cpp, "llama_decode", record_and_decode)
    Path("long.txt").write_text(load_filler_text() * 3)
    options = "--text", "long.txt", "--text-context", 2048, "--text-tokens", 1
    (run,) = cli.get_json("run", tiny_model, *options)["runs"]
    assert run["text"]["long"]["tokens"] == 1023
    row_bytes = 4 * 256_000  # float32 logits for a large vocabulary
    copy_count = 2  # on the host, and in the compute buffer
    assert copy_count * row_bytes * max(logit_row_counts) <= 1 << 30


@pytest.mark.parametrize("architecture", ["llama", "mamba"])
@pytest.mark.parametrize("options", [PLAIN_TEXT_OPTIONS, CHAT_TEXT_OPTIONS], ids=["plain", "chat"])
def test_identical_files_have_a_kl_of_exactly_zero(cli, make_model, architecture, options):
    models = [make_model(name, architecture=architecture) for name in ("a.gguf", "b.gguf")]
    (divergence,) = get_text_divergences(cli.get_json("compare", *models, *options))[0].values()
    assert divergence["kl"] == 0
    assert divergence["kl_interval"] == [0, 0]
    assert divergence["top_agreement"] == 1


def test_conversations_are_scored_on_their_assistant_messages(cli, tiny_model, make_model):
    text_file = write_conversations(
        ["Hi", "Good day", "And?", "That is all"], ["Why?", "For no reason"]
    )
    summary = cli.get_json("compare", tiny_model, make_model(seed=1), "--text", text_file)
    reference_run = read_run(Path(get_results_files(summary)[0]))
    scored_bytes = reference_run.results["text conversations"].outputs["spelling"]
    assert {row.tobytes().decode() for row in scored_bytes} == {
        "Good day<|im_end|>That is all<|im_end|>",
        "For no reason<|im_end|>",
    }


def test_max_kl_gives_a_verdict_that_check_and_report_use(cli, tiny_model):
    command = "sweep", tiny_model, "--quants", "Q8_0,Q4_0", *PLAIN_TEXT_OPTIONS

    def run_check(max_kl):
        return cli(*command, "--max-kl", max_kl, "--check", "--json")

    without_limit = cli.get_json(*command)
    q8_kl, q4_kl = (by_text["notes"]["kl"] for by_text in get_text_divergences(without_limit))
    assert 10 * q8_kl < 0.05 < q4_kl
    assert without_limit["recommended"] is None
    assert without_limit["best_guess"] == "tiny-Q8_0"
    assert without_limit["neighbours"][0]["further_from_reference"] == "tiny-Q4_0"
    assert without_limit["runs"][0]["score"] is None
    assert without_limit["comparisons"][0]["delta"] is None

    assert run_check(2 * q4_kl).exit_code == 0
    assert run_check(q4_kl).exit_code == EXIT_CODE_UNDECIDED
    strict_result = run_check(3 * q8_kl)
    assert strict_result.exit_code == EXIT_CODE_WORSE
    strict_summary = json.loads(strict_result.stdout)
    assert strict_summary["recommended"] == strict_summary["best_guess"] == "tiny-Q8_0"
    report = gguf_glue.write_report(*get_results_files(strict_summary), output="a.md")
    assert report.recommended == "tiny-Q8_0"


def test_kl_selects_the_best_guess_if_the_reference_is_at_chance(cli, tiny_model, glue_data):
    options = *PLAIN_TEXT_OPTIONS, "--tasks", "rte", "--data", glue_data, "--limit", 20
    summary = cli.get_json("sweep", tiny_model, "--quants", "Q8_0", *options)
    assert summary["comparisons"][0]["judged"] == []
    assert summary["recommended"] is None
    assert summary["best_guess"] == "tiny-Q8_0"
    assert "KL under 0.05" in summary["conclusion"]


def test_frontier_includes_kv_cache_size_and_ties_go_to_the_first_argument(cli, tiny_model):
    Path("ferries.txt").write_text(" ".join(f"Ferry {n} leaves at seven." for n in range(60)))
    model_copy = shutil.copy(tiny_model, "copy.gguf")
    candidates = f"{tiny_model}@kv=q8_0", f"{tiny_model}@kv=q4_0", f"{model_copy}@kv=q4_0"
    options = "--text", "ferries.txt", "--text-context", 32
    summary = cli.get_json("compare", tiny_model, *candidates, *options)
    assert summary["best_guess"] == "tiny-F16@kv=q4_0"
    assert summary["frontier"] == [c["candidate"] for c in summary["comparisons"]]


def test_different_chat_template_gives_a_note_because_kl_ignores_it(cli, tiny_model, make_model):
    candidate = make_model(chat_template="{% for m in messages %}> {{ m.content }}{% endfor %}")
    stdout = cli("compare", tiny_model, candidate, *CHAT_TEXT_OPTIONS).stdout
    assert "KL cannot see a template" in stdout


@pytest.mark.slow
def test_chat_kl_intervals_separate_a_real_models_quantizations(cli, smollm_model):
    options = "--quants", "Q8_0,Q4_K_M,Q4_0", "--text", "chat", "--text-tokens", 3000, "--no-keep"
    divergences = get_text_divergences(cli.get_json("sweep", smollm_model, *options))
    (_, q8_high), (q4_k_low, q4_k_high), (q4_low, _) = (
        by_text["chat"]["kl_interval"] for by_text in divergences
    )
    assert q8_high < q4_k_low
    assert q4_k_high < q4_low
