"""Converts between dataclasses, Arrow tables and Parquet bytes."""

from collections.abc import Iterable
from dataclasses import fields
from io import BytesIO
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import TypeAdapter


class TableCodec[T]:
    """Maps a declared schema to the fields of `record_type` with the same names.

    A column that a stored table lacks gets its field's default, and one that the schema lacks is ignored.
    """

    def __init__(self, record_type: Any, schema: pa.Schema) -> None:
        if missing_fields := set(schema.names) - {field.name for field in fields(record_type)}:
            raise TypeError(f"{record_type.__name__} has no field for the stored columns {sorted(missing_fields)}")
        self.schema = schema
        self._adapter = TypeAdapter(list[record_type])

    def to_table(self, records: Iterable[T]) -> pa.Table:
        return pa.Table.from_pylist(self._adapter.dump_python(list(records)), self.schema)

    def from_table(self, table: pa.Table) -> list[T]:
        return self._adapter.validate_python(table.to_pylist())


def to_parquet(table: pa.Table) -> bytes:
    buffer = BytesIO()
    pq.write_table(table, buffer, write_page_checksum=True)
    return buffer.getvalue()


def from_parquet(data: bytes) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True).read(use_threads=False)
