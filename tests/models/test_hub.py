"""Listing and downloading models from a mock hub."""

from pathlib import Path

import gguf
import pytest
from tiny_models import write_and_close

from gguf_glue import GlueError
from gguf_glue.common.hub_client import HubFile
from gguf_glue.engine.llama.quantize import quantize
from gguf_glue.engine.offload.gpu_memory import estimate_inference_memory
from gguf_glue.models.gguf.metadata import read_model_file

REPO = "someone/tiny-GGUF"
MEBIBYTE = 2**20


def quantize_to_bytes(model_path, quant):
    """Return the content of `model_path` quantized to `quant`."""
    output_path = Path(f"{model_path.stem}.{quant}")
    quantize(model_path, output_path, quant, {}, 1)
    return output_path.read_bytes()


def list_gguf_names(*directories):
    """Return the names of all .gguf files below `directories`."""
    return [path.name for directory in directories for path in Path(directory).rglob("*.gguf")]


@pytest.fixture
def repo_files(mock_hub, tiny_model, make_model, tmp_path):
    """The files that `mock_hub` serves as REPO: sharded F16, Q8_0, Q4_0 and auxiliary files."""
    make_model("tiny-F16.gguf", split_max_tensors=12)
    projector_path = tmp_path / "projector"
    write_and_close(gguf.GGUFWriter(projector_path, "clip"), projector_path)
    files = {
        **{f"F16/{shard.name}": shard.read_bytes() for shard in tmp_path.glob("tiny-F16-*")},
        "tiny.Q4_0.gguf": quantize_to_bytes(tiny_model, "Q4_0"),
        "tiny.Q8_0.gguf": quantize_to_bytes(tiny_model, "Q8_0"),
        "mmproj-tiny-F32.gguf": projector_path.read_bytes(),
        "tiny.imatrix.gguf": b"not needed",
        "README.md": b"not needed",
    }
    mock_hub.add("models", REPO, files)
    return files


@pytest.fixture
def run_wnli(run_with_hub, repo_files, glue_data):
    """Like `run_with_hub`, with REPO on the hub and the WNLI task from local data."""

    def run_command(*arguments, **options):
        return run_with_hub(*arguments, "--data", glue_data, "--tasks", "wnli", **options)

    return run_command


def test_compare_logs_download_size_first_and_uses_largest_file_as_reference(run_wnli, mock_hub):
    result = run_wnli("compare", REPO)
    assert result.model_names == ["tiny-F16", "tiny.Q8_0", "tiny.Q4_0"]
    assert not any("mmproj" in name or "imatrix" in name for name in mock_hub.downloads)
    total_bytes = sum(run["model"]["bytes"] for run in result.document["runs"])
    assert result.stderr.startswith(f"Downloading {total_bytes / MEBIBYTE:.1f} MiB to ")


def test_tag_downloads_one_file_and_then_works_offline(run_wnli, mock_hub, unserved_socket):
    online_result = run_wnli("run", f"{REPO}:q4_0@kv=q8_0")
    assert online_result.model_names == ["tiny.Q4_0@kv=q8_0"]
    assert mock_hub.downloads == ["tiny.Q4_0.gguf"]

    _, closed_port = unserved_socket.getsockname()
    assert run_wnli("run", f"{REPO}:Q4_0@kv=q8_0", port=closed_port).stdout == online_result.stdout
    untagged_result = run_wnli("run", REPO, port=closed_port)
    assert (untagged_result.exit_code, untagged_result.stdout) == (1, "")
    assert REPO in untagged_result.error_message


@pytest.mark.slow
def test_no_keep_deletes_only_its_downloads_and_does_not_repeat_them(run_wnli, mock_hub):
    run_wnli("run", f"{REPO}:Q8_0")
    first_result = run_wnli("compare", REPO, "--no-keep")
    assert len(first_result.model_names) == 3
    assert list_gguf_names("hf", "results") == ["tiny.Q8_0.gguf"]

    mock_hub.downloads.clear()
    assert run_wnli("compare", REPO, "--no-keep").stdout == first_result.stdout
    assert not mock_hub.downloads


