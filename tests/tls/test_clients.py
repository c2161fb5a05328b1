"""TLS between clients and a router."""

import asyncio
import ssl
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import grpc
import httpx
import pytest
import trustme
import typer.main
from grpc_health.v1 import health_pb2, health_pb2_grpc
from websockets.sync.client import connect

from cairngraph import AsyncGraphEngine, GraphEngine
from cairngraph.errors import FailedPrecondition, InvalidArgument
from cairngraph_ops.cli import app
from cairngraph_ops.local.launch import launch_server
from harness.certificates import issue
from harness.commands import cairngraph, http_get

# Longer than pytest allows a test, so a fault that is retried until the timeout fails it.
FOR_EVER = 3600


@pytest.fixture(scope="module")
def issued(tmp_path_factory):
    return issue(tmp_path_factory.mktemp("certificate"))


@pytest.fixture(scope="module")
def secure(issued, tmp_path_factory):
    with launch_server(tmp_path_factory.mktemp("secure"), env=issued.variables) as launched:
        yield launched


def count_blocking(target, **options):
    with GraphEngine(target, timeout_seconds=FOR_EVER, **options) as engine:
        return engine.count_nodes()


def count_async(target, **options):
    async def count():
        async with AsyncGraphEngine(target, timeout_seconds=FOR_EVER, **options) as engine:
            return await engine.count_nodes()

    return asyncio.run(count())


def status_by_grpcio(target, **options):
    with GraphEngine(target, **options) as engine:
        return engine.cluster_status(timeout_seconds=FOR_EVER)


@pytest.fixture(params=[count_blocking, count_async, status_by_grpcio])
def call(request):
    """Each of the SDK's three ways to a router."""
    return request.param


def test_threads_share_an_encrypted_connection(secure, issued, tenant):
    text = "0123456789" * 50_000  # many records, and more than a socket takes at once

    with GraphEngine(secure.target, tls_ca=issued.ca, tenant=tenant) as engine:

        def round_trip(number):
            engine.add_node(f"n{number}", ["Page"], {"text": text[number:]})
            return engine.get_node(f"n{number}").properties["text"] == text[number:]

        with ThreadPoolExecutor(8) as threads:
            assert all(threads.map(round_trip, range(16)))
        rows = engine.query_stream("UNWIND range(1, 20000) AS n RETURN n")
        assert [row["n"] for row in rows] == list(range(1, 20_001))


def test_tasks_share_an_encrypted_connection(secure, issued, tenant):
    texts = [str(number) * 300_000 for number in range(8)]

    async def round_trips():
        async with AsyncGraphEngine(secure.target, tls_ca=issued.ca, tenant=tenant) as engine:
            await asyncio.gather(*(engine.add_node(t[0], ["Page"], {"text": t}) for t in texts))
            return await asyncio.gather(*(engine.get_node(text[0]) for text in texts))

    assert [node.properties["text"] for node in asyncio.run(round_trips())] == texts


def test_any_grpc_client_connects_and_probes_stay_plain(secure, issued):
    credentials = grpc.ssl_channel_credentials(issued.ca.read_bytes())
    with grpc.secure_channel(secure.address, credentials) as channel:
        answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert answer.status == answer.SERVING
    assert http_get(secure.http_address, "/livez")[0] == 200
    assert http_get(secure.http_address, "/readyz")[0] == 200


def get_securely(server, issued, path):
    trust = ssl.create_default_context(cafile=issued.ca)
    return httpx.get(f"https://{server.http_address}{path}", verify=trust, trust_env=False)


def test_the_http_port_serves_data_over_tls_only(secure, issued):
    assert get_securely(secure, issued, "/whoami").status_code == 200
    assert get_securely(secure, issued, "/readyz").status_code == 200
    trust = ssl.create_default_context(cafile=issued.ca)
    with connect(
        f"wss://{secure.http_address}/ws/changes?heartbeats=true", ssl=trust, proxy=None
    ) as changes:
        assert "heartbeat" in changes.recv(timeout=60)
    status, text = http_get(secure.http_address, "/whoami")
    assert status == 403 and "use https://" in text


@pytest.mark.parametrize("variable", ["CAIRNGRAPH_TLS_CA", "SSL_CERT_FILE"])
def test_the_ca_may_come_from_a_variable_or_the_system(call, secure, issued, variable, monkeypatch):
    monkeypatch.setenv(variable, str(issued.ca))
    assert call(secure.target) is not None


