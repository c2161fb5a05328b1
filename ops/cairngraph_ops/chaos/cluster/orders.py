"""What a launched process is told, and what it answers, each as a line of JSON."""

import enum

import msgspec


class Disk(enum.Enum):
    SOUND = "sound"
    STALLED = "stalled"  # no sync returns
    FAILING = "failing"  # one sync fails and drops its data, and later ones claim success
    FULL = "full"  # the kernel refuses to write to any file


class Conditions(msgspec.Struct, frozen=True):
    cannot_reach: frozenset[str] = frozenset()  # what is sent to these addresses is lost
    cannot_hear: frozenset[str] = frozenset()  # and so are the replies from these
    clock_offset_seconds: int = 0
    disk: Disk = Disk.SOUND


class NodeRole(msgspec.Struct, frozen=True, tag=True):
    listen: str
    server_id: int
    data: str
    peers: dict[int, str]
    shards: int
    log_max_bytes: int


class RouterRole(msgspec.Struct, frozen=True, tag=True):
    listen: str
    nodes: list[str]


class Launch(msgspec.Struct, frozen=True):
    name: str
    role: NodeRole | RouterRole
    conditions: Conditions


class Impose(msgspec.Struct, frozen=True, tag=True):
    conditions: Conditions


class CutPower(msgspec.Struct, frozen=True, tag=True):
    """Undo what has not been synced, answer, and die."""

    tear_seed: int | None  # if set, a random part of each unsynced write survives


class Status(msgspec.Struct, frozen=True):
    ready: bool
    peak_memory_bytes: int
    dropped_bytes: int  # by a cut of the power
