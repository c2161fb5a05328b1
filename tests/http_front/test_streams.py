"""Changes and journeys as they happen."""

from itertools import islice

import pytest
from websockets.exceptions import InvalidStatus

from cairngraph.journey import JourneyEngine, StageSpec
from harness import eventually, metric
from harness.web import events_in, message, socket


@pytest.fixture
def journeys(graph):
    journeys = JourneyEngine(graph)
    journeys.define_journey("trip", [StageSpec("out", ["back"]), StageSpec("back")])
    journeys.start("trip", instance_id="j")
    return journeys


def test_the_socket_sends_each_change_and_resumes(keyless, graph, tenant):
    query = f"tenant_id={tenant}&event_type=edge_added"
    with socket(keyless, query) as changes:
        graph.add_node("n")
        graph.add_edge("n", "n", "SUGGESTED", {"confidence": 0.91}, "first")
        event = message(changes)
    assert (event["event_type"], event["entity_kind"]) == ("edge_added", "edge")
    assert (event["entity_id"], event["tenant_id"]) == ("first", tenant)
    assert event["data"]["edge_type"] == "SUGGESTED"
    assert event["data"]["properties"] == {"confidence": 0.91}
    graph.add_edge("n", "n", "MISSED", edge_id="second")
    with socket(keyless, f"{query}&cursor={event['cursor']}") as changes:
        assert message(changes)["entity_id"] == "second"
    eventually(lambda: metric(keyless, "cairngraph_calls_standing") == 0)


def test_a_socket_that_heard_of_no_change_can_resume_from_a_heartbeat(keyless, graph, tenant):
    with socket(keyless, f"tenant_id={tenant}&heartbeats=true") as changes:
        beat = message(changes)
    graph.add_node("missed")
    with socket(keyless, f"tenant_id={tenant}&cursor={beat['cursor']}") as changes:
        assert message(changes)["entity_id"] == "missed"


@pytest.mark.parametrize("query", ["cursor=nonsense", "event_type=node_eaten", "token=k"])
def test_a_bad_socket_is_refused_at_its_handshake(keyless, query):
    with pytest.raises(InvalidStatus) as refusal, socket(keyless, query):
        pass
    assert refusal.value.response.status_code == 400


def test_a_reader_that_falls_behind_holds_up_only_itself_and_loses_nothing(keyless, graph, tenant):
    def standing():
        return metric(keyless, "cairngraph_calls_standing")

    ids = [f"n{number:03}" for number in range(120)]
    with socket(keyless, f"tenant_id={tenant}", max_queue=1) as changes:
        for start in range(0, len(ids), 20):  # 24 MB, which is more than the sockets hold
            graph.add_nodes(ids[start : start + 20], properties={"pad": ["x" * 200_000] * 20})
        assert standing() == 1
        assert sorted(message(changes)["entity_id"] for _ in ids) == ids


def test_changes_as_events_resume_from_the_last_id(web, graph):
    with web.stream("GET", "/changes") as response:
        start = next(events_in(response)).last_id
    graph.add_node("a", ["Wanted"])
    graph.add_node("b")
    graph.add_node("c", ["Wanted"])
    headers = {"Last-Event-ID": start}
    with web.stream("GET", "/changes?label=Wanted", headers=headers) as response:
        found = list(islice((each for each in events_in(response) if each.data), 2))
    assert [(each.name, each.data["entity_id"]) for each in found] == [
        ("node_added", "a"),
        ("node_added", "c"),
    ]


def test_a_journey_is_followed_to_its_end_and_resumed(web, journeys):
    with web.stream("GET", "/journeys/j/stream") as response:
        events = events_in(response)
        first = next(events)
        journeys.append_event("j", "phase_start", {"phase": "design"})
        journeys.advance("j", "back")
        *rest, end = events
    listed = web.get("/journeys/j/events").json()["items"]
    assert [each.data for each in (first, *rest)] == listed
    assert [each.name for each in rest] == [each["event_type"] for each in listed[1:]]
    assert end.name == "stream_end"
    with web.stream("GET", "/journeys/j/stream", headers={"Last-Event-ID": first.last_id}) as again:
        assert list(events_in(again)) == [*rest, end]
    assert web.get("/journeys/none/stream").status_code == 404


@pytest.mark.parametrize("name", ["x\ndata: 1\n\nevent: forged", "stream_end"])
def test_a_name_of_an_event_stays_a_name(web, journeys, name):
    cursor = journeys.status("j").cursor
    journeys.append_event("j", name)
    with web.stream("GET", "/journeys/j/stream", params={"cursor": cursor}) as response:
        event = next(events_in(response))
    assert (event.name, event.data["event_type"]) == ("message", name)


def test_one_stream_tells_of_all_journeys(web, journeys):
    with web.stream("GET", "/journey-changes") as response:
        journeys.advance("j", "back")
        change = next(each.data for each in events_in(response) if each.data)
    ended = {"status": "completed", "stage": "back"}
    assert change == {"instance_id": "j", "journey_type": "trip", **ended}
