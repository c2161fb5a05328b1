"""Chooses a file's format, by its first bytes or else by its name."""

import re
from pathlib import Path
from typing import Final

from cairngraph.errors import InvalidArgument
from cairngraph_ops.importer.batches import Source
from cairngraph_ops.importer.csv.source import CsvSource
from cairngraph_ops.importer.jsonl import JsonLinesSource
from cairngraph_ops.importer.options import Options
from cairngraph_ops.importer.text import open_bytes, read_blocks

_JSON_SUFFIXES: Final = (".jsonl", ".ndjson", ".json")
_JSON_START: Final = re.compile(rb'\s*(?:\[\s*)?\{\s*["}]')


def open_source(path: Path, options: Options, *, edges: bool) -> Source:
    name = path.name.lower().removesuffix(".gz")
    with open_bytes(path) as file:
        magic = file.read(4)
    if name.endswith(".partial"):
        raise InvalidArgument(f"{path} is what an unfinished export left: export again")
    if magic == b"PAR1" or name.endswith(".parquet"):
        from cairngraph_ops.importer.parquet.source import ParquetSource  # slow to load

        return ParquetSource(path, options, edges=edges)
    start = next(read_blocks(path, options.encoding))
    if name.endswith(_JSON_SUFFIXES) or _JSON_START.match(start):
        return JsonLinesSource(path, options, edges=edges)
    return CsvSource(path, options, edges=edges)