@pytest.mark.parametrize("keep_option", ["--keep", "--no-keep"])
def test_model_kind_sets_defaults_before_and_after_download(
    run_with_hub, mock_hub, make_model, glue_data, keep_option
):
    classifier = make_model(architecture="bert", labels=["negative", "positive"], context=64)
    mock_hub.add("models", "someone/head", {"head-F16.gguf": classifier.read_bytes()})
    options = "--tasks", "sst2", "--data", glue_data, "--limit", 5, keep_option
    first_result = run_with_hub("run", "someone/head:F16", *options)
    second_result = run_with_hub("run", "someone/head:F16", *options)
    assert first_result.document["runs"][0]["prompt"]["name"] == "classifier"
    assert second_result.stdout == first_result.stdout
    assert mock_hub.downloads == ["head-F16.gguf"]


@pytest.mark.slow
def test_repeated_no_keep_sweep_does_not_download_again(run_wnli, mock_hub):
    arguments = "sweep", f"{REPO}:F16", "--quants", "Q5_0", "--no-keep"
    shard_count = 2
    first_result = run_wnli(*arguments)
    assert first_result.model_names == ["tiny-F16", "tiny-Q5_0"]
    assert len(mock_hub.downloads) == shard_count
    assert run_wnli(*arguments).stdout == first_result.stdout
    assert len(mock_hub.downloads) == shard_count
    assert not list_gguf_names("results")


@pytest.mark.usefixtures("repo_files")
def test_unknown_task_is_rejected_before_any_download(run_with_hub, mock_hub):
    result = run_with_hub("run", REPO, "--tasks", "sst")
    assert result.exit_code == 2
    assert "'sst2'" in result.error_message
    assert not mock_hub.downloads


@pytest.mark.slow
def test_truncated_file_in_repo_does_not_stop_other_models(run_wnli, mock_hub, repo_files):
    mock_hub.add("models", "someone/damaged", {**repo_files, "tiny.Q2_K.gguf": b"GGUF cut short"})
    result = run_wnli("compare", "someone/damaged")
    assert result.exit_code == 1
    assert len(result.model_names) == 3
    assert "tiny.Q2_K.gguf is truncated" in result.error_message


@pytest.mark.parametrize(
    ("argument", "exit_code", "expected_terms"),
    [
        ("someone/restricted:Q4_0", 1, ["someone/restricted", "gated", "HF_TOKEN"]),
        ("someone/absent", 1, ["someone/absent", "not found"]),
        ("someone/weights", 1, ["someone/weights", "no GGUF"]),
        (f"{REPO}:Q4_K_M", 2, ["Q4_K_M", "F16, Q4_0, Q8_0"]),
    ],
)
def test_unusable_repo_or_tag_is_reported(
    run_wnli, mock_hub, repo_files, argument, exit_code, expected_terms
):
    mock_hub.add("models", "someone/restricted", repo_files, gated=True)
    mock_hub.add("models", "someone/weights", {"model.safetensors": b"-"})
    result = run_wnli("run", argument)
    assert result.exit_code == exit_code
    for term in expected_terms:
        assert term in result.error_message
    assert "Traceback" not in result.stderr


def test_info_reports_sizes_without_downloading(run_with_hub, mock_hub, repo_files):
    download_sizes = run_with_hub("info", REPO).document["downloads"]
    assert download_sizes["tiny.Q4_0"] == len(repo_files["tiny.Q4_0.gguf"])
    assert not mock_hub.downloads


@pytest.mark.slow
def test_compare_rejects_repo_with_different_base_models(
    run_wnli, mock_hub, tiny_model, make_model
):
    files = {"a-F16.gguf": tiny_model.read_bytes(), "b-F16.gguf": make_model(seed=1).read_bytes()}
    mock_hub.add("models", "someone/mixed", files)
    result = run_wnli("compare", "someone/mixed")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "someone/mixed" in result.error_message
    assert "different models" in result.error_message


