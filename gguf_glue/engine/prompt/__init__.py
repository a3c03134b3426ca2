"""Turn a prompt into tokens, in the model's chat template or as plain text."""
