"""Writes one file in the format that its name asks for, so that it appears whole or not at all."""

import gzip
import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, Final, cast

from cairngraph.errors import AlreadyExists, InvalidArgument
from cairngraph_ops.exporter.csv import Dialect, write_csv
from cairngraph_ops.exporter.jsonl import write_jsonl
from cairngraph_ops.exporter.parquet import write_parquet
from cairngraph_ops.exporter.records import Records

_DELIMITERS: Final = {".csv": ",", ".tsv": "\t"}
_SUFFIXES: Final = (*_DELIMITERS, ".jsonl", ".ndjson", ".parquet")
_GZIP_LEVEL: Final = 6


class Output:
    """A file to be. It is written under another name, which `import` refuses, until `publish`."""

    def __init__(self, path: Path, *, overwrite: bool = False) -> None:
        self.path = path
        self._partial = path.with_name(f"{path.name}.partial") if path.name else path
        self._is_gzip = path.name.lower().endswith(".gz")
        self._suffix = Path(path.name.lower().removesuffix(".gz")).suffix
        if self._suffix not in _SUFFIXES:
            raise InvalidArgument(
                f"{path} must end in {', '.join(_SUFFIXES)}, or in one of those and .gz"
            )
        if path.exists() and not path.is_file():
            raise InvalidArgument(f"{path} is not a regular file")
        if path.exists() and not overwrite:
            raise AlreadyExists(f"{path} exists: pass --overwrite to replace it")

    def write(self, records: Records, header: str = "plain", *, raw: bool = False) -> Iterator[int]:
        """Yield the number of rows after each batch of them."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.discard()
        with self._partial.open("xb") as disk:
            with ExitStack() as stack:
                file: BinaryIO = disk
                if self._is_gzip:
                    compressor = gzip.GzipFile(self.path.name, "wb", _GZIP_LEVEL, disk, mtime=0)
                    file = cast(BinaryIO, stack.enter_context(compressor))
                if delimiter := _DELIMITERS.get(self._suffix):
                    yield from write_csv(records, file, Dialect(delimiter, header, raw))
                elif self._suffix == ".parquet":
                    yield from write_parquet(records, file)
                else:
                    yield from write_jsonl(records, file)
            disk.flush()
            os.fsync(disk.fileno())

    def publish(self) -> None:
        self._partial.replace(self.path)

    def discard(self) -> None:
        self._partial.unlink(missing_ok=True)
