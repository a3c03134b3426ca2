"""Register the simulated GPUs with llama.cpp when a Python process starts with this on its path."""

import ctypes
import os

from llama_cpp.llama_cpp import _lib

ctypes.CDLL(_lib._name, ctypes.RTLD_GLOBAL)  # exports ggml's symbols to the back end
ctypes.CDLL(os.environ["GPU_LIBRARY"]).register_simulated_gpus()
