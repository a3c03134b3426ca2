"""Random tensors for each architecture, with the names and shapes that llama.cpp's loaders expect.

The order of the calls determines the weights, on which tests/golden depends.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import gguf
import numpy as np

HEAD_COUNT = 2
EXPERT_COUNT = 4
CONV_KERNEL_SIZE = 4
SSM_STATE_SIZE = 32
SSM_RANK = 2
# The distribution of `ssm_a`. The state decays slowly, so that the prefix affects the outputs.
_SLOW_DECAY = {"mean": -0.01, "std": 0.002}


@dataclass
class TensorWriter:
    """Adds normally distributed tensors to a GGUF file."""

    gguf_writer: gguf.GGUFWriter
    generator: np.random.Generator
    width: int  # the embedding length
    name_prefix: str = ""

    def start_block(self, block_index):
        """Make the following tensors part of the block `block_index`."""
        self.name_prefix = f"blk.{block_index}."

    def add_tensor(self, name, shape, mean=0.0, std=0.3, dtype=np.float32):
        """Add the tensor `name`, with the current block's prefix."""
        values = self.generator.normal(mean, std, shape).astype(dtype)
        self.gguf_writer.add_tensor(self.name_prefix + name, values)

    def add_matrix(self, name, rows=None, columns=None, std=None, leading_shape=()):
        """Add the F16 tensor `name`.weight. `rows` and `columns` default to the width."""
        shape = (*leading_shape, rows or self.width, columns or self.width)
        self.add_tensor(f"{name}.weight", shape, std=std or shape[-1] ** -0.5, dtype=np.float16)

    def add_norm(self, name, mean=1.0, size=None):
        """Add the tensor `name`_norm.weight. `size` defaults to the width."""
        self.add_tensor(f"{name}_norm.weight", size or self.width, mean, std=0.1)

    def add_norm_with_bias(self, name):
        """Add the weight and the bias of a LayerNorm."""
        self.add_norm(name)
        self.add_tensor(f"{name}_norm.bias", self.width)


