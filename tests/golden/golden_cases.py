"""Run one small job per scoring method, and capture everything that saved work depends on.

The cases use only the public API, llama.cpp's C API and the results file's tables, so the same
code can record any commit.
"""

import hashlib
import json
import random
import sqlite3
from contextlib import closing
from pathlib import Path

import gguf
import llama_cpp
import safetensors.numpy
from tiny_models import train_sentencepiece, write_model

import gguf_glue

# These arrays are hashes of floats or orderings of near ties, which differ between CPUs.
UNSTABLE_OUTPUTS = {"checksum", "against", "ids", "logps"}
WORDS = ["the", "harbour", "ferry", "is", "not", "late", "cold", "seven", "bells", "ring"]
SYSTEM_PROMPT = "You sort support tickets."


def generate_sentence(generator):
    return " ".join(WORDS[int(generator.random() * len(WORDS))] for _ in range(6))


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")


def build_conversation(generator, turn_count, has_system_message):
    messages = [{"role": "system", "content": "Be brief."}] if has_system_message else []
    for turn in range(turn_count):
        role = "assistant" if turn % 2 else "user"
        messages.append({"role": role, "content": generate_sentence(generator)})
    return messages


def write_data_files(directory):
    generator = random.Random(0)
    labels = ["billing", "delivery"] * 4
    tickets = [{"text": generate_sentence(generator), "label": label} for label in labels]
    write_jsonl(directory / "tickets.jsonl", tickets)
    pairs = [{"first": generate_sentence(generator), **ticket} for ticket in tickets]
    write_jsonl(directory / "pairs.jsonl", pairs)
    sums = [{"question": f"What is {term} + 2?", "label": term + 2} for term in range(4)]
    write_jsonl(directory / "sums.jsonl", sums)
    quiz = [
        {
            "question": generate_sentence(generator),
            "choices": WORDS[row : row + 3],
            "label": row % 3,
        }
        for row in range(6)
    ]
    write_jsonl(directory / "quiz.jsonl", quiz)

    labelled_chats = []
    for row, label in enumerate(labels):
        messages = build_conversation(generator, 1 + 2 * (row % 3), row % 2 == 0)
        labelled_chats.append({"messages": [*messages, {"role": "assistant", "content": label}]})
    write_jsonl(directory / "labelled_chats.jsonl", labelled_chats)
    answered = [build_conversation(generator, 2 * (row + 1), row == 1) for row in range(3)]
    write_jsonl(directory / "answered.jsonl", [{"messages": messages} for messages in answered])
    unanswered = [build_conversation(generator, 3, has_system_message=True)]
    write_jsonl(directory / "unanswered.jsonl", [{"messages": messages} for messages in unanswered])
    sentences = [generate_sentence(generator) for _ in range(10)]
    (directory / "notes.txt").write_text(".\n".join(sentences), encoding="utf-8")


def convert_to_bigram_model(path):
    """Zero each block's output, so that generated tokens do not depend on attention's rounding."""
    reader = gguf.GGUFReader(path, "r+")
    for tensor in reader.tensors:
        if "attn_output" in tensor.name or "ffn_down" in tensor.name:
            tensor.data[:] = 0
    reader.data.flush()
    return path


def write_models(directory):
    """Return tiny models by name. Their vocabulary does not change when a task file is added."""
    vocabulary = train_sentencepiece(file_pattern="filler.txt", vocabulary_size=512)
    variants = {
        "llama": {},
        "other_llama": {"seed": 1},
        "no_template": {"chat_template": None},
        "recurrent": {"architecture": "lfm2"},
        "classifier": {"architecture": "bert", "labels": ["billing", "delivery"], "context": 64},
        "bigram": {},
    }
    models = {
        name: write_model(directory / f"{name}.gguf", vocabulary, **changes)
        for name, changes in variants.items()
    }
    convert_to_bigram_model(models["bigram"])
    return models


