"""How the console's files are served."""

import re

import httpx
import pytest


@pytest.fixture
def web(server):
    with httpx.Client(base_url=f"http://{server.http_address}", trust_env=False, timeout=60) as web:
        yield web


def test_all_that_the_page_refers_to_is_served_under_a_strict_policy(web):
    wanted, served = {"/"}, set()
    while wanted:
        answer = web.get(path := wanted.pop())
        served.add(path)
        assert answer.status_code == 200, path
        policy = answer.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
        names = re.findall(r'"(?:console|\.)/([\w.-]+)"', answer.text)
        wanted |= {f"/console/{name}" for name in names} - served
    assert {"/console/base.css", "/console/diagram.js"} < served


def test_a_file_that_the_browser_has_is_not_sent_again(web):
    etag = web.get("/console/main.js").headers["etag"]
    assert web.get("/console/main.js", headers={"if-none-match": etag}).status_code == 304
    assert web.get("/console/dom.js", headers={"if-none-match": etag}).status_code == 200


def test_nothing_else_is_served(web):
    for path in "/console/", "/console/files.py", "/console/..%2Ffiles.py":
        assert web.get(path).status_code == 404
    assert web.post("/").status_code == 405
