"""Ways to read changes, for the tests."""

import re
from itertools import islice

from harness import http_get


def poll_all(engine, cursor=None, **options):
    """Return every event up to now, and the cursor after them."""
    events = []
    while True:
        batch = engine.poll_changes(cursor, **options)
        events += batch.events
        cursor = batch.cursor
        if not batch.more:
            return events, cursor


def take(stream, count):
    return list(islice(stream, count))


def story(events):
    return [(event.event_type, event.entity_id) for event in events]


def metric(deployment, name):
    text = http_get(deployment.http_address, "/metrics")[1]
    return float(re.search(rf"^{name} (.*)", text, re.M)[1])
