"""What the Parquet reader makes of a file, with no server."""

import io
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cairngraph import Vector, errors
from cairngraph.temporal import LocalDateTime
from graph_files.reading import Reader
from graph_files.values import exactly

OSLO = datetime(2024, 7, 1, 12, tzinfo=ZoneInfo("Europe/Oslo"))


@pytest.fixture
def read(tmp_path):
    return Reader(tmp_path / "in.parquet")


def saved(columns, **options):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("cell", "arrow_type", "value"),
    [
        (2**63 - 1, pa.uint64(), 2**63 - 1),
        (0.5, pa.float32(), 0.5),
        ("007", pa.large_string(), "007"),
        ("a", pa.dictionary(pa.int8(), pa.string()), "a"),
        (Decimal("12.50"), pa.decimal128(9, 2), 12.5),
        (Decimal(12), pa.decimal128(9, 0), 12),
        (uuid.UUID(int=1).bytes, pa.uuid(), str(uuid.UUID(int=1))),
        (date(2024, 2, 29), pa.date64(), date(2024, 2, 29)),
        (time(1, 2, 3), pa.time32("ms"), time(1, 2, 3)),
        (1, pa.timestamp("ns"), LocalDateTime(0, 1)),
        (0, pa.timestamp("ms", "UTC"), datetime(1970, 1, 1, tzinfo=UTC)),
        (OSLO, pa.timestamp("us", "Europe/Oslo"), OSLO),
        (90, pa.duration("s"), timedelta(seconds=90)),
        ([1, None], pa.list_(pa.int32()), [1, None]),
        ([0.5, 1], pa.list_(pa.float32()), Vector([0.5, 1])),
        ({"a": [1]}, pa.struct({"a": pa.list_(pa.int8())}), {"a": [1]}),
        ([("k", 1)], pa.map_(pa.string(), pa.int8()), {"k": 1}),
    ],
)
def test_arrows_types(read, cell, arrow_type, value):
    rows = read(saved({"id": [1, 2], "x": pa.array([None, cell], arrow_type)}))
    assert exactly(rows) == exactly([("1", [], {}), ("2", [], {"x": value})])


def test_an_embedding_of_doubles_is_a_vector(read):
    rows = read(saved({"id": ["a"], "labels": [["A", "B"]], "embedding": [[0.5, 1.0]]}))
    assert exactly(rows) == exactly([("a", ["A", "B"], {"embedding": Vector([0.5, 1])})])


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pa.array([1, 2**63], pa.uint64()), "64-bit"),
        (pa.array([Decimal("0.5"), Decimal("0.12345678901234567891")]), "--column-type"),
        (pa.array([b"a", b"\xff"]).view(pa.string()), "utf-8"),
    ],
)
def test_a_cell_that_no_value_equals_is_refused_by_row(read, column, message):
    with pytest.raises(errors.InvalidArgument, match=f"row 2: in column 'x', .*{message}"):
        read(saved({"id": ["a", "b"], "x": column}, row_group_size=1))


def test_a_damaged_file_is_refused(read):
    whole = saved({"id": ["abcdefgh"]}, write_page_checksum=True, compression="none")
    for content in (b"", b"id\na\n", whole[:-20], whole.replace(b"abcdefgh", b"abcdefgi", 1)):
        with pytest.raises(errors.InvalidArgument, match="damaged or unfinished Parquet"):
            read(content)


def test_batches_do_not_depend_on_how_the_file_was_saved(read):
    columns = {"id": [f"n{i}" for i in range(12_000)]}
    digests = [
        [batch.digest for batch in read.batches(saved(columns, row_group_size=size))]
        for size in (700, 100_000)
    ]
    assert len(digests[0]) > 1
    assert digests[0] == digests[1]
