"""A mock Hugging Face Hub on the loopback address, with the endpoints to list and download."""

import hashlib
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

_COMMIT = "c0ffee" + "0" * 34
_REVISIONS = ("main", _COMMIT)


class _Response(NamedTuple):
    status: int
    error_code: str = ""
    body: bytes = b""


# Without a token, the hub does not reveal whether a repo exists.
_MISSING_REPO = _Response(401, "RepoNotFound")
_MISSING_FILE = _Response(404, "EntryNotFound")
_GATED_REPO = _Response(401, "GatedRepo")


class MockHub(ThreadingHTTPServer):
    """Serves at `server_port` from construction until the end of its `with` block."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.requests = []  # the URL of every request
        self.downloads = []  # the base name of every downloaded file
        self._responses_by_path = {}
        self._repos = []
        Thread(target=self.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def add(self, repo_type, repo, files, gated=False):
        """Serve a repo. `repo_type` is "models" or "datasets", and `files` maps names to bytes."""
        self._repos.append(repo)
        for suffix, document in _build_api_documents(repo, files).items():
            response = _Response(200, body=json.dumps(document).encode())
            self._responses_by_path[f"/api/{repo_type}/{repo}{suffix}"] = response
        prefix = "" if repo_type == "models" else f"/{repo_type}"
        for revision in _REVISIONS:
            for name, content in files.items():
                response = _GATED_REPO if gated else _Response(200, body=content)
                self._responses_by_path[f"{prefix}/{repo}/resolve/{revision}/{name}"] = response

    def make_download_fail(self, repo, file_name):
        """Answer 404 for a file of the model `repo`, while still listing it."""
        self._responses_by_path[f"/{repo}/resolve/main/{file_name}"] = _MISSING_FILE

    def get_response(self, url):
        """Return the response for a request to `url`."""
        path = unquote(urlsplit(url).path)
        is_known_repo = any(repo in path for repo in self._repos)
        default_response = _MISSING_FILE if is_known_repo else _MISSING_REPO
        return self._responses_by_path.get(path, default_response)


def _build_api_documents(repo, files):
    """Return the JSON documents that describe `repo`, by their path below /api/TYPE/REPO."""
    siblings = [
        {
            "rfilename": name,
            "size": len(content),
            "lfs": {"size": len(content), "sha256": _compute_sha256(content), "pointerSize": 130},
        }
        for name, content in files.items()
    ]
    tree = [
        {"type": "file", "path": name, "size": len(content), "oid": "0" * 40}
        for name, content in files.items()
    ]
    repo_info = {"id": repo, "sha": _COMMIT, "siblings": siblings}
    revision_infos = {f"/revision/{revision}": repo_info for revision in _REVISIONS}
    return {"": repo_info, **revision_infos, f"/tree/{_COMMIT}": tree}


def _compute_sha256(content):
    return hashlib.sha256(content).hexdigest()


class _RequestHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self._send_response(include_body=False)

    def do_GET(self):
        if "/resolve/" in self.path:
            self.server.downloads.append(self.path.rpartition("/")[2])
        self._send_response(include_body=True)

    def log_message(self, *_):
        """Suppress the access log."""

    def _send_response(self, include_body):
        """Record the current request, and answer it."""
        self.server.requests.append(self.path)
        response = self.server.get_response(self.path)
        self.send_response(response.status)
        self.send_header("X-Error-Code", response.error_code)
        self.send_header("Content-Length", str(len(response.body)))
        self.send_header("ETag", f'"{_compute_sha256(response.body)}"')
        self.send_header("X-Repo-Commit", _COMMIT)
        self.end_headers()
        if include_body:
            self.wfile.write(response.body)
