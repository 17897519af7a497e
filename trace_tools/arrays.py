"""Numbers between numpy and Arrow without copies. pyarrow's own converters import pandas."""

import numpy as np
import pyarrow as pa


def to_arrow(values: np.ndarray) -> pa.Array:
    values = np.ascontiguousarray(values)
    if values.dtype == bool:  # Arrow packs these into bits
        return to_arrow(values.view(np.uint8)).cast(pa.bool_())
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])


def whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def to_numpy(column: pa.Array) -> np.ndarray:
    """Return a column of numbers, in which nulls become NaN, or of truth values."""
    if column.type == pa.bool_():
        return to_numpy(column.cast(pa.uint8())) == 1
    if not column.null_count:
        return np.from_dlpack(column)
    data = [None, column.buffers()[1]]
    values = np.from_dlpack(pa.Array.from_buffers(column.type, len(column), data, 0, column.offset))
    return np.where(to_numpy(column.is_valid()), values, np.nan)


def text_to_arrow(texts: list[str]) -> pa.Array:
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(texts), buffers)
