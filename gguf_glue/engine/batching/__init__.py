"""Pack tokenized examples into batches that decode each shared token once.

Nothing in this package calls llama.cpp.
"""
