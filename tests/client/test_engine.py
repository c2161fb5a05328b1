"""The engines as Python objects: their surface, arguments, and life in a process."""

import asyncio
import datetime as dt
import gc
import inspect
import pickle
import subprocess
import sys
import textwrap
import time

import numpy as np
import pytest

import cairngraph
from cairngraph import AsyncGraphEngine, AsyncTransaction, GraphEngine, Transaction, errors
from cairngraph.v1.error_pb2 import ErrorDetail, ErrorKind
from harness import eventually


def run_python(source, *arguments):
    command = [sys.executable, "-c", textwrap.dedent(source), *arguments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result


def surface(cls):
    return {
        name: list(inspect.signature(member).parameters)
        for name, member in inspect.getmembers(cls, inspect.isfunction)
        if not name.startswith("_")
    }


def test_both_engines_have_the_same_methods_with_true_signatures():
    assert surface(GraphEngine) == surface(AsyncGraphEngine)
    assert surface(Transaction) == surface(AsyncTransaction)
    assert surface(GraphEngine)["get_node"] == ["self", "node_id", "as_of", "timeout_seconds"]
    assert inspect.signature(GraphEngine.add_node).return_annotation is cairngraph.Node
    assert inspect.iscoroutinefunction(AsyncGraphEngine.add_node)
    assert "Create a node" in AsyncGraphEngine.add_node.__doc__


def test_every_exported_name_exists():
    from cairngraph import core

    assert core.GraphEngine is GraphEngine
    assert all(getattr(cairngraph, name) for name in cairngraph.__all__)


def test_values_and_errors_import_without_the_engine_or_numpy():
    loaded = run_python("import sys, cairngraph.values; print(*sys.modules)").stdout.split()
    assert not {"numpy", "cairngraph._engine"} & set(loaded)


@pytest.mark.parametrize("kind", ErrorKind.values())
def test_every_kind_of_error_survives_the_wire_and_pickling(kind):
    detail = ErrorDetail(kind=kind, message="m", field="f", entity_id="e", row=0)
    assert pickle.loads(pickle.dumps(errors.from_detail(detail))).to_detail() == detail


@pytest.mark.parametrize(
    ("arguments", "field"),
    [
        ({}, "target"),
        ({"target": ""}, "target"),
        ({"target": "a", "data_dir": "b"}, "target"),
        ({"target": "http://127.0.0.1:8100"}, "target"),
        ({"target": "grpc://"}, "target"),
        ({"target": "grpc://127.0.0.1:99999"}, "target"),
        ({"target": "grpc://127.0.0.1:1,"}, "target"),
        ({"target": "grpc://127.0.0.1:1", "tenant": ""}, "tenant"),
        ({"target": "grpc://127.0.0.1:1", "tenant": "t" * 65}, "tenant"),
        ({"target": "grpc://127.0.0.1:1", "api_key": "key\n"}, "api_key"),
        ({"target": "grpc://127.0.0.1:1", "timeout_seconds": 0}, "timeout_seconds"),
    ],
)
def test_a_bad_setting_is_named(arguments, field):
    with pytest.raises(errors.InvalidArgument) as raised:
        GraphEngine(**arguments)
    assert raised.value.field == field


@pytest.mark.parametrize(
    ("call", "field"),
    [
        (lambda e: e.get_node(7), "node_id"),
        (lambda e: e.get_node(b"a"), "node_id"),
        (lambda e: e.get_node("\ud800"), "node_id"),
        (lambda e: e.get_node("a", as_of=dt.datetime(2020, 1, 1)), "as_of"),
        (lambda e: e.get_node("a", as_of=1.5e18), "as_of"),
        (lambda e: e.get_node("a", timeout_seconds=float("nan")), "timeout_seconds"),
        (lambda e: e.add_node(labels=[None]), "labels"),
        (lambda e: e.add_node(properties=[1]), "properties"),
        (lambda e: e.add_node(request_id=""), "request_id"),
        (lambda e: e.add_node(embedding=["x"]), "embedding"),
        (lambda e: e.add_node(embedding=[1e300]), "embedding"),
        (lambda e: e.add_node(properties={"embedding": [1]}, embedding=[1]), "embedding"),
        (lambda e: e.update_node("a", {}, expected_version=-1), "expected_version"),
        (lambda e: e.add_nodes("abc"), "node_ids"),
        (lambda e: e.add_nodes(["a"], properties={"x": [1, 2]}), "x"),
        (lambda e: e.add_nodes(["a"], properties={"x": 1}), "x"),
        (lambda e: e.add_nodes(embeddings=np.array([[1e300]])), "embedding"),
        (lambda e: e.add_edges(["a"], [], "T"), "target_ids"),
        (lambda e: e.traverse("a", direction="up"), "direction"),
        (lambda e: e.traverse("a", edge_type=[]), "edge_type"),
        (lambda e: e.traverse("a", max_hops=1.5), "max_hops"),
        (lambda e: e.vector_search([]), "query_embedding"),
        (lambda e: e.vector_search_many([[1, 2], [1]]), "query_embeddings"),
        (lambda e: e.query(limit=-1), "limit"),
        (lambda e: e.query(params={"n": 1}), "statement"),
    ],
)
def test_a_bad_argument_is_named_before_anything_is_sent(call, field, dead_address):
    with GraphEngine(f"grpc://{dead_address}") as engine:
        with pytest.raises(errors.InvalidArgument) as raised:
            call(engine)
        assert raised.value.field == field


def test_transact_refuses_a_function_of_the_wrong_colour(router):
    async def coroutine(tx):
        pass

    with GraphEngine(router.target) as engine, pytest.raises(errors.InvalidArgument, match="async"):
        engine.transact(coroutine)
    with pytest.raises(errors.InvalidArgument, match="async"):
        asyncio.run(AsyncGraphEngine(router.target).transact(lambda tx: None))
    assert "commit_transaction" not in router.kinds


def test_a_forgotten_engine_closes_its_stream(router):
    GraphEngine(router.target).count_nodes()
    gc.collect()
    eventually(lambda: router.open_streams == 0)


def test_an_async_engine_outlives_an_event_loop(router):
    engine = AsyncGraphEngine(router.target)
    for _ in range(2):
        assert asyncio.run(engine.count_nodes()) == 0
    eventually(lambda: router.open_streams == 0)


def test_a_cancelled_call_leaves_the_engine_usable(router):
    async def main():
        async with AsyncGraphEngine(router.target) as engine:
            router.answer = lambda call: [] if call.HasField("get_node") else router.succeed(call)
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(engine.get_node("a"), 0.1)
            return await engine.count_nodes()

    assert asyncio.run(main()) == 0


def test_an_interrupted_call_leaves_the_engine_usable(router):
    router.answer = lambda call: [] if call.HasField("get_node") else router.succeed(call)
    script = """
        import signal, sys, cairngraph
        engine = cairngraph.GraphEngine(sys.argv[1])
        engine.count_nodes()
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            engine.get_node("a")
        except KeyboardInterrupt:
            print(engine.count_nodes())
    """
    assert run_python(script, router.target).stdout == "0\n"


def test_a_forked_child_gets_its_own_stream_and_request_ids_and_nobody_has_to_close(router):
    script = """
        import os, sys, warnings, cairngraph
        warnings.simplefilter("ignore", DeprecationWarning)  # about forking with threads
        engine = cairngraph.GraphEngine(sys.argv[1])
        engine.add_node()
        child = os.fork()
        for _ in range(20):
            engine.add_node()
        if child:
            assert os.waitpid(child, 0)[1] == 0
            engine.add_node()
    """
    assert run_python(script, router.target).stderr == ""
    options = [call.add_node.options for call in router.calls]
    assert len({each.request_id for each in options}) == len(options) == 42


def test_transact_raises_the_conflict_once_its_time_is_up(router):
    def always_loses(tx):
        time.sleep(0.2)
        raise errors.Conflict("lost")

    with GraphEngine(router.target) as engine, pytest.raises(errors.Conflict):
        engine.count_nodes()
        engine.transact(always_loses, timeout_seconds=1)
    assert "commit_transaction" not in router.kinds
