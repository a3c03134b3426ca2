"""Reading importance matrices."""

import pytest
from hypothesis import given, strategies
from imatrix_files import write_gguf_imatrix, write_legacy_imatrix

from gguf_glue import GlueError
from gguf_glue.models.quantize.imatrix import read_imatrix

CALL_COUNT = 4  # a power of two, so that the means are exact in float32
SUMS_BY_TENSOR = strategies.dictionaries(
    keys=strategies.text("abk._01", min_size=1, max_size=12),
    values=strategies.lists(strategies.integers(0, 1000), min_size=1, max_size=10),
    min_size=1,
    max_size=10,
)


def test_gguf_imatrix_gives_means_per_expert_and_ones_for_an_unused_expert(tmp_path):
    sums_by_tensor = {"w": [[2, 4], [0, 0], [5, 5]]}
    path = write_gguf_imatrix(tmp_path / "m.gguf", sums_by_tensor, counts=[2, 0, 5])
    assert read_imatrix(path)["w"].tolist() == [1, 2, 1, 1, 1, 1]


@given(sums_by_tensor=SUMS_BY_TENSOR)
def test_legacy_imatrix_gives_sums_divided_by_call_count(tmp_path, sums_by_tensor):
    path = write_legacy_imatrix(tmp_path / "imatrix.dat", sums_by_tensor, CALL_COUNT)
    imatrix = read_imatrix(path)
    assert {
        name: (CALL_COUNT * means).tolist() for name, means in imatrix.items()
    } == sums_by_tensor


@given(sums_by_tensor=SUMS_BY_TENSOR, data=strategies.data())
def test_truncated_legacy_imatrix_is_rejected(tmp_path, sums_by_tensor, data):
    path = write_legacy_imatrix(tmp_path / "imatrix.dat", sums_by_tensor, CALL_COUNT)
    content = path.read_bytes()
    truncated_length = data.draw(strategies.integers(0, len(content) - 1))
    path.write_bytes(content[:truncated_length])
    with pytest.raises(GlueError, match=r"imatrix\.dat .*--imatrix"):
        read_imatrix(path)
