"""The version that keys all saved work, together with llama.cpp's build."""

from typing import Literal

# Increment this whenever the same inputs would give other examples, tokens, batches, outputs or
# quantized files. The tests in tests/golden/ fail until you do.
SCORING_VERSION = 1

Component = Literal["engine", "datasets", "quantizer"]

# Results files of format 3 already hold digests that are derived from these three strings.
_VERSION_1_IDS: dict[Component, str] = {
    "engine": "0bde2fbf361a97df00865616522dbc970e5712b1f36e3aea42f68e1790ce13c8",
    "datasets": "ce6f1f308f648922e0d05d8ca74e305bbc60a3c74fb0ed2510485dd9e1ff2428",
    "quantizer": "d80788cf0bbae76896fe8872689f2f52d179fa4a5cf05f8796bd8d2315d6190e",
}


def get_version_id(component: Component) -> str:
    """Return the string that stands for SCORING_VERSION in the cache keys of `component`."""
    return _VERSION_1_IDS[component] if SCORING_VERSION == 1 else str(SCORING_VERSION)
