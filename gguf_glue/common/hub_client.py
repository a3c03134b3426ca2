"""List and download files of the Hugging Face Hub, using its local cache where possible."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import huggingface_hub  # its attributes load lazily, which `from ... import` would defeat

from gguf_glue.errors import GlueError, ResourceError

_REQUEST_TIMEOUT_SECONDS = 5


class HubUnreachableError(GlueError):
    """The hub did not respond, as opposed to refusing the request."""


@dataclass(frozen=True)
class HubFile:
    """One file of a model repo."""

    repo: str
    name: PurePosixPath  # relative to the repo
    size: int  # in bytes
    sha256: str | None  # only for a file in LFS
    cached_path: Path | None  # if it is in the hub's local cache

    def download(self, directory: Path | None) -> Path:
        """Download the file into `directory`, or the hub's cache if that is None. Return its path.

        Raise `ResourceError` if the hub is unreachable, and `GlueError` if the repo is gated or
        missing.
        """
        try:
            with _convert_hub_errors(self.repo, f"Repeat the command to try {self.name} again."):
                path = huggingface_hub.hf_hub_download(
                    self.repo, str(self.name), local_dir=directory
                )
        except HubUnreachableError as error:
            raise ResourceError(str(error)) from error
        return Path(path)


def download_snapshot(repo: str, patterns: list[str], *, repo_type: str, hint: str) -> Path:
    """Download the files of `repo` that match `patterns`, and return their cache directory.

    No request is made if each pattern matches a cached file. `hint` is appended to the `GlueError`
    for a missing repo or an unreachable hub.
    """
    snapshot = _find_cached_snapshot(repo, repo_type, patterns)
    if snapshot and all(any(snapshot.glob(pattern)) for pattern in patterns):
        return snapshot
    with _convert_hub_errors(repo, hint):
        # snapshot_download's own first request has no timeout, and would hang behind a firewall.
        huggingface_hub.repo_info(repo, repo_type=repo_type, timeout=_REQUEST_TIMEOUT_SECONDS)
        path = huggingface_hub.snapshot_download(repo, repo_type=repo_type, allow_patterns=patterns)
    return Path(path)


def list_files(repo: str) -> list[HubFile]:
    """Request and return the files of the latest revision of the model `repo`, with cached paths.

    Raise `HubUnreachableError` if the request fails, and `GlueError` if `repo` is gated or missing.
    """
    with _convert_hub_errors(repo, "If a file or folder was meant, check its path."):
        repo_info = huggingface_hub.model_info(
            repo, files_metadata=True, timeout=_REQUEST_TIMEOUT_SECONDS
        )
    files = []
    for entry in repo_info.siblings or []:
        cached = huggingface_hub.try_to_load_from_cache(
            repo, entry.rfilename, revision=repo_info.sha
        )
        files.append(
            HubFile(
                repo=repo,
                name=PurePosixPath(entry.rfilename),
                size=entry.size or 0,
                sha256=entry.lfs.sha256 if entry.lfs else None,
                cached_path=Path(cached) if isinstance(cached, str) else None,
            )
        )
    return files


def list_cached_files(repo: str) -> list[HubFile]:
    """Return the GGUF files of a model repo that are in the local cache, without the network."""
    snapshot = _find_cached_snapshot(repo, "model", [])
    if not snapshot:
        return []
    return [
        HubFile(repo, PurePosixPath(path.relative_to(snapshot)), path.stat().st_size, None, path)
        for path in snapshot.rglob("*.gguf")
        if path.is_file()
    ]


def _find_cached_snapshot(repo: str, repo_type: str, patterns: list[str]) -> Path | None:
    """Return the directory of the repo's latest cached revision, or None if it has none."""
    from huggingface_hub.errors import LocalEntryNotFoundError

    with suppress(LocalEntryNotFoundError):
        return Path(
            huggingface_hub.snapshot_download(
                repo, repo_type=repo_type, allow_patterns=patterns, local_files_only=True
            )
        )
    return None


@contextmanager
def _convert_hub_errors(repo: str, hint: str) -> Iterator[None]:
    """Re-raise the hub client's errors as a `GlueError` that names `repo`.

    The message ends in `hint` unless `repo` is gated. A network or I/O error becomes a
    `HubUnreachableError`, except that a full disk (ENOSPC) propagates unchanged.
    """
    import httpx2
    from huggingface_hub.errors import GatedRepoError, HFValidationError, RepositoryNotFoundError

    try:
        yield
    except GatedRepoError as error:
        raise GlueError(
            f"{repo} is gated. Accept its terms on its Hugging Face page, then log in with "
            "`hf auth login` or set HF_TOKEN."
        ) from error
    except (RepositoryNotFoundError, HFValidationError) as error:
        raise GlueError(
            f"{repo} was not found on the Hugging Face Hub. Check the spelling, or log in with "
            f"`hf auth login` if it is private. {hint}"
        ) from error
    except (OSError, RuntimeError, httpx2.HTTPError) as error:  # Xet raises RuntimeError
        if getattr(error, "errno", None) == errno.ENOSPC:
            raise
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise HubUnreachableError(
            f"Could not download {repo} from the Hugging Face Hub ({cause}). {hint}"
        ) from error
