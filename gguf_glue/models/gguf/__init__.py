"""Read a GGUF file's header, metadata, file name and hash."""
