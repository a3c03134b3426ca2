"""GPU failures that the pipeline must tell apart from a damaged model file."""

from gguf_glue.engine.evaluate import _format_non_finite_remedy
from gguf_glue.engine.llama.faults import build_llama_error
from gguf_glue.errors import OutOfMemoryError
from gguf_glue.records import Settings


def test_cublas_allocation_failure_is_an_out_of_memory_error():
    error = build_llama_error("m", ["CUDA error: the resource allocation failed"])
    assert isinstance(error, OutOfMemoryError)  # which makes ModelRunner try a smaller plan


def test_non_finite_logits_on_cuda_suggest_f32_accumulation():
    cuda_settings = Settings(
        backend="",
        devices=("A card (CUDA)",),
        gpu_layers=1,
        layers_per_device=(1,),
        threads=1,
        batch_tokens=512,
        kv_type="f16",
    )
    assert "GGML_CUDA_CUBLAS_COMPUTE_TYPE=f32" in _format_non_finite_remedy(cuda_settings)
