"""A model file, the settings that it ran with, and its inference cost.

The attributes of `ModelMetadata`, `Settings` and `Footprint` are part of the Python API.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from gguf_glue.common.digests import compute_digest
from gguf_glue.records.memory import MemoryNeeds
from gguf_glue.records.recipes import Recipe

ModelKind = Literal["decoder", "encoder-decoder", "classifier"]
FULL_PRECISION_TYPES = frozenset({"F32", "F16", "BF16"})


@dataclass(frozen=True)
class ModelFile:
    """What the engine needs to know about a model before loading it."""

    path: Path  # of the first shard
    sha256: str
    kind: ModelKind
    tensor_bytes: dict[str, int]  # by tensor name


@dataclass(frozen=True)
class ModelMetadata:
    """A description of a model file. Only `name` and `file` come from its file name."""

    name: str
    file: str  # the first shard's file name, or the model's name in Ollama
    sha256: str
    bytes: int
    parameters: int
    bits_per_weight: float
    architecture: str
    kind: ModelKind
    layers: int  # the blocks plus the output layer, as --gpu-layers counts them
    tensor_types: dict[str, int]  # the number of tensors of each type
    # Digests of the parts that quantization does not change.
    chat_template: str
    tokenizer: str
    base_model: str
    # Digests of the hyperparameters that affect outputs, by name. Empty in results format 2.
    fingerprints: dict[str, str] = field(default_factory=dict)
    lacks_pre_tokenizer: bool = False  # llama.cpp then falls back to a default, which mis-splits
    recipe: Recipe | None = None  # set if a sweep generated the file

    @property
    def has_chat_template(self) -> bool:
        return self.chat_template != compute_digest(None)

    @property
    def is_quantized(self) -> bool:
        return not FULL_PRECISION_TYPES.issuperset(self.tensor_types)


@dataclass(frozen=True)
class Settings:
    """The llama.cpp build, offload plan and batch size of a run."""

    backend: str
    devices: tuple[str, ...]  # GPU descriptions; empty on the CPU
    gpu_layers: int
    layers_per_device: tuple[int, ...]
    threads: int
    batch_tokens: int
    kv_type: str
    engine: str = ""  # a digest of llama.cpp's libraries and the scoring version; "" in format 2


@dataclass(frozen=True)
class Footprint:
    """The memory and time that a model needs for one conversation."""

    context: int
    memory_bytes: int  # the weights plus the KV cache at `context`
    latency_seconds: float  # for one example of median length, from an empty cache
    generated_tokens_per_second: float | None  # None unless the model is a decoder
    gpu_bytes: tuple[int, ...] = ()  # peak usage per device while scoring
    computer: str = ""  # the processor and the operating system
    needs: MemoryNeeds | None = None  # None in results format 2
