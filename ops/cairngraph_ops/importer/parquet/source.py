"""One Parquet file of nodes or edges, as a source of batches."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from gzip import GzipFile
from pathlib import Path
from typing import Any, Final

import pyarrow as pa
import pyarrow.parquet as pq

from cairngraph.errors import InvalidArgument
from cairngraph_core.model.records import encode
from cairngraph_ops.importer.batches import Batch, Survey
from cairngraph_ops.importer.header import BadHeader, Header
from cairngraph_ops.importer.options import Options
from cairngraph_ops.importer.parquet.values import to_values
from cairngraph_ops.importer.problems import BadRow, Problems
from cairngraph_ops.importer.records import Records, chunks
from cairngraph_ops.importer.spellings import Spellings
from cairngraph_ops.importer.table import Table, in_column
from cairngraph_ops.importer.text import open_bytes
from cairngraph_ops.importer.titles import parse_title

_BLOCK_BYTES: Final = 1024 * 1024
# Compression can hide how large rows are, so their number has a bound too.
_BLOCK_MAX_ROWS: Final = 2048


class ParquetSource:
    """See `batches.Source`."""

    def __init__(self, path: Path, options: Options, *, edges: bool) -> None:
        self.path = path
        self._options = options
        with self._open() as file:
            titles = [parse_title(name) for name in file.schema_arrow.names]
        try:
            self._header = Header(titles, options, edges=edges)
        except BadHeader as error:
            raise InvalidArgument(f"{path}: {error}") from None
        properties = self._header.properties
        self._typed = {column.index for column in properties if column.cell_type}
        self._used = {*self._header.keys.values(), *(column.index for column in properties)}
        self._used.update(self._header.untitled)

    def survey(self) -> Survey:
        problems, spellings, row_count = Problems(self.path, "row"), Spellings(), 0

        def check(block: pa.RecordBatch) -> None:
            table = Table(self._header, self._columns(block), self._options)
            spellings.observe(table.rows())
            table.properties()

        for block in self._blocks():
            problems.check(block, range(row_count + 1, row_count + 1 + len(block)), check)
            row_count += len(block)
        problems.raise_any()
        return Survey(row_count, spellings.notes(), self._header.named_columns)

    def batches(self) -> Iterator[Batch]:
        default = self._options.edge_type if self._header.is_edges else self._options.label
        names = [title.text for title in self._header.titles]
        meaning = repr((self._header.is_edges, default, names)).encode()
        pending: list[list[Any]] = [[] for _ in names]

        def encoded_rows() -> Iterator[Records]:
            """Give `chunks` bytes to weigh and hash, and keep the columns until it has cut."""
            number = 1
            for block in self._blocks():
                columns = self._columns(block)
                for kept, column in zip(pending, columns, strict=True):
                    kept += column
                texts = list(map(encode, zip(*columns, strict=True)))
                yield Records(texts, list(range(number, number + len(texts))))
                number += len(texts)

        for chunk in chunks(encoded_rows(), len(meaning)):
            count = len(chunk.lines)
            table = Table(self._header, [kept[:count] for kept in pending], self._options)
            for kept in pending:
                del kept[:count]
            digest = hashlib.sha256(meaning + b"".join(chunk.texts)).digest()
            yield Batch(table.rows(), table.properties(), digest, self.path, chunk.lines, "row")

    def _columns(self, block: pa.RecordBatch) -> list[list[Any]]:
        columns = []
        for index, column in enumerate(block.columns):
            is_text = index in self._typed or index in self._header.keys.values()
            if index not in self._used:
                column = pa.nulls(len(block))
            elif is_text and pa.types.is_decimal(column.type):
                column = column.cast(pa.string())
            try:
                columns.append(to_values(column))
            except BadRow as error:
                raise in_column(self._header, index, error) from None
        return columns

    def _blocks(self) -> Iterator[pa.RecordBatch]:
        with self._open() as file:
            for index in range(file.num_row_groups):
                group = file.metadata.row_group(index)
                fitting = group.num_rows * _BLOCK_BYTES // max(1, group.total_byte_size)
                row_count = max(1, min(fitting, _BLOCK_MAX_ROWS))
                yield from file.iter_batches(row_count, [index], use_threads=False)

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        with open_bytes(self.path) as opened, ExitStack() as stack:
            source: Any = opened
            if isinstance(opened, GzipFile):  # Parquet is read from its end
                source = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(opened, source)
            try:
                yield pq.ParquetFile(
                    source,
                    buffer_size=_BLOCK_BYTES,
                    pre_buffer=False,
                    page_checksum_verification=True,
                )
            except (pa.ArrowException, OSError, UnicodeError) as error:
                reason = " ".join(str(error).split())
                raise InvalidArgument(
                    f"{self.path} is a damaged or unfinished Parquet file: {reason}"
                ) from None
