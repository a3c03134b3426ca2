"""Time lm-evaluation-harness with its Transformers back end, in a separate Python environment.

Its `gguf` back end requests the logits of every prompt token from a server, which is far slower.
"""

import json
import subprocess
from functools import partial
from pathlib import Path

from peers.workload import PeerConfig, PeerResult, TaskWorkload, TokenIds

_WARM_UP_TOKENS = 64
# Reads one JSON request per line from stdin, and prints one list of labels per request.
_WORKER_CODE = """
import json, pathlib, sys, torch
from lm_eval.models.huggingface import HFLM

response_stream = sys.stdout
sys.stdout = sys.stderr  # keeps the libraries' output out of the responses
model_file, device, dtype, thread_count, batch_size = sys.argv[1:]
model_path = pathlib.Path(model_file)
torch.set_num_threads(int(thread_count))
model = HFLM(
    str(model_path.parent),
    gguf_file=model_path.name,
    device=device,
    dtype=dtype,
    batch_size=int(batch_size),
)
for line in sys.stdin:
    prompts, answer_tokens = json.loads(line)
    requests = [(None, prompt, [token]) for prompt in prompts for token in answer_tokens]
    logprobs = torch.tensor([logprob for logprob, _ in model._loglikelihood_tokens(requests, True)])
    print(logprobs.view(len(prompts), -1).argmax(1).tolist(), file=response_stream, flush=True)
"""


def time_workloads(
    config: PeerConfig,
    workloads: list[TaskWorkload],
    *,
    python_path: Path,
    dtype: str | None,
    batch_size: int,
    sample_size: int,
) -> list[PeerResult]:
    """Load the model once in `python_path`, and time `sample_size` prompts of each workload.

    `dtype` defaults to float16 on a GPU and to float32 on the CPU.
    """
    uses_gpu = config.settings.gpu_layers > 0
    device = "cuda" if uses_gpu else "cpu"
    dtype = dtype or ("float16" if uses_gpu else "float32")
    arguments = [config.model_path.resolve(), device, dtype, config.settings.threads, batch_size]
    command = [str(python_path), "-c", _WORKER_CODE, *map(str, arguments)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as worker:
        # This waits for the model to load, and warms it up.
        _request_labels(worker, answer_tokens=[0], prompts=[[0] * _WARM_UP_TOKENS])
        return [
            workload.time_predictions(
                partial(_request_labels, worker, workload.first_answer_tokens), sample_size
            )
            for workload in workloads
        ]


def _request_labels(
    worker: subprocess.Popen[str], answer_tokens: TokenIds, prompts: list[TokenIds]
) -> list[int]:
    """Return, for each prompt, the index of the answer token that `worker` finds most likely."""
    assert worker.stdin
    assert worker.stdout
    print(json.dumps([prompts, answer_tokens]), file=worker.stdin, flush=True)
    labels: list[int] = json.loads(worker.stdout.readline())
    return labels
