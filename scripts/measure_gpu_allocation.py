"""Print the bytes that llama.cpp allocates on the GPU. Usage: MODEL CONTEXT_TOKENS

It loads the model through llama-cpp-python's `Llama` class, and not through gguf-glue's engine, so
that the result is an independent check of the estimate behind --fit.
"""

import re
import sys

from gguf_glue.engine.llama.log import capture_log

from llama_cpp import Llama  # isort: skip - the import above preloads NVIDIA's libraries

_BUFFER_SIZE_PATTERN = re.compile(r"(\S+) +(?:model|KV|RS|compute) buffer size = +([\d.]+) MiB")
_HOST_BUFFER_PATTERN = re.compile("CPU|Host")
_BYTES_PER_MIB = 1 << 20


def measure_gpu_bytes(model_path: str, context_tokens: int) -> int:
    """Load a model with all layers offloaded, and return the sum of the GPU buffers in its log."""
    with capture_log() as log:
        Llama(model_path, n_ctx=context_tokens, n_gpu_layers=-1, flash_attn=True, swa_full=False)
    gpu_mib = sum(
        float(size_mib)
        for buffer_type, size_mib in _BUFFER_SIZE_PATTERN.findall(log.text)
        if not _HOST_BUFFER_PATTERN.search(buffer_type)
    )
    return round(gpu_mib * _BYTES_PER_MIB)


if __name__ == "__main__":
    print(measure_gpu_bytes(model_path=sys.argv[1], context_tokens=int(sys.argv[2])))
