"""Write importance matrices in the two formats of llama-imatrix."""

import struct

import gguf
import numpy as np
from tiny_models import write_and_close


def write_gguf_imatrix(path, sums_by_tensor, counts):
    """Write a GGUF imatrix and return `path`. Sums have one row, and one count, per expert."""
    writer = gguf.GGUFWriter(path, "imatrix")
    writer.add_array("imatrix.datasets", ["text"])
    writer.add_uint32("imatrix.chunk_count", 1)
    writer.add_uint32("imatrix.chunk_size", 4)
    for name, sums in sums_by_tensor.items():
        writer.add_tensor(f"{name}.in_sum2", np.float32(sums))
        writer.add_tensor(f"{name}.counts", np.float32(counts)[:, None])
    return write_and_close(writer, path)


def write_full_imatrix(path, model_path, sums):
    """Write a GGUF imatrix with the same `sums` for every tensor of a model. Return `path`."""
    sums_by_tensor = {tensor.name: [sums] for tensor in gguf.GGUFReader(model_path).tensors}
    return write_gguf_imatrix(path, sums_by_tensor, counts=[4])


def write_legacy_imatrix(path, sums_by_tensor, call_count):
    """Write an imatrix in the legacy binary format, and return `path`."""
    content = struct.pack("<i", len(sums_by_tensor))
    for name, sums in sums_by_tensor.items():
        content += struct.pack("<i", len(name)) + name.encode()
        content += struct.pack(f"<ii{len(sums)}f", call_count, len(sums), *sums)
    path.write_bytes(content)
    return path
