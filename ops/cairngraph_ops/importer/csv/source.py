"""One CSV file of nodes or edges, as a source of batches."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from cairngraph.errors import InvalidArgument
from cairngraph_ops.importer.batches import Batch, Edges, Nodes, Survey, bad_line
from cairngraph_ops.importer.csv import cells
from cairngraph_ops.importer.csv.header import BadHeader, Property, Role, read_header
from cairngraph_ops.importer.csv.inference import Inference
from cairngraph_ops.importer.csv.records import RecordFile, Records


@dataclass(frozen=True)
class CsvOptions:
    encoding: str = "utf-8"
    decimal_comma: bool = False
    # For rows that give none.
    label: str | None = None
    edge_type: str | None = None


class CsvSource:
    """See `batches.Source`."""

    def __init__(self, path: Path, options: CsvOptions, *, edges: bool) -> None:
        self.path = path
        self._options = options
        self._edges = edges
        self._file = RecordFile(path, options.encoding)
        try:
            self._header = read_header(self._file.header, edges=edges)
        except BadHeader as error:
            raise self._bad_header(str(error)) from None
        if edges and Role.TYPE not in self._header.keys and not options.edge_type:
            raise self._bad_header("no column is named type, ~label or :TYPE; pass --edge-type")
        # A header written "a, b, c" shows that the spaces after delimiters are layout.
        later_titles = self._file.header[1:]
        self._is_padded = bool(later_titles) and all(t.startswith(" ") for t in later_titles)

    def survey(self) -> Survey:
        inferences = {
            column: Inference(decimal_comma=self._options.decimal_comma)
            for column in self._header.properties
            if column.cell_type is None
        }
        row_count = 0
        for chunk in self._file.blocks():
            columns = self._split(chunk)
            for role in self._header.keys:
                self._key_cells(role, columns, chunk)
            for column in self._header.properties:
                if column in inferences:
                    inferences[column].observe(columns[column.index], chunk.lines)
                elif column.cell_type != cells.CellType(cells.Kind.STRING):
                    self._values(column, columns, chunk)
            row_count += len(chunk.lines)
        return Survey(row_count, self._settle_types(inferences))

    def batches(self) -> Iterator[Batch]:
        for chunk in self._file.chunks():
            columns = self._split(chunk)
            properties = {
                column.name: self._values(column, columns, chunk)
                for column in self._header.properties
                if columns[column.index].null_count < len(chunk.lines)
            }
            rows = self._rows(columns, chunk)
            yield Batch(rows, properties, self._digest(chunk), self.path, chunk.lines)

    def _settle_types(self, inferences: dict[Property, Inference]) -> list[str]:
        """Give the untyped columns their types, and describe them."""
        notes = []
        for column, inference in inferences.items():
            # Spreadsheets write semicolons in the countries that write 1.234,5.
            if self._file.delimiter == ";":
                self._refuse_ambiguous_numbers(column.name, inference)
            position = self._header.properties.index(column)
            self._header.properties[position] = replace(
                column, cell_type=cells.CellType(inference.kind)
            )
            reason = f" ({inference.spoiler})" if inference.spoiler else ""
            notes.append(f"{column.name}:{inference.kind}{reason}")
        return [f"read as {', '.join(notes)}"] if notes else []

    def _refuse_ambiguous_numbers(self, name: str, inference: Inference) -> None:
        if inference.has_other_decimal_mark:
            fix = "leave out" if self._options.decimal_comma else "pass"
            raise self._bad_header(
                f"column {name!r} seems to hold numbers with another decimal mark: "
                f"{fix} --decimal-comma, or keep it as text by naming it {name}:string"
            )
        if inference.may_group_thousands:
            raise self._bad_header(
                f"the points in column {name!r} may separate thousands: if so remove them, "
                f"and if not name it {name}:float"
            )

    def _split(self, chunk: Records) -> list[pa.Array]:
        """Return the chunk's columns, as text with null for an empty cell."""
        names = [str(index) for index in range(len(self._header.titles))]
        # Arrow would drop a byte order mark from the first cell if that began the text.
        text = b"\n" + b"".join(chunk.texts)
        ragged: list[arrow_csv.InvalidRow] = []

        def note_ragged(row: arrow_csv.InvalidRow) -> str:
            ragged.append(row)
            return "skip"

        table = arrow_csv.read_csv(
            pa.BufferReader(text),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(text) + 1),
            arrow_csv.ParseOptions(
                delimiter=self._file.delimiter,
                newlines_in_values=True,
                invalid_row_handler=note_ragged,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
        if ragged:
            row = ragged[0]
            hint = f"; quote a cell that holds {self._file.delimiter!r}"
            raise bad_line(
                self.path,
                chunk.lines[row.number - 1],
                f"the header has {row.expected_columns} columns and this row has "
                f"{row.actual_columns}{hint if row.actual_columns > row.expected_columns else ''}",
            )
        assert table.num_rows == len(chunk.lines), "pyarrow found other rows than we did"
        columns = [column.combine_chunks() for column in table.columns]
        if self._is_padded:
            columns = [self._unpadded(index, column, chunk) for index, column in enumerate(columns)]
        for index in self._header.untitled:
            filled = cells.trimmed(columns[index]).is_valid()
            self._refuse_any(filled, index, chunk, "it has a value, but no name in the header")
        return columns

    def _unpadded(self, index: int, column: pa.Array, chunk: Records) -> pa.Array:
        late_quote = pc.match_substring_regex(column, '^ +"')
        self._refuse_any(late_quote, index, chunk, "remove the space before its opening quote")
        return cells.trimmed(column)

    def _rows(self, columns: list[pa.Array], chunk: Records) -> Nodes | Edges:
        keys = {
            role: self._key_cells(role, columns, chunk).to_pylist() for role in self._header.keys
        }
        if self._edges:
            edge_types = keys.get(Role.TYPE) or [self._options.edge_type] * len(chunk.lines)
            return Edges(keys.get(Role.ID), edge_types, keys[Role.SOURCE], keys[Role.TARGET])
        texts = keys.get(Role.LABELS) or [None] * len(chunk.lines)
        labels = {text: self._labels(text) for text in set(texts)}
        return Nodes(keys[Role.ID], [labels[text] for text in texts])

    def _labels(self, text: str | None) -> list[str]:
        labels = [label.strip() for label in (text or self._options.label or "").split(";")]
        return list(dict.fromkeys(filter(None, labels)))

    def _key_cells(self, role: Role, columns: list[pa.Array], chunk: Records) -> pa.Array:
        key = self._header.keys[role]
        column = columns[key.index]
        if role in (Role.LABELS, Role.TYPE):
            column = cells.trimmed(column)
        if role is Role.TYPE and self._options.edge_type:
            column = column.fill_null(self._options.edge_type)
        if role is not Role.LABELS and column.null_count:
            self._refuse_any(column.is_null(), key.index, chunk, f"the {role.value} is empty")
        return pc.binary_join_element_wise(key.prefix, column, "") if key.prefix else column

    def _values(self, column: Property, columns: list[pa.Array], chunk: Records) -> list[object]:
        assert column.cell_type is not None, "the survey settles every type"
        try:
            return cells.convert(
                columns[column.index], column.cell_type, decimal_comma=self._options.decimal_comma
            )
        except cells.BadCell as error:
            raise self._bad_cell(chunk.lines[error.row], column.index, str(error)) from None

    def _digest(self, chunk: Records) -> bytes:
        default = self._options.edge_type if self._edges else self._options.label
        digest = hashlib.sha256(repr((self._edges, default, self._file.header)).encode())
        # An editor that fixes one row may also change every line ending.
        digest.update(b"".join(chunk.texts).replace(b"\r\n", b"\n").rstrip(b"\n"))
        return digest.digest()

    def _refuse_any(self, is_bad: pa.Array, index: int, chunk: Records, problem: str) -> None:
        if (row := cells.first_true(is_bad)) is not None:
            raise self._bad_cell(chunk.lines[row], index, problem)

    def _bad_cell(self, line: int, index: int, problem: str) -> InvalidArgument:
        title = self._header.titles[index]
        return bad_line(self.path, line, f"in column {title or index + 1!r}, {problem}")

    def _bad_header(self, problem: str) -> InvalidArgument:
        return bad_line(self.path, self._file.header_line, problem)
