"""Load a `Source` from memory, the task file, a data file, the --data directory or the hub."""

from pathlib import Path, PurePosixPath

from gguf_glue.common import hub_client
from gguf_glue.data.hub_datasets import load_hub_dataset
from gguf_glue.data.original_formats import read_original_file
from gguf_glue.data.readers import files, in_memory
from gguf_glue.data.source import InMemorySource, Source
from gguf_glue.data.table import Table
from gguf_glue.errors import GlueError


def load_table(
    source: Source,
    task_name: str,
    data_directory: Path | None,
    *,
    label_names: list[str],
    prefer_original: bool,
) -> Table:
    """Return the rows of `source`: an in-memory table, inline rows, a file, or a dataset split.

    A split is read from `data_directory` (--data), or else downloaded from the hub. A benchmark
    that is missing from a given `data_directory` raises instead. `label_names` are possible names
    of the label column, which help to find a CSV's header. `prefer_original` selects a benchmark's
    complete original file over its parquet copy.
    """
    if isinstance(source, InMemorySource):
        return in_memory.convert_table(source.table, f"the {task_name}")
    if source.rows:
        return Table(f"The task {task_name}", source.rows)
    if source.file:
        return files.read_data_file(source.file, label_names, source.key)

    hint = _format_download_hint(source)
    if data_directory:
        if not data_directory.is_dir():
            raise GlueError(f"--data {data_directory} is not a folder. {hint}")
        if table := _read_from_directory(source, data_directory, prefer_original):
            return table
    if not source.is_benchmark:  # a dataset of the user's choice
        return load_hub_dataset(source, hint)
    if data_directory:
        raise GlueError(f"{data_directory} has no {task_name} data. {hint}")
    if not source.repo:
        raise GlueError(f"{task_name} needs --data. {hint}")
    if table := _read_from_directory(source, _download_split(source), prefer_original):
        return table
    raise GlueError(f"{source.repo} no longer has {_get_parquet_glob(source)}. {hint}")


def find_text_files(source: Source, text_name: str, data_directory: Path | None) -> list[Path]:
    """Return a built-in text's original file, or else its parquet files. Raise if it has neither.

    They are looked up in `data_directory`, and downloaded from the hub only if that is None.
    """
    directory = data_directory or _download_split(source)
    if original_path := _find_original_file(source, directory):
        return [original_path]
    if parquet_paths := _find_parquet_files(source, directory):
        return parquet_paths
    raise GlueError(f"{directory} has no {text_name} data. {_format_download_hint(source)}")


def _download_split(source: Source) -> Path:
    """Download only this split's parquet files, and return the snapshot directory.

    A benchmark's layout is known, so its large training set need not be downloaded.
    """
    return hub_client.download_snapshot(
        str(source.repo),
        [_get_parquet_glob(source)],
        repo_type="dataset",
        hint=_format_download_hint(source),
    )


def _read_from_directory(source: Source, directory: Path, prefer_original: bool) -> Table | None:
    """Return the split from its parquet or original files in `directory`, or None if absent.

    If both exist, the original is used only with `prefer_original`, and only if it has
    `source.official_row_count` rows.
    """
    parquet_paths = _find_parquet_files(source, directory)
    original_path = _find_original_file(source, directory)
    if original_path and (prefer_original or not parquet_paths):
        table = read_original_file(original_path, source)
        if not parquet_paths or len(table.rows) == source.official_row_count:
            return table
    return files.read_parquet(parquet_paths) if parquet_paths else None


def _find_parquet_files(source: Source, directory: Path) -> list[Path]:
    """Return the split's parquet shards from the first matching directory in `directory`, or [].

    The shards are searched for under a subdirectory named after the repository, or directly in a
    `directory` of that name. A benchmark's may also be in `directory` or one level deeper.
    """
    if not source.repo:
        return []
    repo_name = PurePosixPath(source.repo).name
    # A dataset of the user's choice is recognized only in a directory with its name.
    prefixes = [f"{repo_name}/"]
    if source.is_benchmark:
        prefixes += ["", f"*/{repo_name}/", "*/"]
    elif directory.resolve().name == repo_name:
        prefixes.append("")
    for prefix in prefixes:
        if paths := sorted(directory.glob(prefix + _get_parquet_glob(source))):
            return [path for path in paths if path.parent == paths[0].parent]
    return []


def _find_original_file(source: Source, directory: Path) -> Path | None:
    """Return the first of `source.original_files` in `directory` or one level below, or None.

    The bare file name also matches if `source` has a `download_url`, or if `directory` is named
    like the file's parent directory.
    """
    for relative_path in map(PurePosixPath, source.original_files):
        patterns = [str(relative_path), f"*/{relative_path}"]
        if source.download_url:  # a single downloaded file, whose name is distinctive
            patterns += [relative_path.name, f"*/{relative_path.name}"]
        elif directory.resolve().name == relative_path.parent.name:
            # Outside the task's own directory, a dev.tsv could belong to any task.
            patterns.append(relative_path.name)
        for pattern in patterns:
            if paths := sorted(directory.glob(pattern)):
                return paths[0]
    return None


def _get_parquet_glob(source: Source) -> str:
    """Return the glob for the split's parquet shards, relative to the repository's root."""
    return f"{source.config or 'data'}/{source.split}-*.parquet"


def _format_download_hint(source: Source) -> str:
    """Return the sentences that tell the user how to provide `source` through --data."""
    if not source.repo:
        file_name = PurePosixPath(source.original_files[0]).name
        return f"Download {file_name} from {source.download_url}, and pass its folder as --data."
    repo_name = PurePosixPath(source.repo).name
    alternative = f", or the original {source.original_files[0]}" if source.original_files else ""
    return (
        f"Pass --data DIR, where DIR holds {repo_name}/{_get_parquet_glob(source)}{alternative}. "
        f"`hf download {source.repo} --repo-type dataset --local-dir DIR/{repo_name}` creates it."
    )
