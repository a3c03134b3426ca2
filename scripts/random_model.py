"""Write an F16 Llama with random weights, for timing and memory checks. Its scores mean nothing.

Its tokens are the words of the built-in prompts, padded to the vocabulary size of the shape.
"""

import re
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import click
import gguf
import numpy as np
from gguf import TokenType
from numpy.typing import NDArray

from gguf_glue.models.quantize.convert import NamedTensors, add_hyperparameters, write_and_close
from gguf_glue.tasks.registry import PROMPTS_DIRECTORY

_DEFAULT_TRAINED_CONTEXT = 131072
_WEIGHT_PATTERN_LENGTH = 1_000_003  # a prime, so that rows of a matrix do not repeat
_SPACE_MARKER = "\N{LOWER ONE EIGHTH BLOCK}"  # SentencePiece's encoding of a space
_CONTROL_TOKENS = ("<unk>", "<s>", "</s>", "<|im_start|>", "<|im_end|>")
_CHAT_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


class ModelShape(NamedTuple):
    """A Llama's dimensions, named as in the config.json of a Transformers checkpoint."""

    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int
    num_key_value_heads: int
    vocab_size: int


SHAPES = {
    "tiny": ModelShape(32, 32, 1, 1, 1, 128256),  # almost no computation, with Llama 3's logits
    "small": ModelShape(256, 512, 12, 4, 2, 16384),  # for a simulated GPU
    "1b": ModelShape(2048, 8192, 16, 32, 8, 128256),  # Llama 3.2
    "8b": ModelShape(4096, 14336, 32, 32, 8, 128256),  # Llama 3.1
}


@cache
def _generate_matrix(row_count: int, column_count: int) -> NDArray[np.float16]:
    """Return a matrix that is filled with a repeating pattern of normal random numbers.

    The pattern is short and equal sizes share a matrix, so 16 GB take seconds and little memory.
    """
    rng = np.random.default_rng(0)
    pattern = rng.normal(0, column_count**-0.5, _WEIGHT_PATTERN_LENGTH).astype(np.float16)
    return np.resize(pattern, (row_count, column_count))


def _generate_weights(shape: ModelShape) -> NamedTensors:
    """Yield the GGUF name and the values of each tensor. All blocks have the same weights."""
    hidden_size = shape.hidden_size
    kv_size = hidden_size * shape.num_key_value_heads // shape.num_attention_heads
    norm_weights = np.ones(hidden_size, dtype=np.float32)
    yield "token_embd.weight", _generate_matrix(shape.vocab_size, hidden_size)
    yield "output.weight", _generate_matrix(shape.vocab_size, hidden_size)
    yield "output_norm.weight", norm_weights
    block_tensors: dict[str, NDArray[Any]] = {
        "attn_norm": norm_weights,
        "attn_q": _generate_matrix(hidden_size, hidden_size),
        "attn_k": _generate_matrix(kv_size, hidden_size),
        "attn_v": _generate_matrix(kv_size, hidden_size),
        "attn_output": _generate_matrix(hidden_size, hidden_size),
        "ffn_norm": norm_weights,
        "ffn_gate": _generate_matrix(shape.intermediate_size, hidden_size),
        "ffn_up": _generate_matrix(shape.intermediate_size, hidden_size),
        "ffn_down": _generate_matrix(hidden_size, shape.intermediate_size),
    }
    for block_index in range(shape.num_hidden_layers):
        for name, values in block_tensors.items():
            yield f"blk.{block_index}.{name}.weight", values


def _collect_word_pieces() -> list[str]:
    """Return every prefix of every word in the built-in prompts, the shortest first.

    SentencePiece builds a word by merging pieces, so each of its prefixes must be a token.
    """
    paths = sorted(PROMPTS_DIRECTORY.iterdir())
    text = " ".join(path.read_text(encoding="utf-8") for path in paths)
    words = set(re.findall("[A-Za-z]+", text))
    # With and without a leading space, so that an answer is one token, as in a real vocabulary.
    words |= {_SPACE_MARKER + word for word in words}
    pieces = {word[:length] for word in words for length in range(1, len(word) + 1)}
    return sorted(pieces, key=lambda piece: (len(piece), piece))


def _add_tokenizer(writer: gguf.GGUFWriter, vocab_size: int) -> None:
    """Add a SentencePiece vocabulary of exactly `vocab_size` tokens, and a ChatML template."""
    special_types = dict.fromkeys(_CONTROL_TOKENS, TokenType.CONTROL)
    special_types |= {f"<0x{byte:02X}>": TokenType.BYTE for byte in range(256)}
    tokens = [*special_types, *_collect_word_pieces()][:vocab_size]
    tokens += [f"[{token_id}]" for token_id in range(len(tokens), vocab_size)]
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_scores([0.0] * vocab_size)
    writer.add_token_types([special_types.get(token, TokenType.NORMAL) for token in tokens])
    writer.add_chat_template(_CHAT_TEMPLATE)


def write_model(
    shape_name: str, output_path: Path, trained_context: int = _DEFAULT_TRAINED_CONTEXT
) -> None:
    """Write a GGUF file with random weights and the dimensions `SHAPES[shape_name]`."""
    shape = SHAPES[shape_name]
    config = {
        **shape._asdict(),
        "rms_norm_eps": 1e-5,
        "rope_theta": 1e5,
        "max_position_embeddings": trained_context,
    }
    writer = gguf.GGUFWriter(output_path, "llama")
    add_hyperparameters(writer, config)
    _add_tokenizer(writer, shape.vocab_size)
    write_and_close(writer, _generate_weights(shape))


@click.command(help=__doc__)
@click.argument("shape_name", type=click.Choice(list(SHAPES)))
@click.argument("output_path", type=click.Path(path_type=Path))
@click.option("--trained-context", default=_DEFAULT_TRAINED_CONTEXT, show_default=True)
def main(shape_name: str, output_path: Path, trained_context: int) -> None:
    if output_path.exists():
        raise click.ClickException(f"{output_path} already exists. Pass a new OUTPUT_PATH.")
    write_model(shape_name, output_path, trained_context)


if __name__ == "__main__":
    main()
