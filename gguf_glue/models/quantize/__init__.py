"""Generate GGUF files, by converting a checkpoint or by quantizing another GGUF file."""
