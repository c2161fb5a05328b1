"""A consumer that copies a graph into SQLite from its changes alone. Run it as a program.

It commits its copy and its cursor together, so it may be killed anywhere. It fails on an event that
is repeated, or that follows a gap.
"""

import json
import sqlite3
import sys

from cairngraph import GraphEngine

SCHEMA = """
CREATE TABLE IF NOT EXISTS entities (kind, id, state, PRIMARY KEY (kind, id));
CREATE TABLE IF NOT EXISTS progress (only PRIMARY KEY, cursor, timestamp);
"""


def state_of(entity):
    shape = getattr(entity, "labels", None)
    if shape is None:
        shape = [entity.edge_type, entity.source_id, entity.target_id]
    return json.dumps([shape, entity.version, entity.timestamp, entity.properties], sort_keys=True)


def main(target, path):
    copy = sqlite3.connect(path)
    copy.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;" + SCHEMA)
    cursor, timestamp = copy.execute("SELECT cursor, timestamp FROM progress").fetchone() or (
        None,
        0,
    )
    for event in GraphEngine(target).changes(cursor, from_start=True):
        key = (event.entity_kind, event.entity_id)
        held = copy.execute("DELETE FROM entities WHERE (kind, id) = (?, ?) RETURNING state", key)
        assert held.fetchall() == ([(state_of(event.before),)] if event.before else []), event
        assert event.commit_timestamp > timestamp, event
        if event.after:
            copy.execute("INSERT INTO entities VALUES (?, ?, ?)", (*key, state_of(event.after)))
        if event.last_in_transaction:
            timestamp = event.commit_timestamp
            copy.execute("REPLACE INTO progress VALUES (1, ?, ?)", (event.cursor, timestamp))
            copy.commit()


if __name__ == "__main__":
    main(*sys.argv[1:])
