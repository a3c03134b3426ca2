"""Random-weight GGUF files that the real llama.cpp runs in milliseconds."""

import io
import shutil

import gguf
import numpy as np
import sentencepiece as spm
from tiny_architectures import ARCHITECTURES, HEAD_COUNT, TensorWriter, add_classifier

from gguf_glue.tasks.registry import PROMPTS_DIRECTORY

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
LLAMA_2_TEMPLATE = (
    "{% for m in messages %}{% if m.role == 'user' %}"
    "{{ bos_token + '[INST] ' + m.content + ' [/INST]' }}"
    "{% else %}{{ ' ' + m.content + eos_token }}{% endif %}{% endfor %}"
)
CONTROL_TOKENS = ["<|im_start|>", "<|im_end|>"]
USER_DEFINED_TOKEN = "<think>"


def train_sentencepiece(file_pattern="*", vocabulary_size=1024):
    """Train a tokenizer with Llama 2's settings on the matching files in prompts/."""
    files = sorted(PROMPTS_DIRECTORY.glob(file_pattern))
    corpus = [file for file in files if file.stem not in ("chat", "gsm8k", "mmlu")]
    lines = [line for file in corpus for line in file.read_text().splitlines()]
    model = io.BytesIO()
    spm.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        model_type="bpe",
        vocab_size=vocabulary_size,
        byte_fallback=True,
        split_digits=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        control_symbols=CONTROL_TOKENS,
        user_defined_symbols=[USER_DEFINED_TOKEN],
        minloglevel=2,
    )
    return spm.SentencePieceProcessor(model_proto=model.getvalue())


def write_model(
    path,
    vocabulary,
    *,
    chat_template=CHATML,
    add_bos=True,
    context=2048,
    seed=0,
    width=64,
    blocks=2,
    has_nan_logits=False,
    architecture="llama",
    split_max_tensors=0,
    settings=(),
    labels=None,
):
    """Write a model with the SentencePiece `vocabulary` to `path`, and return `path`.

    `settings` adds metadata, with "{arch}" in a key for the architecture's name. `labels` makes it
    a classifier, and `has_nan_logits` makes its logits NaN. An unknown architecture gets Llama's
    tensors.
    """
    writer = gguf.GGUFWriter(path, architecture, split_max_tensors=split_max_tensors)
    writer.add_block_count(blocks)
    writer.add_context_length(context)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(width)
    writer.add_head_count(HEAD_COUNT)
    writer.add_layer_norm_rms_eps(1e-5)
    metadata, add_block = ARCHITECTURES.get(architecture, ARCHITECTURES["llama"])
    for key, value in (metadata | dict(settings)).items():
        writer.add_key_value(key.format(arch=architecture), value, _get_value_type(value))
    _add_vocabulary(writer, vocabulary, add_bos)
    if chat_template:
        writer.add_chat_template(chat_template)

    tensors = TensorWriter(writer, np.random.default_rng(seed), width)
    # Small embeddings make the outputs depend on the context, and not only on the last token.
    tensors.add_matrix("token_embd", len(vocabulary), std=0.05)
    if labels:
        add_classifier(tensors, labels, context, blocks)
        return write_and_close(writer, path)
    tensors.add_matrix("output", len(vocabulary))
    output_norm_name = "token_embd" if architecture == "lfm2" else "output"
    tensors.add_norm(output_norm_name, mean=np.nan if has_nan_logits else 1)
    for block_index in range(blocks):
        tensors.start_block(block_index)
        tensors.add_norm("attn")
        add_block(tensors, block_index)
    return write_and_close(writer, path)


def write_and_close(writer, path):
    """Write out and close the GGUFWriter `writer`, and return `path`."""
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def copy_with_patch(source, target, offset, replacement):
    """Copy `source` to `target` with the bytes `replacement` at `offset`, and return `target`."""
    shutil.copyfile(source, target)
    with target.open("r+b") as file:
        file.seek(offset)
        file.write(replacement)
    return target


def _get_value_type(value):
    """Return the GGUF type for the metadata `value`. llama.cpp expects unsigned integers."""
    if type(value) is int:
        return gguf.GGUFValueType.UINT32
    return gguf.GGUFValueType.get_type(value)


def _add_vocabulary(writer, vocabulary, add_bos):
    """Add the tokenizer metadata of the SentencePiece `vocabulary` to `writer`."""
    tokens = range(len(vocabulary))
    writer.add_tokenizer_model("llama")
    writer.add_token_list([vocabulary.id_to_piece(token) for token in tokens])
    writer.add_token_scores([vocabulary.get_score(token) for token in tokens])
    writer.add_token_types([_get_token_type(vocabulary, token) for token in tokens])
    writer.add_bos_token_id(vocabulary.bos_id())
    writer.add_eos_token_id(vocabulary.eos_id())
    writer.add_add_bos_token(add_bos)


def _get_token_type(vocabulary, token):
    """Return the `gguf.TokenType` of the id `token` in the SentencePiece `vocabulary`."""
    if vocabulary.is_unknown(token):
        return gguf.TokenType.UNKNOWN
    if vocabulary.is_control(token):
        return gguf.TokenType.CONTROL
    if vocabulary.is_byte(token):
        return gguf.TokenType.BYTE
    if vocabulary.id_to_piece(token) == USER_DEFINED_TOKEN:
        return gguf.TokenType.USER_DEFINED
    return gguf.TokenType.NORMAL
