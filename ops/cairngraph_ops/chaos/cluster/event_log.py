"""Reads an event log: a CSV file with a row for each event, in the order in which they happened."""

import csv
import io
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from cairngraph.errors import InvalidArgument
from cairngraph_ops.importer.problems import bad_line
from cairngraph_ops.importer.text import read_blocks

# As process mining tools name them, in any case.
_CASE_COLUMNS: Final = ("case id", "case_id", "case:concept:name", "case")
_ACTIVITY_COLUMNS: Final = ("activity", "concept:name")
_DELIMITERS: Final = ",;\t|"


@dataclass(frozen=True, slots=True)
class Event:
    activity: str
    cells: dict[str, str]  # all that are not empty, by column


def read_cases(path: Path) -> dict[str, list[Event]]:
    text = b"".join(read_blocks(path, "utf-8")).decode()
    delimiter = max(_DELIMITERS, key=next(iter(text.splitlines()), "").count)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True)
    cases: dict[str, list[Event]] = {}
    try:
        header = [name.strip() for name in next(reader, [])]
        case_at, activity_at = (_find(path, header, n) for n in (_CASE_COLUMNS, _ACTIVITY_COLUMNS))
        for row in ([cell.strip() for cell in row] for row in reader):
            if not any(row):
                continue
            if len(row) != len(header) or not row[case_at] or not row[activity_at]:
                problem = f"a row needs {len(header)} cells, with a case and an activity"
                raise bad_line(path, reader.line_num, problem)
            cells = {name: cell for name, cell in zip(header, row, strict=True) if cell}
            cases.setdefault(row[case_at], []).append(Event(row[activity_at], cells))
    except csv.Error as error:
        raise bad_line(path, reader.line_num, str(error)) from None
    if not cases:
        raise InvalidArgument(f"{path} has no events")
    return cases


def _find(path: Path, header: list[str], names: tuple[str, ...]) -> int:
    lowered = [name.lower() for name in header]
    for name in names:
        if name in lowered:
            return lowered.index(name)
    raise bad_line(path, 1, f"the header needs a column named {' or '.join(map(repr, names))}")
