"""A server without keys, and the web pages that its user has open."""

import pytest
from websockets.exceptions import InvalidStatus

from harness.web import socket

from .conftest import FRIEND

WRITE = b'{"query": "CREATE (:Planted)"}'


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": f"{FRIEND}.other.example"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Content-Type": "text/plain"}, 415),
        (  # the page's own name has come to mean this server
            {
                "Host": "other.example",
                "Origin": "http://other.example",
                "Sec-Fetch-Site": "same-origin",
            },
            403,
        ),
        ({"Host": "127.0.0.1.other.example"}, 403),
    ],
    ids=str,
)
def test_a_page_on_another_origin_writes_nothing(web, graph, headers, status):
    response = web.post("/query", content=WRITE, headers=headers)
    assert response.status_code == status
    assert "access-control-allow-origin" not in response.headers
    assert graph.count_nodes() == 0


@pytest.mark.parametrize("host", ["localhost:8100", "[::1]:8100", "graph.example:8100"])
def test_the_servers_own_pages_may(web, host):
    headers = {"Host": host, "Origin": f"http://{host}"}
    assert web.post("/query", content=WRITE, headers=headers).status_code == 200


def test_a_page_on_another_origin_opens_no_socket(keyless):
    with pytest.raises(InvalidStatus, match="403"), socket(keyless, "", origin="https://x.example"):
        pass
    with socket(keyless, "", origin=FRIEND) as connection:
        assert connection.response.status_code == 101


def test_a_listed_origin_may_call_and_read(web):
    asking = {"Origin": FRIEND, "Sec-Fetch-Site": "cross-site"}
    allowed = web.options("/query", headers=asking | {"Access-Control-Request-Method": "POST"})
    assert "authorization" in allowed.headers["access-control-allow-headers"]
    response = web.post("/query", content=WRITE, headers=asking)
    assert (response.status_code, response.headers["access-control-allow-origin"]) == (200, FRIEND)
    assert web.options("/query", headers={"Origin": "https://other.example"}).status_code == 403


@pytest.mark.parametrize("path", ["/mcp", "/changes", "/api/pipeline/v2/stream"])
@pytest.mark.parametrize("headers", [{"Origin": "https://x.example"}, {"Host": "x.example"}])
def test_tools_and_streams_are_kept_from_such_a_page_too(web, path, headers):
    method = "GET" if path == "/changes" else "POST"
    assert web.request(method, path, json={}, headers=headers).status_code == 403
