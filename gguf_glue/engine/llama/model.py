"""A model loaded by llama.cpp: with its weights, only their shapes, or only its vocabulary."""

import ctypes
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple, Self

import llama_cpp

from gguf_glue.engine.llama import devices
from gguf_glue.engine.llama.faults import build_llama_error
from gguf_glue.engine.llama.log import capture_log
from gguf_glue.engine.offload.planner import Gpu
from gguf_glue.errors import LoadError, ModelError


class GpuLayers(NamedTuple):
    """The number of a model's layers that are offloaded to one GPU."""

    gpu: Gpu
    layer_count: int


Placement = Sequence[GpuLayers]  # empty for the CPU


class Model:
    """Owns a `llama_model`."""

    def __init__(
        self,
        path: Path,
        placement: Placement = (),
        *,
        load: Literal["weights", "shapes", "vocabulary"] = "weights",
    ) -> None:
        """Load the GGUF file at `path`, offloading layers as `placement` specifies.

        `load="shapes"` is a dry run that allocates no tensors, and `load="vocabulary"` reads only
        the metadata and the tokenizer. On failure, raises LoadError or OutOfMemoryError.
        """
        handles = [devices.get_device_handle(gpu) for gpu, _ in placement]
        layer_counts = [layer_count for _, layer_count in placement]
        # This NULL-terminated list is set even if it is empty. Unset, it means every GPU, and
        # llama.cpp then runs large batches on a GPU even if no layer is offloaded.
        device_list = (ctypes.c_void_p * (len(handles) + 1))(*handles)
        tensor_split = (ctypes.c_float * llama_cpp.llama_max_devices())(*layer_counts)
        params = llama_cpp.llama_model_default_params()
        params.devices = ctypes.addressof(device_list)
        params.tensor_split = tensor_split
        params.n_gpu_layers = sum(layer_counts)
        params.vocab_only = load == "vocabulary"
        if load == "shapes":
            params.no_alloc = True
            params.load_mode = llama_cpp.LLAMA_LOAD_MODE_NONE  # any other aborts with no_alloc
        with capture_log() as self.log:
            handle = llama_cpp.llama_model_load_from_file(os.fsencode(path), params)
        if not handle:
            raise build_llama_error(f"Could not load {path}", self.log.errors, error_type=LoadError)
        self.path = path
        self.handle = handle
        self.is_partly_offloaded = 0 < params.n_gpu_layers < self.layer_count

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Free the model. Its contexts must be closed first."""
        llama_cpp.llama_model_free(self.handle)

    def get_metadata(self, key: str) -> str | None:
        """Return the GGUF metadata value for `key` as a string, or None if it is absent."""
        length = llama_cpp.llama_model_meta_val_str(self.handle, key.encode(), None, 0)
        if length < 0:
            return None
        buffer = ctypes.create_string_buffer(length + 1)
        llama_cpp.llama_model_meta_val_str(self.handle, key.encode(), buffer, len(buffer))
        return buffer.value.decode(errors="replace")

    def get_hyperparameter(self, key: str) -> str | None:
        """Return the metadata value for "<architecture>.<key>", or None if it is absent.

        llama.cpp's hyperparameter getters return 0 when only the vocabulary is loaded.
        """
        return self.get_metadata(f"{self.architecture}.{key}")

    @property
    def architecture(self) -> str:
        """The GGUF architecture name, such as "llama"."""
        return self.get_metadata("general.architecture") or ""

    @property
    def trained_context(self) -> int:
        """The context length in tokens that the model was trained with, or 0 if unknown."""
        return int(self.get_hyperparameter("context_length") or 0)

    @property
    def layer_count(self) -> int:
        """The number of blocks plus one for the output layer, as --gpu-layers counts them."""
        return int(self.get_hyperparameter("block_count") or 0) + 1

    @property
    def chat_template(self) -> str | None:
        """The Jinja source of the model's chat template, if it has one."""
        return self.get_metadata("tokenizer.chat_template")

    @property
    def supports_trees(self) -> bool:
        """Whether a token of a batch may belong to several sequences.

        False for recurrent, hybrid and sparse-attention models.
        """
        return not (
            llama_cpp.llama_model_is_recurrent(self.handle)
            or llama_cpp.llama_model_is_hybrid(self.handle)
            or self.get_hyperparameter("attention.indexer.top_k")
        )

    @property
    def is_diffusion(self) -> bool:
        return bool(llama_cpp.llama_model_is_diffusion(self.handle))

    @property
    def has_encoder(self) -> bool:
        return bool(llama_cpp.llama_model_has_encoder(self.handle))

    @property
    def weight_bytes(self) -> int:
        """The total size of the tensors. Unavailable with `load="vocabulary"`."""
        return int(llama_cpp.llama_model_size(self.handle))

    @property
    def decoder_start_token(self) -> int:
        """An encoder-decoder's first decoder input. Unavailable with `load="vocabulary"`."""
        return int(llama_cpp.llama_model_decoder_start_token(self.handle))

    @property
    def output_names(self) -> list[str]:
        """Each classifier output's label, or "LABEL_0". Unavailable with `load="vocabulary"`."""
        output_count = llama_cpp.llama_model_n_cls_out(self.handle)
        names = (llama_cpp.llama_model_cls_label(self.handle, i) for i in range(output_count))
        return [(name or b"LABEL_0").decode(errors="replace") for name in names]

    def build_unsupported_error(self, kind: str) -> ModelError:
        """Return the error for a model of an unsupported `kind`, such as "encoder"."""
        return ModelError(
            f"{self.path} is a {self.architecture} model, and {kind} models cannot be scored. "
            "Use a model that generates text, or a RoBERTa classifier."
        )