def test_listing_keeps_imatrix_quants_and_prefixes_equal_names_with_directory(
    run_with_hub, mock_hub
):
    file_names = "m-Q4_0-imatrix.gguf", "m-F16.imatrix.gguf", "F16/model.gguf", "Q8_0/model.gguf"
    mock_hub.add("models", "someone/odd", dict.fromkeys(file_names, b"-"))
    download_sizes = run_with_hub("info", "hf.co/someone/odd").document["downloads"]
    assert sorted(download_sizes) == ["F16-model", "Q8_0-model", "m-Q4_0-imatrix"]


@pytest.mark.slow
def test_failed_download_does_not_stop_other_models(run_wnli, mock_hub):
    mock_hub.make_download_fail(REPO, "tiny.Q8_0.gguf")
    result = run_wnli("compare", REPO, "--no-keep")
    assert result.exit_code == 1
    assert result.model_names == ["tiny-F16", "tiny.Q4_0"]
    assert "tiny.Q8_0.gguf" in result.error_message


@pytest.mark.slow
def test_unsupported_files_get_warnings_and_are_not_downloaded_if_name_identifies_them(
    run_wnli, mock_hub, repo_files, tiny_model
):
    valid_content = repo_files["tiny.Q8_0.gguf"]
    downloaded_files = {
        "m.F16.gguf": tiny_model.read_bytes(),
        "m.Q8_0.gguf": valid_content,
        "m.Q5_0.gguf": b"GGUF" + (1).to_bytes(4, "little") + bytes(99),  # GGUF version 1
    }
    skipped_names = (
        "MTP/m.Q8_0.gguf",
        "m.Q4_0_4_4.gguf",
        "m.F32.gguf.part1of2",
        "m.F32.gguf.part2of2",
    )
    files = downloaded_files | dict.fromkeys(skipped_names, valid_content)
    mock_hub.add("models", "someone/odd", files)

    result = run_wnli("compare", "someone/odd")
    assert result.exit_code == 0
    assert result.model_names == ["m.F16", "m.Q8_0"]
    assert sorted(mock_hub.downloads) == sorted(downloaded_files)
    warnings = result.document["warnings"]
    assert any("m.F32.gguf" in warning and "parts" in warning for warning in warnings)
    assert any("Q4_0_4_4" in warning for warning in warnings)
    assert any("m.Q5_0.gguf" in warning and "version 1" in warning for warning in warnings)

    (tagged_run,) = run_wnli("run", "someone/odd:Q8_0").document["runs"]
    assert "MTP" not in tagged_run["model_path"]


def test_file_above_fit_budget_is_not_downloaded(run_wnli, mock_hub, make_model):
    # With many blocks, the embeddings are as small a fraction as in a real model.
    f16_path = make_model(width=256, blocks=12)
    q4_path = Path("deep-Q4_0")
    quantize(f16_path, q4_path, "Q4_0", {}, 1)
    files = {
        "tiny.F16.gguf": f16_path.read_bytes(),
        "tiny.Q8_0.gguf": quantize_to_bytes(f16_path, "Q8_0"),
        "tiny.Q4_0.gguf": q4_path.read_bytes(),
    }
    mock_hub.add("models", "someone/deep", files)
    q4_memory = estimate_inference_memory(read_model_file(q4_path, ""), "f16")
    budget_bytes = q4_memory.estimate_bytes(4096) + 1000

    options = "--fit", f"{budget_bytes / MEBIBYTE:f}M", "--limit", 10, "--shots", 0
    summary = run_wnli("compare", "someone/deep", *options).document
    assert summary["best_fit"] == "tiny.Q4_0"
    assert list(summary["too_large"]) == ["tiny.Q8_0"]
    assert "tiny.Q8_0.gguf" not in mock_hub.downloads


def test_xet_runtime_error_becomes_glue_error_with_cause_and_file_name(monkeypatch):
    def raise_xet_error(*_args, **_kwargs):
        raise RuntimeError("Data processing error: CAS service error")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", raise_xet_error)
    with pytest.raises(GlueError, match="CAS service error") as error_info:
        HubFile(REPO, Path("m.gguf"), 1, None, None).download(None)
    assert "m.gguf" in str(error_info.value)
