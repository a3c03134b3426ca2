"""Run a model on blocks of examples: tokenize, batch, offload and score."""
