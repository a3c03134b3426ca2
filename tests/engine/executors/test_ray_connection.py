"""Connection errors that need no Ray processes."""

from gguf_glue.engine.executors import ray_connection


def test_missing_ray_package_error_gives_install_command(cli, tiny_model, monkeypatch):
    monkeypatch.setattr(ray_connection, "find_spec", lambda _: None)
    assert "pip install ray" in cli.get_error("run", tiny_model, "--ray", "local")
