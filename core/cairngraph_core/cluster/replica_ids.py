"""A replica's id is never used twice. It holds the id of its server, so messages need no map."""

from typing import Final

from cairngraph.internal.v1.state_pb2 import Membership

_SERVER_BITS: Final = 16
SERVER_ID_MAX: Final = (1 << _SERVER_BITS) - 1


def replica_id_on(server_id: int, serial: int) -> int:
    """Name a replica. A founder's serial is 0, and a later one's is the entry that added it."""
    return serial << _SERVER_BITS | server_id


def server_of(replica_id: int) -> int:
    return replica_id & SERVER_ID_MAX


def serial_of(replica_id: int) -> int:
    return replica_id >> _SERVER_BITS


def members_of(membership: Membership) -> set[int]:
    return {*membership.voters, *membership.voters_outgoing, *membership.learners}
