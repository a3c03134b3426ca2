"""The schema of a data source: the `data` section of a task file."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from gguf_glue.data.normalization import normalize_name
from gguf_glue.records import DataOrigin


def ensure_list(value: object) -> object:
    """Return `value` if it is a list, or else a list of it. YAML may omit the brackets."""
    return value if isinstance(value, list) else [value]


Name = Annotated[str, AfterValidator(normalize_name)]
Names = Annotated[list[Name], BeforeValidator(ensure_list)]


class TaskFileSection(BaseModel):
    """A mapping in a task file. Where a field has an alias, the alias is its key in the file."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    def dump_keys(self, **options: Any) -> dict[str, Any]:
        """Return the JSON-compatible content under task-file keys. `options` go to `model_dump`."""
        return self.model_dump(mode="json", by_alias=True, **options)


class InlineRows(TaskFileSection):
    """Rows that are written in the task file itself."""

    labelled_by: Literal["model", "human"] | None = None
    rows: list[dict[Name, Any]] = []


class Source(InlineRows):
    """The location of one split's rows: a file, a hub dataset, or the task file itself."""

    file: Path | None = None
    repo: str | None = None
    config: str | None = None
    split: str | None = None
    # The split's paths in the benchmark's original downloads.
    original_files: Annotated[list[str], BeforeValidator(ensure_list)] = Field(
        default=[], alias="original"
    )
    key: str | None = None  # in a JSON file, the key of the list of rows
    header: Names = []  # the columns of an original file that has no header
    # Where to download an original file that has no usable copy on the hub.
    download_url: str | None = Field(default=None, alias="where")
    part: str | None = None  # the split's name, in a task with several splits
    official_row_count: int | None = Field(default=None, alias="size")

    @model_validator(mode="after")
    def _validate_location(self) -> Self:
        """Raise unless exactly one location is set, and a `repo` is complete and safe to load."""
        locations = self.file, self.repo or self.original_files, self.rows
        if sum(map(bool, locations)) != 1:
            raise ValueError("Give exactly one of `file`, `repo` and `rows`")
        # A bare name selects one of the datasets library's loaders, and one of those unpickles.
        if self.repo and not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", self.repo):
            raise ValueError("Give `repo` as owner/name, such as nyu-mll/glue")
        if self.repo and not self.split:
            raise ValueError("Add `split`, such as `split: test`")
        return self

    @property
    def is_benchmark(self) -> bool:
        """Whether its layout is known, so that only this split needs to be downloaded."""
        return bool(self.original_files or self.official_row_count)

    @property
    def origin(self) -> DataOrigin:
        """The description that is saved and published. It never holds a user's path."""
        if self.repo and self.split:
            return DataOrigin(self.repo, self.config, self.split)
        if self.original_files:
            return DataOrigin(None, None, Path(self.original_files[0]).name)
        return DataOrigin(None, None, "the user's file" if self.file else "rows in the task file")


class InMemorySource(Source):
    """A table passed from Python. Create it with `model_construct`: validation would copy it."""

    table: Any