# By name: the models (the first is the reference) and the options.
CASES = {
    "prompt_variants": (["llama"], {"tasks": "demo", "limit": 30}),
    "one_prompt_variant": (["llama"], {"tasks": "demo_inference", "limit": 6, "wordings": 1}),
    "no_chat_template": (["no_template"], {"tasks": "demo_sentiment", "limit": 6}),
    "system_prompt": (["llama"], {"tasks": "tickets.jsonl", "system": SYSTEM_PROMPT, "depth": 40}),
    "per_example_choices": (["llama"], {"tasks": "quiz.jsonl"}),
    "conversation_task": (["llama"], {"tasks": "labelled_chats.jsonl"}),
    "conversation_task_with_system_prompt": (
        ["llama"],
        {"tasks": "labelled_chats.jsonl", "system": SYSTEM_PROMPT},
    ),
    "recurrent_model": (["recurrent"], {"tasks": "demo_sentiment", "limit": 6}),
    "classifier": (["classifier"], {"tasks": "pairs.jsonl"}),
    "constrained_generation": (["bigram"], {"tasks": "tickets.jsonl", "reasoning_tokens": 4}),
    "free_generation": (["bigram"], {"tasks": "sums.jsonl", "answers": "number", "max_tokens": 6}),
    "kl_on_plain_text": (["llama", "other_llama"], {"text": "notes.txt", "text_context": 32}),
    "kl_on_conversations": (["llama", "other_llama"], {"text": "answered.jsonl"}),
    "kl_without_chat_template": (["no_template"], {"text": "answered.jsonl", "system": "Hello."}),
    "sampled_reply": (["bigram"], {"text": "unanswered.jsonl"}),
    "real_tokenizer": (
        ["smollm"],
        {"tasks": "tickets.jsonl,labelled_chats.jsonl", "text": "answered.jsonl"},
    ),
}


def compute_digest(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def capture_batches(monkeypatch):
    """Return a list that receives a digest of each distinct scoring batch's tokens."""
    digests = []

    def wrap(function):
        def record_batch(context, batch):
            is_latency_measurement = llama_cpp.llama_n_seq_max(context) == 1
            digest = compute_digest([batch.token[: batch.n_tokens], batch.pos[: batch.n_tokens]])
            if not is_latency_measurement and digest not in digests:
                digests.append(digest)
            return function(context, batch)

        return record_batch

    for name in ("llama_decode", "llama_encode"):
        monkeypatch.setattr(llama_cpp, name, wrap(getattr(llama_cpp, name)))
    return digests


def read_outputs(path):
    """Return a results file's outputs as flat lists, by split and output name."""
    outputs = {}
    with closing(sqlite3.connect(path)) as database:
        query = "SELECT split, arrays, texts FROM blocks ORDER BY split, start"
        for split, arrays, texts in database.execute(query):
            columns = json.loads(texts)
            for name, values in safetensors.numpy.load(arrays).items():
                if name.removesuffix(".ends") not in UNSTABLE_OUTPUTS:
                    columns[name] = [round(value, 3) for value in values.ravel().tolist()]
            for name, values in columns.items():
                outputs.setdefault(f"{split}/{name}", []).extend(values)
    return outputs


def compute_input_digests(path):
    """Return digests of a results file's prompts, examples and split definitions, as stored."""
    with closing(sqlite3.connect(path)) as database:
        prompts = database.execute("SELECT json FROM wordings ORDER BY split, number").fetchall()
        examples = database.execute("SELECT * FROM examples ORDER BY split, position").fetchall()
        (splits,) = database.execute("SELECT json FROM run WHERE key = 'splits'").fetchone()
    return {
        "prompts": compute_digest([json.loads(prompt) for (prompt,) in prompts]),
        "examples": compute_digest(examples),
        "splits": compute_digest(json.loads(splits)),
    }


def run_case(name, models, monkeypatch):
    """Score a case in the current directory. Return its `digests` and its `outputs` per model."""
    model_names, options = CASES[name]
    write_data_files(Path())
    batch_digests = capture_batches(monkeypatch)
    command = gguf_glue.compare if len(model_names) > 1 else gguf_glue.run
    summary = command(*(models[model] for model in model_names), gpu_layers=0, **options)
    paths = [run.results_file for run in summary.runs]
    digests = {"tokens": compute_digest(batch_digests), **compute_input_digests(paths[0])}
    # Through 30 layers, different CPUs round a log-probability differently by more than 0.01.
    outputs = [] if model_names == ["smollm"] else [read_outputs(path) for path in paths]
    return {"digests": digests, "outputs": outputs}
