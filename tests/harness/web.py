"""Calling the HTTP front, and reading its streams as a browser does."""

import json
from dataclasses import dataclass

import httpx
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


def client(server, tenant=None):
    url, headers = f"http://{server.http_address}", {"Cairngraph-Tenant": tenant} if tenant else {}
    # With no TLS to verify, it need not load the system's certificates.
    return httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False, verify=False)
