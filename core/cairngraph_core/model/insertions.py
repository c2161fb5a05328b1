"""Insertions: commits that read nothing and create one node, which travel as rows of a command."""

from collections.abc import Iterator, Sequence

import msgspec

from cairngraph.internal.v1.log_pb2 import InsertCommand, Part, Writes


class Insertion(msgspec.Struct, gc=False):
    request_id: str
    payload_hash: bytes
    id_seed: bytes
    key_id: str
    agent_metadata: bytes
    node_id: str
    record: bytes

    def part(self, schema_version: int) -> Part:
        """Return the part that this is short for. Even a generated id must be absent."""
        return Part(
            absent_nodes=[self.node_id],
            schema_version=schema_version,
            nodes=Writes(created_ids=[self.node_id], created_records=[self.record]),
            agent_metadata=self.agent_metadata,
            key_id=self.key_id,
        )


def fill_columns(command: InsertCommand, rows: Sequence[Insertion]) -> None:
    command.request_ids.extend([row.request_id for row in rows])
    command.payload_hashes.extend([row.payload_hash for row in rows])
    command.id_seeds.extend([row.id_seed for row in rows])
    command.key_ids.extend([row.key_id for row in rows])
    command.agent_metadata.extend([row.agent_metadata for row in rows])
    command.node_ids.extend([row.node_id for row in rows])
    command.records.extend([row.record for row in rows])


def rows_of(command: InsertCommand) -> Iterator[Insertion]:
    return map(
        Insertion,
        command.request_ids[:],
        command.payload_hashes[:],
        command.id_seeds[:],
        command.key_ids[:],
        command.agent_metadata[:],
        command.node_ids[:],
        command.records[:],
    )
