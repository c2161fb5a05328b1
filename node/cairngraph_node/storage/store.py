"""An ordered map of bytes, which holds one replica's state."""

import re
import struct
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Final, Protocol, TypeAlias

import rocksdict

from cairngraph_node.storage.files import Damage, StorageFault

Item: TypeAlias = tuple[bytes, bytes]

_MIB: Final = 1024 * 1024
_WRITE_BUFFER_BYTES: Final = 16 * _MIB  # also bounds what a restart replays from the log
_WRITE_BUFFER_FILTER_SHARE: Final = 0.01
_BLOCK_CACHE_BYTES: Final = 64 * _MIB
_SIGNS_OF_DAMAGE: Final = re.compile("Corruption|does not exist|No such file")

# RocksDB's manifest is a sequence of blocks, and no record crosses from one to the next.
_MANIFEST_BLOCK_BYTES: Final = 32 * 1024
_RECORD_HEADER: Final = struct.Struct("<4xHB")  # length and type, after a checksum
_LAST_RECORD_TYPE: Final = 4  # of those that a manifest can hold


class Store(Protocol):
    """Writes are atomic, and durable only once flushed. A failure raises `StorageFault`."""

    def get(self, key: bytes) -> bytes | None: ...

    def floor(self, key: bytes) -> Item | None:
        """Return the item with the greatest key that is not above `key`."""

    def scan(self, start: bytes = b"", stop: bytes | None = None) -> Iterator[Item]:
        """Return the items from `start` up to `stop`, as they are at the time of this call."""

    def write(self, puts: Iterable[Item], deletes: Sequence[bytes] = ()) -> None: ...

    def stage(self, puts: Sequence[Item], deletes: Sequence[bytes]) -> None:
        """As `write` to every reader, but cheaper. A `write` must follow before any await."""

    def flush(self) -> None:
        """Make earlier writes durable. It blocks, and may run beside other calls."""

    def close(self) -> None: ...


class Stores(Protocol):
    def open(self, path: str, *, create: bool = False) -> Store: ...


class RocksStores:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._cache = rocksdict.Cache(_BLOCK_CACHE_BYTES)

    def open(self, path: str, *, create: bool = False) -> "RocksStore":
        table = rocksdict.BlockBasedOptions()
        table.set_block_cache(self._cache)
        table.set_bloom_filter(10, False)
        options = rocksdict.Options(raw_mode=True)
        options.create_if_missing(create)
        options.set_block_based_table_factory(table)
        options.set_compression_type(rocksdict.DBCompressionType.lz4())
        options.set_write_buffer_size(_WRITE_BUFFER_BYTES)
        options.set_max_write_buffer_number(4)
        # Every commit looks for an earlier outcome, which is almost never there.
        options.set_memtable_prefix_bloom_ratio(_WRITE_BUFFER_FILTER_SHARE)
        options.set_memtable_whole_key_filtering(True)
        options.set_keep_log_file_num(2)
        options.set_max_open_files(256)
        return RocksStore(self._root / path, options)


class RocksStore:
    # rocksdict reports every failure as a plain Exception, and its stubs have mistakes.

    def __init__(self, path: Path, options: rocksdict.Options) -> None:
        self._path = path
        self._unlogged = rocksdict.WriteOptions()
        self._unlogged.disable_wal = True  # type: ignore[method-assign,assignment]
        self._cursor: rocksdict.RdictIter | None = None  # sees no later write, so each drops it
        self._staged: dict[bytes, bytes | None] = {}  # None deletes
        try:
            _check_manifest(path)
            self._database = rocksdict.Rdict(str(path), options, {"default": options})
        except Exception as error:
            raise self._fault("open", error) from error

    def get(self, key: bytes) -> bytes | None:
        if key in self._staged:
            return self._staged[key]
        try:
            value: bytes | None = self._database.get(key)
        except Exception as error:
            raise self._fault("read", error) from error
        return value

    def floor(self, key: bytes) -> Item | None:
        if self._staged:
            self.write(())
        cursor = self._cursor
        if cursor is None:
            cursor = self._cursor = self._database.iter()
        cursor.seek_for_prev(key)
        if cursor.valid():
            return cursor.key(), cursor.value()
        self._check(cursor)
        return None

    def scan(self, start: bytes = b"", stop: bytes | None = None) -> Iterator[Item]:
        if self._staged:
            self.write(())
        options = rocksdict.ReadOptions()
        options.fill_cache(False)  # type: ignore[call-arg]
        cursor = self._database.iter(options)
        cursor.seek(start)
        return self._walk(cursor, stop)

    def _walk(self, cursor: rocksdict.RdictIter, stop: bytes | None) -> Iterator[Item]:
        while cursor.valid():
            key = cursor.key()
            if stop is not None and key >= stop:
                return
            yield key, cursor.value()
            cursor.next()
        self._check(cursor)

    def write(self, puts: Iterable[Item], deletes: Sequence[bytes] = ()) -> None:
        batch = rocksdict.WriteBatch(raw_mode=True)
        staged, self._staged = self._staged, {}
        for key, latest in staged.items():
            if latest is None:
                batch.delete(key)
            else:
                batch.put(key, latest)
        for key in deletes:
            batch.delete(key)
        for key, value in puts:
            batch.put(key, value)
        self._cursor = None
        try:
            self._database.write(batch, self._unlogged)
        except Exception as error:
            raise self._fault("write", error) from error

    def stage(self, puts: Sequence[Item], deletes: Sequence[bytes]) -> None:
        for key in deletes:
            self._staged[key] = None
        self._staged.update(puts)

    def flush(self) -> None:
        try:
            self._database.flush()
        except Exception as error:
            raise self._fault("flush", error) from error

    def close(self) -> None:
        self._cursor = None
        try:
            self._database.close()
        except Exception as error:
            raise self._fault("close", error) from error

    def _check(self, cursor: rocksdict.RdictIter) -> None:
        """Tell the end of the data from damage, at which a cursor also just stops."""
        try:
            cursor.status()
        except Exception as error:
            raise self._fault("read", error) from error

    def _fault(self, action: str, error: Exception) -> StorageFault:
        fault = Damage if _SIGNS_OF_DAMAGE.search(str(error)) else StorageFault
        return fault(f"cannot {action} {self._path}: {error}")


def _check_manifest(path: Path) -> None:
    """RocksDB spins for ever on a record whose type is damaged: it tests the checksum later."""
    current = path / "CURRENT"
    for manifest in path.glob("MANIFEST-*"):
        if current.read_bytes().strip() != manifest.name.encode():
            continue  # a crash may leave another half written
        with manifest.open("rb") as file:
            while block := file.read(_MANIFEST_BLOCK_BYTES):
                offset = 0
                while offset + _RECORD_HEADER.size <= len(block):
                    length, kind = _RECORD_HEADER.unpack_from(block, offset)
                    if kind > _LAST_RECORD_TYPE:
                        raise ValueError(f"Corruption: {manifest.name} has a bad record")
                    offset += _RECORD_HEADER.size + length
