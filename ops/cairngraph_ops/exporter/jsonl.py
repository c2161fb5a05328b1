"""Writes JSON Lines: an object a line, with the properties under a key of their own."""

from collections.abc import Iterator
from typing import BinaryIO

from cairngraph_core.formats import tagged
from cairngraph_ops.exporter.records import Record, Records


def write_jsonl(records: Records, file: BinaryIO) -> Iterator[int]:
    """Write the file, and yield the number of rows after each batch of them."""

    def line(record: Record) -> bytes:
        entries = dict(zip(records.key_names, record.keys, strict=True))
        return f"{tagged.dumps({**entries, 'properties': record.properties})}\n".encode()

    for batch in records.batches():
        file.writelines(map(line, batch))
        yield len(batch)
