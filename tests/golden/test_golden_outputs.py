"""Saved work is reused while SCORING_VERSION stays the same, so prompts and outputs must too."""

import json
from pathlib import Path

import pytest
from golden_cases import CASES, run_case, write_models

from gguf_glue.common.scoring_version import SCORING_VERSION

GOLDEN_DIRECTORY = Path(__file__).with_name(f"scoring-version-{SCORING_VERSION}")
LOGPROB_TOLERANCE = 0.01
REMEDY = (
    "Prompts or outputs changed, so saved work is stale. If that is intended, increment "
    "SCORING_VERSION and run the tests with --record-golden."
)


@pytest.fixture(scope="module")
def golden_models(tmp_path_factory, smollm_model):
    return {**write_models(tmp_path_factory.mktemp("golden")), "smollm": smollm_model}


@pytest.mark.parametrize("case", CASES)
def test_tokens_and_outputs_match_the_scoring_version(case, golden_models, monkeypatch, request):
    actual = run_case(case, golden_models, monkeypatch)
    path = GOLDEN_DIRECTORY / f"{case}.json"
    if request.config.getoption("--record-golden") and not path.exists():
        GOLDEN_DIRECTORY.mkdir(exist_ok=True)
        path.write_text(json.dumps(actual, sort_keys=True) + "\n", encoding="utf-8")
    expected = json.loads(path.read_text(encoding="utf-8"))

    assert actual["digests"] == expected["digests"], REMEDY
    for outputs, expected_outputs in zip(actual["outputs"], expected["outputs"], strict=True):
        assert outputs.keys() == expected_outputs.keys(), REMEDY
        for name, values in expected_outputs.items():
            assert outputs[name] == pytest.approx(values, abs=LOGPROB_TOLERANCE), (
                f"{name}: {REMEDY}"
            )
