"""Convert a SmolLM2 checkpoint to an F16 GGUF file, without torch."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import safetensors
from numpy.typing import NDArray

CHECKPOINT_FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]

NamedTensors = Iterator[tuple[str, NDArray[Any]]]  # (GGUF tensor name, values)


def convert_smollm2(checkpoint_directory: Path, output_path: Path) -> None:
    """Write the Transformers checkpoint in `checkpoint_directory` as an F16 GGUF file."""
    config = _read_json(checkpoint_directory / "config.json")
    tokenizer = _read_json(checkpoint_directory / "tokenizer.json")
    tokenizer_config = _read_json(checkpoint_directory / "tokenizer_config.json")
    writer = gguf.GGUFWriter(output_path, "llama")
    add_hyperparameters(writer, config)
    _add_tokenizer(writer, config, tokenizer)
    writer.add_chat_template(tokenizer_config["chat_template"])
    write_and_close(writer, _convert_weights(config, checkpoint_directory / "model.safetensors"))


def write_and_close(writer: gguf.GGUFWriter, weights: NamedTensors) -> None:
    """Add `weights` to `writer` as tensors, write the GGUF file and close it."""
    for name, values in weights:
        writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def add_hyperparameters(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    """Add the F16 file type and the hyperparameters of a Transformers Llama `config`."""
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_vocab_size(config["vocab_size"])


def _read_json(path: Path) -> dict[str, Any]:
    document: dict[str, Any] = json.loads(path.read_bytes())
    return document


def _add_tokenizer(
    writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any]
) -> None:
    """Add the BPE vocabulary and merges of `tokenizer`, which is the parsed tokenizer.json.

    Its added tokens become control tokens. The BOS and EOS ids are from `config`, and adding a BOS
    token is disabled.
    """
    token_ids: dict[str, int] = tokenizer["model"]["vocab"]
    control_token_ids = {token["id"] for token in tokenizer["added_tokens"]}
    token_types = [
        gguf.TokenType.CONTROL if token_id in control_token_ids else gguf.TokenType.NORMAL
        for token_id in range(config["vocab_size"])
    ]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(token_ids, key=token_ids.__getitem__))
    writer.add_token_types(token_types)
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def _convert_weights(config: dict[str, Any], safetensors_path: Path) -> NamedTensors:
    """Yield each tensor's GGUF name and values: matrices in F16, and vectors in F32.

    The rows of the Q and K projections are reordered for llama.cpp's RoPE.
    """
    name_map = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rope_head_counts = {
        "q_proj": config["num_attention_heads"],
        "k_proj": config["num_key_value_heads"],
    }
    # numpy has no bfloat16, so the tensors are read as raw bytes.
    content = safetensors_path.read_bytes()
    tensors = safetensors.deserialize(content)  # type: ignore[no-untyped-call]
    for checkpoint_name, tensor in sorted(tensors):
        raw_bytes = np.frombuffer(tensor["data"], dtype=np.uint8)
        values = gguf.dequantize(raw_bytes, gguf.GGMLQuantizationType[tensor["dtype"]])
        values = values.reshape(tensor["shape"])
        module_name = checkpoint_name.split(".")[-2]
        if head_count := rope_head_counts.get(module_name):
            values = _reorder_rows_for_rope(values, head_count)
        gguf_name = name_map.get_name(checkpoint_name, try_suffixes=(".weight",))
        assert gguf_name, checkpoint_name
        yield gguf_name, values.astype(np.float16 if values.ndim == 2 else np.float32)


def _reorder_rows_for_rope(matrix: NDArray[Any], head_count: int) -> NDArray[Any]:
    """Return a Q or K `matrix` with the two halves of each head's rows interleaved.

    llama.cpp's RoPE rotates adjacent rows together, whereas Transformers pairs the two halves.
    """
    head_halves = matrix.reshape(head_count, 2, -1, matrix.shape[1])
    return head_halves.swapaxes(1, 2).reshape(matrix.shape)