def test_the_variable_leaves_other_targets_alone(server, issued, monkeypatch):
    monkeypatch.setenv("CAIRNGRAPH_TLS_CA", str(issued.ca))
    assert count_blocking(server.target) == 0


def test_an_unknown_ca_is_refused_at_once(call, secure, tmp_path):
    for tls_ca in (None, issue(tmp_path).ca):
        with pytest.raises(FailedPrecondition, match=r"not trusted.*tls_ca="):
            call(secure.target, tls_ca=tls_ca)


def test_another_name_is_refused_at_once(call, secure, issued):
    with pytest.raises(FailedPrecondition, match="not valid for 'localhost'"):
        call(secure.target.replace("127.0.0.1", "localhost"), tls_ca=issued.ca)


def test_plaintext_to_tls_is_refused_at_once(call, secure):
    for target in (f"grpc://{secure.address}", secure.data):
        with pytest.raises(FailedPrecondition, match="speaks only TLS; use grpcs://"):
            call(target)


def test_tls_to_plaintext_is_refused_at_once(call, server, issued):
    for address in (server.address, server.http_address):
        with pytest.raises(FailedPrecondition, match="does not speak TLS"):
            call(f"grpcs://{address}", tls_ca=issued.ca)


def test_a_router_that_cannot_be_trusted_is_passed_over(call, server, secure, issued):
    assert call(f"grpcs://{server.address},{secure.address}", tls_ca=issued.ca) is not None
    with pytest.raises(FailedPrecondition):
        call(f"grpcs://{server.address},{secure.address}")


def test_unusable_arguments_are_refused(secure, issued, tmp_path):
    for target, tls_ca, complaint in [
        (secure.target, tmp_path / "absent.crt", "No such file"),
        (secure.target, issued.key, "no PEM certificate"),
        (secure.target, "", "cannot use"),
        (secure.target, False, "path of a PEM file"),
        (f"grpc://{secure.address}", issued.ca, "only with a grpcs://"),
        (tmp_path / "data", issued.ca, "only with a grpcs://"),
        (f"{secure.target},grpc://{secure.address}", issued.ca, "is not host:port"),
        ("grpcs://.:7800", issued.ca, "is not host:port"),
    ]:
        with pytest.raises(InvalidArgument, match=complaint):
            GraphEngine(target, tls_ca=tls_ca)


def test_commands_reach_a_server_over_tls(secure, issued, tenant, tmp_path):
    (tmp_path / "in.csv").write_text("id,name\nada,Ada\n")
    at = ["--at", secure.target, "--tls-ca", issued.ca]
    cairngraph("import", *at, "--tenant", tenant, "--label=Person", "--nodes", tmp_path / "in.csv")
    assert "Ada" in cairngraph("query", *at, "--tenant", tenant, "MATCH (n) RETURN n.name").stdout
    assert "Backed up" in cairngraph("backup", *at, "--to", tmp_path / "backup").stdout


def test_every_command_that_takes_a_target_takes_a_ca():
    def flags(command):
        yield {flag for parameter in command.params for flag in parameter.opts}
        for child in getattr(command, "commands", {}).values():
            yield from flags(child)

    callers = [each for each in flags(typer.main.get_command(app)) if "--at" in each]
    assert callers
    assert all("--tls-ca" in each for each in callers)


def test_a_replaced_certificate_is_served_without_a_restart(tmp_path):
    ca = trustme.CA()
    issued = issue(tmp_path / "tls", ca=ca)
    first_key = issued.key.read_text()
    with (
        launch_server(tmp_path / "data", env=issued.variables) as server,
        GraphEngine(server.target, tls_ca=issued.ca) as connected,
    ):
        connected.add_node("ada", ["Person"])

        issued.key.write_bytes(issue(tmp_path / "other").key.read_bytes())  # half replaced
        assert count_blocking(server.target, tls_ca=issued.ca) == 1
        assert "Keeping the certificate in use" in server.output()

        lapse = {"not_before": datetime(2001, 1, 1), "not_after": datetime(2002, 1, 1, tzinfo=UTC)}
        issue(issued.folder, ca=ca, **lapse)
        with pytest.raises(FailedPrecondition, match="certificate has expired"):
            count_blocking(server.target, tls_ca=issued.ca)

        issue(issued.folder)  # from a new CA
        assert count_blocking(server.target, tls_ca=issued.ca) == 1
        assert get_securely(server, issued, "/nodes/ada").status_code == 200
        assert connected.count_nodes() == 1
        assert first_key.splitlines()[1] not in server.output()
