"""Reading server-sent events and WebSockets as a browser does."""

import json
from dataclasses import dataclass

from websockets.sync.client import connect


@dataclass
class Sent:
    name: str | None
    data: object
    last_id: str | None


def events_in(response):
    """Yield the events of a streaming response, also those that only move the id."""
    assert response.status_code == 200, response.read()
    assert response.headers["content-type"] == "text/event-stream"
    fields, last_id = {}, None
    for line in response.iter_lines():
        if line:
            name, _, value = line.partition(": ")
            fields[name] = value
        else:
            last_id = fields.get("id", last_id)
            if "id" in fields or "data" in fields:
                yield Sent(fields.get("event"), json.loads(fields.get("data", "null")), last_id)
            fields = {}


def socket(server, query, **more):
    return connect(f"ws://{server.http_address}/ws/changes?{query}", proxy=None, **more)


def message(connection):
    return json.loads(connection.recv(timeout=60))
