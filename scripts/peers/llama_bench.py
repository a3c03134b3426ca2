"""Measure llama.cpp's raw prompt-processing rate with llama-bench, as an upper bound."""

import json
import subprocess
from pathlib import Path

from peers.workload import PeerConfig


def measure_token_rates(
    programs_directory: Path, config: PeerConfig, depths: list[int]
) -> list[float]:
    """Return the tokens per second of one full batch at each KV cache length in `depths`."""
    command = [
        str(programs_directory / "llama-bench"),
        *config.llama_cpp_options,
        *("-p", str(config.settings.batch_tokens)),
        *("-n", "0"),
        *("-d", ",".join(map(str, set(depths)))),
        *("-r", "2"),
        *("-o", "json"),
    ]
    results = json.loads(subprocess.check_output(command))
    rates_by_depth = {result["n_depth"]: result["avg_ts"] for result in results}
    return [rates_by_depth[depth] for depth in depths]
