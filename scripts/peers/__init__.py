"""Peers: other tools that score a GGUF file, each configured to be as fast as it can be."""

# A CUDA wheel of llama_cpp loads only after this package has preloaded NVIDIA's libraries.
import gguf_glue.engine.llama  # noqa: F401
