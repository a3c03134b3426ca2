"""Digest the parts of a model that quantization leaves unchanged, to detect other differences."""

import hashlib
import re
from pathlib import Path

from gguf_glue.common.digests import compute_digest
from gguf_glue.models.gguf.header import TensorInfo, read_header

_FINGERPRINT_LENGTH = 16
# Metadata keys that affect a model's outputs, by fingerprint name. Results files store the names.
_HYPERPARAMETER_KEY_PATTERNS = {
    "rope base": r"\.rope\.freq_base",
    "rope scaling": r"\.rope\.(scal|dimension_sections)",
    "soft cap": r"softcapping$|clamp",
    "norm epsilon": r"epsilon$",
    "scale factors": r"[._]scale$|alibi",
    "sliding window": r"\.sliding_window",
    "expert routing": r"\.expert_(used_count|weights_norm|gating_func|group_used_count)",
    "token types": r"^tokenizer\.ggml\.token_type$",
    "merges": r"^tokenizer\.ggml\.(merges|scores)$",
}


def compute_fingerprints(path: Path, tensors: list[TensorInfo]) -> dict[str, str]:
    """Return a digest of each group of hyperparameters in `path`, and of the parameter count.

    The count is of `tensors` without output.weight, and its key is "base model".
    """
    header = read_header(path, digest_key_pattern="|".join(_HYPERPARAMETER_KEY_PATTERNS.values()))
    value_digests = sorted(header.value_digests.items())
    values_by_name: dict[str, object] = {
        name: [(key, digest) for key, digest in value_digests if re.search(pattern, key)]
        for name, pattern in _HYPERPARAMETER_KEY_PATTERNS.items()
    }
    # A file may omit an output matrix that is tied to the embeddings, so it is never counted.
    values_by_name["base model"] = sum(
        tensor.element_count for tensor in tensors if tensor.name != "output.weight"
    )
    return {
        name: compute_digest(value)[:_FINGERPRINT_LENGTH] for name, value in values_by_name.items()
    }


def compute_base_model_digest(tensors: list[TensorInfo]) -> str:
    """Return the SHA-256 of the norm weights, which identifies the base model.

    Training changes those weights, and quantization never does.
    """
    sha256 = hashlib.sha256()
    for tensor in sorted(tensors, key=lambda tensor: tensor.name):
        if tensor.name.endswith("_norm.weight"):
            sha256.update(tensor.read_data())
    return sha256.hexdigest()
