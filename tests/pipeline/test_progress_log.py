"""What the pipeline logs about the work ahead."""

from pathlib import Path

from gguf_glue.common import progress as progress_module
from gguf_glue.common.progress import Progress


def test_remaining_time_covers_all_models_and_drops_when_one_stops_early(monkeypatch, capsys):
    elapsed_seconds = 0
    monkeypatch.setattr(progress_module, "monotonic", lambda: elapsed_seconds)
    progress = Progress(True)
    progress.set_remaining_work({"a": 1000, "b": 1000, "c": 1000})
    for model_name in "abc":
        with progress.show_bar(model_name, model_name, 100) as advance:
            elapsed_seconds += 6
            advance(100)
        progress.set_remaining_work({model_name: 0})
    first_line, second_line, third_line = capsys.readouterr().err.splitlines()
    assert first_line == "a"  # no rate is known yet
    assert second_line.startswith("b")
    assert "0:02:00" in second_line
    assert third_line.startswith("c")
    assert "0:01:00" in third_line


def test_sweep_first_logs_the_total_size_and_directory_of_its_files(cli, tiny_model):
    options = "--quants", "Q8_0,Q4_0", "--tasks", "demo_sentiment", "--limit", 2
    first_line = cli("sweep", tiny_model, *options).stderr.splitlines()[0]
    total_bytes = sum(path.stat().st_size for path in Path("results/models").iterdir())
    assert first_line.startswith("Writing")
    assert f"{total_bytes / 2**20:.1f} MiB" in first_line
    assert "results/models" in first_line
