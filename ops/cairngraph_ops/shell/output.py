"""Prints a statement's result."""

import dataclasses
import itertools
import shutil
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Final

from cairngraph import Edge, Node, Path, PlanOperator, QueryStatistics, QueryStream
from cairngraph.values import Value, Vector
from cairngraph_core.formats import tagged
from cairngraph_ops.formats import formulas
from cairngraph_ops.formats.columns import stored_form
from cairngraph_ops.formats.delimited import cell_text, is_number, row_text
from cairngraph_ops.formats.words import counted, printable
from cairngraph_ops.shell.table import table_lines

FORMATS: Final = ("table", "json", "csv")

_FIELDS: Final[dict[type, tuple[str, ...]]] = {
    Node: ("node_id", "labels", "properties"),
    Edge: ("edge_id", "source_id", "target_id", "edge_type", "properties"),
    Path: ("nodes", "edges"),
}
_SINGULARS: Final = {"properties": "property", "indexes": "index"}


@dataclass
class Printer:
    format: str = "table"
    raw: bool = False  # text in CSV may become a formula

    def print_rows(self, stream: QueryStream) -> int:
        """Print all of `stream`, and return the number of rows."""
        count = 0

        def rows() -> Iterator[list[Any]]:
            nonlocal count
            for batch in stream.batches():
                count += len(batch)
                yield from ([row[name] for name in stream.columns] for row in batch)
                sys.stdout.flush()  # before waiting for more

        later = rows()
        first = list(itertools.islice(later, 1))
        if stream.columns and (first or not _is_explanation(stream)):
            sys.stdout.writelines(self._lines(stream.columns, itertools.chain(first, later)))
        deque(later, maxlen=0)  # the statistics come last
        if stream.plan:
            file = sys.stdout if self.format == "table" else sys.stderr
            file.write("\n" if count else "")
            file.writelines(f"{line}\n" for line in _plan_lines(stream.plan))
        sys.stdout.flush()
        return count

    def _lines(self, columns: Sequence[str], rows: Iterable[list[Any]]) -> Iterator[str]:
        is_terminal = sys.stdout.isatty()
        if self.format == "json":
            for row in rows:
                yield json_text(dict(zip(columns, row, strict=True))) + "\n"
        elif self.format == "csv":
            for row in itertools.chain([list(columns)], rows):
                line = row_text(map(self._csv_cell, row), ",")
                yield printable(line, keeping="\n") if is_terminal else line
        else:
            width = shutil.get_terminal_size().columns if is_terminal else None
            yield from (f"{line}\n" for line in table_lines(columns, rows, width))

    def _csv_cell(self, value: object) -> str | None:
        if value is None:
            return None
        text = cell_text(list(value) if isinstance(value, Vector) else _as_value(value))
        return text if self.raw or is_number(value) else formulas.escape(text)


def json_text(entries: dict[str, Any]) -> str:
    # A column's name is no tag, whatever it is.
    members = (f"{tagged.dumps(k)}:{tagged.dumps(_as_value(v))}" for k, v in entries.items())
    return printable(f"{{{','.join(members)}}}")


def say(text: str) -> None:
    """Tell the user something that is not a row."""
    sys.stdout.flush()
    print(printable(text, keeping="\n"), file=sys.stderr, flush=True)


def describe_changes(statistics: QueryStatistics) -> list[str]:
    """Return phrases such as "2 nodes created"."""
    phrases = []
    for name, count in dataclasses.asdict(statistics).items():
        plural, verb = name.split("_")
        if count:
            phrases.append(f"{counted(count, _SINGULARS.get(plural, plural[:-1]), plural)} {verb}")
    return phrases


def _as_value(value: object) -> Value:
    if value is None or isinstance(value, str | int | float | bytes | Vector):
        return value
    if isinstance(value, list | tuple):
        return [_as_value(item) for item in value]
    if isinstance(value, dict):
        return {key: _as_value(value[key]) for key in sorted(value)}
    if names := _FIELDS.get(type(value)):
        return {name: _as_value(getattr(value, name)) for name in names}
    return stored_form(value)


def _is_explanation(stream: QueryStream) -> bool:
    return bool(stream.plan) and stream.plan[0].rows is None


def _plan_lines(plan: list[PlanOperator]) -> Iterator[str]:
    for step in plan:
        line = f"{'  ' * step.depth}{step.name} {step.details}".rstrip()
        costs = [] if step.rows is None else [counted(step.rows, "row")]
        costs += [] if step.milliseconds is None else [f"{step.milliseconds:.1f} ms"]
        yield printable(f"{line}  ({', '.join(costs)})" if costs else line)
