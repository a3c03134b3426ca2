import pytest

from gguf_glue.install import wheels


@pytest.fixture(autouse=True)
def _simulate_linux_without_gpu(monkeypatch, tmp_path):
    """Make GPU detection read only the devices and executables that a test puts in `tmp_path`."""
    monkeypatch.setattr("platform.system", lambda: "Linux")
    monkeypatch.setattr(wheels, "_DRM_DIRECTORY", tmp_path / "drm")
    monkeypatch.setenv("PATH", str(tmp_path))
