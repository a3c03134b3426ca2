"""Invalid entries of --quants."""

from pathlib import Path

import pytest

QUICK_OPTIONS = "--text", "chat", "--text-tokens", 300


@pytest.mark.parametrize(
    ("recipe", "expected_terms"),
    [
        ("Q4_KM", ["'Q4_KM'", "'Q4_K_M'"]),
        ("Q4_0@ffn_dwon=q8_0", ["'ffn_dwon'", "attn_k, attn_output, attn_q, attn_v, ffn_down"]),
        ("Q4_0@attn_norm=q8_0", ["'attn_norm'", "quantizable"]),
        ("Q4_0@ffn_down=q6_k", ["blk.0.ffn_down.weight", "64", "block size", "f32"]),
        ("Q4_0@ffn_down=q6", ["tensor type", "'q6'"]),
        ("Q4_0@ffn_down", ["Q4_0@ffn_down ", "@TENSOR=TYPE"]),
        ("F16@ffn_down=q8_0", ["F16@ffn_down=q8_0", "ignores"]),
        ("Q4_0@imatrix=off", ["Q4_0@imatrix=off", "--imatrix FILE"]),
    ],
)
def test_invalid_recipe_is_rejected_before_quantizing_or_scoring(
    cli, tiny_model, decoded_batch_sizes, recipe, expected_terms
):
    quants = f"Q8_0,{recipe}"
    error = cli.get_error("sweep", tiny_model, "--quants", quants, *QUICK_OPTIONS, exit_code=2)
    for term in expected_terms:
        assert term in error
    assert not decoded_batch_sizes
    assert not list(Path("results").rglob("*.gguf"))
