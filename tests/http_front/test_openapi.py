"""Schemathesis makes requests from the OpenAPI document, valid and not, and judges the answers."""

import asyncio
import os

import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from cairngraph import GraphEngine
from cairngraph.builder import Builder
from cairngraph.journey import JourneyEngine, StageSpec
from cairngraph_router.http_front.routes import ROUTES

TENANT = "fuzzed"
EXAMPLES = int(os.environ.get("CAIRNGRAPH_TEST_EXAMPLES", "4"))
CHECKS = [not_a_server_error, content_type_conformance, response_schema_conformance]
DESCRIBED = [route for route in ROUTES if route.method != "WEBSOCKET"]


@pytest.fixture(scope="module")
def schema(keyless):
    schema = schemathesis.openapi.from_url(f"http://{keyless.http_address}/openapi.json")
    schema.validate()
    return schema


@pytest.fixture(scope="module")
def existing(keyless):
    """Values for the parameters of paths, without which nearly every answer would be a 404."""
    with GraphEngine(keyless.target, tenant=TENANT) as graph:
        graph.add_node("n", ["Note"], {"text": "words"}, embedding=[1, 0])
        graph.add_edge("n", "n", "SELF", edge_id="e")
        journeys = JourneyEngine(graph)
        journeys.define_journey("t", [StageSpec("a", ["b"], requires_hitl=True), StageSpec("b")])
        task_id = journeys.start("t", instance_id="j").active["a"].task_id
        asyncio.run(Builder(graph).start("A clock", build_id="b"))
    names = {"node_id": "n", "edge_id": "e", "journey_type": "t", "instance_id": "j"}
    return names | {"task_id": task_id, "build_id": "b"}


@pytest.mark.parametrize("route", DESCRIBED, ids=lambda route: route.name)
def test_no_request_makes_a_server_error(route, schema, existing):
    operation = schema[route.path][route.method]
    # Deleting would leave nothing for the routes after it.
    may_exist = st.booleans() if route.method != "DELETE" else st.just(False)

    @seed(1)
    @settings(
        max_examples=2 * EXAMPLES,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.one_of([operation.as_strategy(mode) for mode in GenerationMode]), may_exist)
    def attempt(case, exists):
        case.headers["Cairngraph-Tenant"] = TENANT
        if exists:
            case.path_parameters = {name: existing[name] for name in case.path_parameters}
        if route.media_type == "text/event-stream":  # which may never end
            with requests.request(**case.as_transport_kwargs(), stream=True) as response:
                assert response.status_code < 500
        elif (response := case.call()).status_code != 504:  # it chose a deadline too short
            case.validate_response(response, checks=CHECKS)

    attempt()
