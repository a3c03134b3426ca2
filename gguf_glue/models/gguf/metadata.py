"""Describe a model from the headers of its GGUF files."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from gguf_glue.common.digests import compute_digest
from gguf_glue.common.paths import decode_file_name
from gguf_glue.engine.llama.quantize import QUANT_TYPES
from gguf_glue.errors import GlueError, UnsupportedError
from gguf_glue.models.gguf.file_names import get_model_name, list_shard_paths
from gguf_glue.models.gguf.fingerprints import compute_base_model_digest, compute_fingerprints
from gguf_glue.models.gguf.header import Header, TensorInfo, read_header
from gguf_glue.records import ModelFile, ModelKind, ModelMetadata

_OLLAMA_BLOB_NAME = re.compile(r"sha256[-:](?P<short_hash>[0-9a-f]{8})[0-9a-f]{56}")
_MULTIMODAL_TENSOR_PREFIXES = ("v.", "mm.", "a.")
# GGUF files that are not models, by `general.type` or `general.architecture`.
_AUXILIARY_FILE_DESCRIPTIONS = {
    "clip": "a vision or audio projector",
    "mmproj": "a vision or audio projector",
    "imatrix": "an importance matrix",
    "adapter": "a LoRA adapter",
    "controlvector": "a control vector",
}


def is_auxiliary_file(path: Path) -> bool:
    """Return whether `path` is a projector, an importance matrix, a LoRA or a control vector."""
    return _describe_auxiliary_file(read_header(path)) is not None


def read_model_tensors(path: Path) -> list[TensorInfo]:
    """Return the tensor table of the model at `path`, across all its shards.

    Raises GlueError if a shard is missing or damaged, or if the file is not a model.
    """
    return _read_model_header(path).tensors


def read_base_model_digest(path: Path) -> str:
    """Return a digest that is equal for all quantizations of the model at `path`."""
    return compute_base_model_digest(read_model_tensors(path))


def read_quant_type(path: Path) -> str:
    """Return the name of `general.file_type`, such as Q4_K_M, or else the type of most weights."""
    header = _read_model_header(path)
    names_by_file_type = {file_type: name for name, file_type in QUANT_TYPES.items()}
    file_type = header.uint32_values.get("general.file_type")
    if file_type in names_by_file_type:
        return names_by_file_type[file_type]
    element_counts = Counter[str]()
    for tensor in header.tensors:
        element_counts[tensor.type_name] += tensor.element_count
    return max(element_counts, key=element_counts.__getitem__)


def require_no_multimodal_tensors(path: Path, ollama_name: str) -> None:
    """Raise UnsupportedError if the Ollama blob at `path` embeds a vision or audio encoder."""
    tensors = read_header(path).tensors
    if any(tensor.name.startswith(_MULTIMODAL_TENSOR_PREFIXES) for tensor in tensors):
        raise UnsupportedError(
            f"{ollama_name} has vision or audio tensors in its file, which only Ollama can load. "
            "Get this model as a GGUF from the Hugging Face Hub, and name it as owner/repo:Q4_K_M."
        )


def read_name_and_kind(path: Path) -> tuple[str, ModelKind]:
    """Return the display name and kind of the model at `path`. Raise if a shard is incomplete.

    An Ollama blob's file name is only a hash, so its display name comes from `general.name`.
    """
    header = _read_model_header(path)
    name = get_model_name(path)
    if blob_match := _OLLAMA_BLOB_NAME.fullmatch(name):
        title = header.string_values.get("general.name") or header.architecture
        title_words = re.findall(r"\w[\w.]*", title)
        name = "-".join([*title_words, blob_match["short_hash"]])
    return name, _detect_model_kind(header)


def read_model_file(path: Path, sha256: str) -> ModelFile:
    """Return the kind and tensor sizes of the model at `path`. `sha256` is stored unchecked."""
    header = _read_model_header(path)
    tensor_bytes = {tensor.name: tensor.byte_count for tensor in header.tensors}
    return ModelFile(path, sha256, _detect_model_kind(header), tensor_bytes)


def read_model_metadata(
    file: ModelFile, name: str, layer_count: int, tokenizer_digest: str
) -> ModelMetadata:
    """Return the description of `file` that results files store, under the display name `name`."""
    header = _read_model_header(file.path)
    parameter_count = sum(tensor.element_count for tensor in header.tensors)
    tensor_type_counts = Counter(tensor.type_name for tensor in header.tensors)
    is_bpe = header.string_values.get("tokenizer.ggml.model") == "gpt2"
    return ModelMetadata(
        name=name,
        file=decode_file_name(file.path.name),
        sha256=file.sha256,
        bytes=sum(shard_path.stat().st_size for shard_path in list_shard_paths(file.path)),
        parameters=parameter_count,
        bits_per_weight=8 * sum(file.tensor_bytes.values()) / parameter_count,
        architecture=header.architecture,
        kind=file.kind,
        layers=layer_count,
        tensor_types=dict(tensor_type_counts.most_common()),
        chat_template=compute_digest(header.string_values.get("tokenizer.chat_template")),
        tokenizer=tokenizer_digest,
        base_model=compute_base_model_digest(header.tensors),
        fingerprints=compute_fingerprints(file.path, header.tensors),
        lacks_pre_tokenizer=is_bpe and not header.string_values.get("tokenizer.ggml.pre"),
    )


def _read_model_header(path: Path) -> Header:
    """Return the first shard's header, with the tensor tables of all the model's shards.

    Raises GlueError if a shard is missing or damaged, or if `path` is an auxiliary file, such as a
    LoRA adapter, or has no tensors.
    """
    headers = [read_header(shard_path) for shard_path in list_shard_paths(path)]
    tensors = [tensor for header in headers for tensor in header.tensors]
    auxiliary_description = _describe_auxiliary_file(headers[0])
    if auxiliary_description or not tensors:
        problem = f"is {auxiliary_description}" if auxiliary_description else "holds no weights"
        raise GlueError(f"{path} {problem}. Give the GGUF file of a whole model.")
    return replace(headers[0], tensors=tensors)


def _describe_auxiliary_file(header: Header) -> str | None:
    """Return a phrase such as "a LoRA adapter" if `header` is not a model's, or else None."""
    for value in (header.string_values.get("general.type"), header.architecture):
        if value in _AUXILIARY_FILE_DESCRIPTIONS:
            return _AUXILIARY_FILE_DESCRIPTIONS[value]
    return None


def _detect_model_kind(header: Header) -> ModelKind:
    """Return the model's kind, from its output tensors and whether its attention is causal.

    A non-causal model with cls.output.weight is a "classifier", one with dec.output_norm.weight is
    an "encoder-decoder", and any other is a "decoder".
    """
    tensor_names = {tensor.name for tensor in header.tensors}
    is_causal = header.bool_values.get(f"{header.architecture}.attention.causal", True)
    if "cls.output.weight" in tensor_names and not is_causal:
        return "classifier"
    return "encoder-decoder" if "dec.output_norm.weight" in tensor_names else "decoder"
