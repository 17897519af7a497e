"""A Parquet table as CSV, so that both kinds of file are judged and counted by the same rules."""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from trace_tools.tables.units import TIME

BLOCK_CELLS = 500_000


def as_csv(stream: IO[bytes]) -> Iterator[bytes]:
    """Yield a header and a line for each row, in blocks."""
    # Arrow's own threads must not touch a Python file.
    file = pq.ParquetFile(stream, pre_buffer=False, page_checksum_verification=True)
    rows = max(1, BLOCK_CELLS // max(1, len(file.schema_arrow)))
    try:
        for number, batch in enumerate(file.iter_batches(rows, use_threads=False)):
            text = pa.BufferOutputStream()
            plain = pa.table(list(map(_plain, batch.columns)), batch.schema.names)
            csv.write_csv(plain, text, csv.WriteOptions(include_header=number == 0))
            yield text.getvalue().to_pybytes()
    except OSError as error:  # how Arrow reports a damaged page
        raise pa.ArrowInvalid(str(error)) from error


def _plain(column: pa.Array) -> pa.Array:
    """Return a column whose cells are one line of text each. Lists and the like are left empty."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    kind = column.type
    if pa.types.is_timestamp(kind):
        utc = column.cast(pa.timestamp(kind.unit))
        if kind.tz is None:
            return utc
        distinct = utc.dictionary_encode()
        marked = pc.binary_join_element_wise(distinct.dictionary.cast(pa.string()), "Z", "")
        return marked.take(distinct.indices)
    if pa.types.is_duration(kind):
        counts = column.cast(pa.int64()).cast(pa.float64(), safe=False)
        return pc.divide(counts, TIME.size(kind.unit).denominator)
    if pa.types.is_primitive(kind) or pa.types.is_decimal(kind):
        return column
    try:
        return pc.replace_substring_regex(column.cast(pa.string()), "[\r\n]", " ")
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return pa.nulls(len(column))
