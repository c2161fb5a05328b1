"""RocksDB, which holds snapshots too, reports damage, or at worst falls back to an earlier flush.

A replica tells the second from a crash by its log: see `Replica.__init__`.
"""

import shutil
from contextlib import suppress
from random import Random

import pytest

from cairngraph_node.storage.files import Damage
from cairngraph_node.storage.store import RocksStores

ITEMS = [(b"key %04d" % number, Random(number).randbytes(40)) for number in range(300)]
FLUSHES = [[], ITEMS[::2], ITEMS]


@pytest.fixture
def flushed(tmp_path):
    store = RocksStores(tmp_path).open("flushed", create=True)
    for half in ITEMS[::2], ITEMS[1::2]:
        store.write(half)
        store.flush()
    store.close()
    return tmp_path / "flushed"


def read_after_changing(path, content):
    """Return what a copy of the store holds, once a file of it has other content or none."""
    copy = shutil.copytree(path.parent, path.parent.with_name("copy"))
    try:
        (copy / path.name).unlink()
        if content is not None:
            (copy / path.name).write_bytes(content)
        store = RocksStores(copy.parent).open("copy")
        try:
            return list(store.scan())
        finally:
            store.close()
    finally:
        shutil.rmtree(copy)


def flipped(content, bit):
    offset = bit // 8
    return content[:offset] + bytes([content[offset] ^ 1 << bit % 8]) + content[offset + 1 :]


@pytest.mark.parametrize("pattern", ["*.sst", "CURRENT", "MANIFEST-*"])
def test_a_damaged_file_never_yields_other_data(flushed, pattern):
    path, random = min(flushed.glob(pattern)), Random(0)
    content = path.read_bytes()
    changes = [flipped(content, random.randrange(8 * len(content))) for _ in range(30)]
    changes += [content[: random.randrange(len(content))] for _ in range(10)]
    harmless = 0
    for change in [*changes, None]:
        with suppress(Damage):
            found = read_after_changing(path, change)
            assert found in (FLUSHES if pattern == "MANIFEST-*" else [ITEMS])
            harmless += 1
    assert harmless < len(changes) / 2


def test_a_flipped_bit_in_the_type_of_a_manifests_record_is_damage_and_no_endless_loop(flushed):
    (path,) = flushed.glob("MANIFEST-*")
    content, offset = path.read_bytes(), 0
    while offset < len(content):
        for bit in range(8):
            with pytest.raises(Damage):
                read_after_changing(path, flipped(content, 8 * (offset + 6) + bit))
        offset += 7 + int.from_bytes(content[offset + 4 : offset + 6], "little")
