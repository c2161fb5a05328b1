"""Ways to read changes, for the tests."""

from itertools import islice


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