def _add_attention(tensors, query_rows=None, has_qk_norm=True):
    tensors.add_matrix("attn_q", query_rows)
    for name in ("attn_k", "attn_v", "attn_output"):
        tensors.add_matrix(name)
    if has_qk_norm:
        for name in ("attn_q", "attn_k"):
            tensors.add_norm(name, size=tensors.width // HEAD_COUNT)


def _add_feed_forward(tensors, norm_name="ffn", name_suffix="", leading_shape=()):
    tensors.add_norm(norm_name)
    for name in ("ffn_gate", "ffn_up", "ffn_down"):
        tensors.add_matrix(name + name_suffix, leading_shape=leading_shape)


def _add_llama_block(tensors, _block_index):
    _add_attention(tensors, has_qk_norm=False)
    _add_feed_forward(tensors)


def _add_gemma3_block(tensors, _block_index):
    _add_attention(tensors)
    _add_feed_forward(tensors)
    tensors.add_norm("post_attention")
    tensors.add_norm("post_ffw")


def _add_qwen3moe_block(tensors, _block_index):
    _add_attention(tensors)
    _add_feed_forward(tensors, name_suffix="_exps", leading_shape=[EXPERT_COUNT])
    tensors.add_tensor("ffn_gate_inp.weight", (EXPERT_COUNT, tensors.width))


def _add_mamba_block(tensors, _block_index):
    inner_size = 2 * tensors.width
    tensors.add_matrix("ssm_in", 2 * inner_size)
    tensors.add_matrix("ssm_x", SSM_RANK + 2 * SSM_STATE_SIZE, inner_size)
    tensors.add_matrix("ssm_out", columns=inner_size)
    tensors.add_tensor("ssm_conv1d.weight", (inner_size, CONV_KERNEL_SIZE))
    tensors.add_tensor("ssm_dt.weight", (inner_size, SSM_RANK))
    tensors.add_tensor("ssm_a", (inner_size, SSM_STATE_SIZE), **_SLOW_DECAY)
    for name in ("ssm_conv1d.bias", "ssm_dt.bias", "ssm_d"):
        tensors.add_tensor(name, inner_size)


def _add_lfm2_block(tensors, block_index):
    """Add an attention block at an odd `block_index`, and a convolution block at an even one."""
    _add_feed_forward(tensors)
    if block_index % 2:
        _add_attention(tensors)
        return
    tensors.add_tensor("shortconv.conv.weight", (tensors.width, CONV_KERNEL_SIZE))
    tensors.add_matrix("shortconv.in_proj", 3 * tensors.width)
    tensors.add_matrix("shortconv.out_proj")


def _add_qwen35_block(tensors, block_index):
    """Add an attention block at an odd `block_index`, and a gated delta net at an even one."""
    _add_feed_forward(tensors, norm_name="post_attention")
    if block_index % 2:
        _add_attention(tensors, query_rows=2 * tensors.width)
        return
    inner_size = SSM_RANK * SSM_STATE_SIZE
    tensors.add_matrix("attn_qkv", 3 * inner_size)
    tensors.add_matrix("attn_gate", inner_size)
    tensors.add_matrix("ssm_beta", SSM_RANK)
    tensors.add_matrix("ssm_alpha", SSM_RANK)
    tensors.add_matrix("ssm_out", columns=inner_size)
    tensors.add_tensor("ssm_conv1d.weight", (3 * inner_size, CONV_KERNEL_SIZE))
    tensors.add_tensor("ssm_dt.bias", SSM_RANK)
    tensors.add_tensor("ssm_a", SSM_RANK, **_SLOW_DECAY)
    tensors.add_norm("ssm", size=SSM_STATE_SIZE)


def add_classifier(tensors, labels, context_length, block_count):
    """Add a RoBERTa classifier's metadata and tensors, as llama.cpp's converter writes them."""
    tensors.gguf_writer.add_causal_attention(False)
    tensors.gguf_writer.add_layer_norm_eps(1e-5)
    tensors.gguf_writer.add_token_type_count(1)
    tensors.gguf_writer.add_classifier_output_labels(labels)
    tensors.add_tensor("position_embd.weight", (context_length, tensors.width), std=0.05)
    tensors.add_norm_with_bias("token_embd")
    for name, rows in {"cls": tensors.width, "cls.output": len(labels)}.items():
        tensors.add_matrix(name, rows)
        tensors.add_tensor(f"{name}.bias", rows)
    for block_index in range(block_count):
        tensors.start_block(block_index)
        _add_attention(tensors, has_qk_norm=False)
        tensors.add_matrix("ffn_up")
        tensors.add_matrix("ffn_down")
        tensors.add_norm_with_bias("attn_output")
        tensors.add_norm_with_bias("layer_output")


class Architecture(NamedTuple):
    metadata: dict  # in a key, "{arch}" stands for the architecture's name
    add_block: Callable[[TensorWriter, int], None]


_SSM_METADATA = {
    "{arch}.ssm.conv_kernel": CONV_KERNEL_SIZE,
    "{arch}.ssm.state_size": SSM_STATE_SIZE,
    "{arch}.ssm.time_step_rank": SSM_RANK,
}

ARCHITECTURES = {
    "llama": Architecture({}, _add_llama_block),
    "gemma3": Architecture(
        {"{arch}.attention.sliding_window": 24, "{arch}.attention.sliding_window_pattern": 2},
        _add_gemma3_block,
    ),
    "qwen3moe": Architecture(
        {
            "{arch}.expert_count": EXPERT_COUNT,
            "{arch}.expert_used_count": 2,
            "{arch}.expert_feed_forward_length": 64,
        },
        _add_qwen3moe_block,
    ),
    "mamba": Architecture({**_SSM_METADATA, "{arch}.ssm.inner_size": 128}, _add_mamba_block),
    "lfm2": Architecture(
        {"{arch}.shortconv.l_cache": CONV_KERNEL_SIZE, "{arch}.attention.head_count_kv": [0, 2]},
        _add_lfm2_block,
    ),
    "qwen35": Architecture(
        {
            **_SSM_METADATA,
            "{arch}.ssm.inner_size": SSM_RANK * SSM_STATE_SIZE,
            "{arch}.ssm.group_count": SSM_RANK,
            "{arch}.full_attention_interval": 2,
            "{arch}.rope.dimension_sections": [6, 5, 5, 0],
        },
        _add_qwen35_block,
    ),
}
