"""The request of a comparison, saved beside its page so that `report` can repeat it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, PositiveFloat, ValidationError

from gguf_glue.common.atomic_write import write_atomically
from gguf_glue.common.digests import compute_digest
from gguf_glue.records import DecisionCriteria, LimitOption, Run
from gguf_glue.store.reader import assign_limits
from gguf_glue.store.writer import get_timestamp

_FILE_PATTERN = "request.*.json"


class _SampleLimits(BaseModel, defer_build=True):
    limit: LimitOption
    text_tokens: int | None


class SavedRequest(BaseModel, defer_build=True):
    """The content of a request file. The field names are its JSON keys."""

    format: Literal[1] = 1
    date: str
    margin: PositiveFloat = Field(allow_inf_nan=False)
    max_kl: PositiveFloat | None
    # By results file name. The limits are None for a results file that was an input.
    candidates: dict[str, _SampleLimits | None]


def save_request(
    directory: Path,
    criteria: DecisionCriteria,
    candidates: Sequence[Run],
    input_paths: Sequence[Path],
) -> None:
    """Write `criteria` and the sample limits of `candidates` to `request.DIGEST.json`.

    The file goes in `directory`, and lists only the candidates whose results files are there. Those
    in `input_paths`, the results files that the comparison was given, get no limits.
    """
    limits = {
        run.path.name: None if run.path in input_paths else _get_limits(run)
        for run in candidates
        if run.path.parent.resolve() == directory.resolve()
    }
    request = SavedRequest(
        date=get_timestamp(), margin=criteria.margin, max_kl=criteria.max_kl, candidates=limits
    )
    digest = compute_digest(request.model_dump(exclude={"date"}))
    with write_atomically(directory / _FILE_PATTERN.replace("*", digest[:10])) as path:
        path.write_text(request.model_dump_json(indent=2) + "\n", encoding="utf-8")


def _get_limits(run: Run) -> _SampleLimits:
    """Return the --limit and --text-tokens that reproduce the run's samples."""
    return _SampleLimits(limit=run.eval_set.limit_option, text_tokens=run.eval_set.token_limit)


def read_requests(directory: Path, warn: Callable[[str], None]) -> list[SavedRequest]:
    """Return the requests that are saved in `directory`, the newest first. Warn of bad files."""
    requests = []
    for path in sorted(directory.glob(_FILE_PATTERN)):
        try:
            requests.append(SavedRequest.model_validate_json(path.read_bytes()))
        except (OSError, ValidationError):
            warn(
                f"{path} is damaged or from a later version, so it is ignored. "
                "Pass `report` the --margin, --max-kl and --limit that you need."
            )
    return sorted(requests, key=lambda request: request.date, reverse=True)


def apply_last_request(
    run: Run, requests: Sequence[SavedRequest], *, ignore_read_only_requests: bool
) -> Run:
    """Return `run` with the thresholds and limits of its last comparison as a candidate.

    `requests` must be sorted newest first. A read-only request, which was given the results file
    and not the model, never supplies limits; with `ignore_read_only_requests` it supplies no
    thresholds either. If the file has grown since the request, it keeps its own limits.
    """
    name = run.path.name
    all_requests = [request for request in requests if name in request.candidates]
    scoring_requests = [request for request in all_requests if request.candidates[name]]
    if applicable := scoring_requests if ignore_read_only_requests else all_requests:
        run = replace(run, last_margin=applicable[0].margin, last_max_kl=applicable[0].max_kl)
    # If the file has grown since that comparison, its own limits are the more recent ones.
    if scoring_requests and scoring_requests[0].date >= run.date:
        limits = scoring_requests[0].candidates[name]
        assert limits
        run = assign_limits(run, limits.limit, limits.text_tokens)
    return run
