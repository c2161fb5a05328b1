"""Every process is restarted in turn, as an upgrade does it, and no call of the SDK fails.

No two callers touch the same data, so not even a `Conflict` is excused.
"""

import asyncio
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import permutations

import pytest

from cairngraph import AsyncGraphEngine, GraphEngine
from deploy.balancer import balancer
from harness import eventually, require_raft
from harness.fleet import Fleet

pytestmark = pytest.mark.long

PAUSE_SECONDS = 0.4


def single_calls(engine, rounds):
    for number in rounds:
        engine.add_node(f"n{number}", ["Note"], {"number": number}, embedding=[1.0, number])
        assert engine.get_node(f"n{number}").properties["number"] == number
        assert len(list(engine.query("MATCH (n:Note) RETURN n.number"))) == number + 1
        assert engine.vector_search([1.0, 0.0], k=1)


def open_transactions(engine, rounds):
    for number in rounds:
        with engine.transaction() as tx:
            tx.add_node(f"from{number}")
            time.sleep(PAUSE_SECONDS)  # so that a signal often finds one open
            tx.add_node(f"to{number}")
            tx.add_edge(f"from{number}", f"to{number}", "LEADS")
            assert tx.count_edges("LEADS") == number + 1


def claims(engine, rounds):
    for number in rounds:
        engine.add_node(f"job{number}", ["Job"], {"status": "new"})
        claim = engine.claim({"status": "new"}, lease_seconds=120, wait_seconds=20)
        assert (claim.node.node_id, claim.attempt) == (f"job{number}", 1)
        with claim.complete({"status": "done"}) as tx:
            tx.add_node(f"result{number}")


def change_stream(engine, rounds):
    with engine.changes() as stream:
        events = iter(stream)
        for number in rounds:
            engine.add_node(f"n{number}")
            assert next(events).entity_id == f"n{number}"


def blocking(work):
    def run(target, tenant, rounds):
        with GraphEngine(target, tenant=tenant) as engine:
            work(engine, rounds)

    return run


def asynchronous(target, tenant, rounds):
    async def run():
        async with AsyncGraphEngine(target, tenant=tenant) as engine:
            for number in rounds:
                async with engine.transaction() as tx:
                    await tx.add_node(f"n{number}")
                assert await engine.count_nodes() == number + 1

    asyncio.run(run())


CALLERS = [*map(blocking, (single_calls, open_transactions, claims, change_stream)), asynchronous]


@contextmanager
def load(targets):
    """Run every caller against every target. Yield a function that waits for all to move on."""
    finished, stop = Counter(), threading.Event()

    def rounds(tenant):
        while not stop.wait(PAUSE_SECONDS):
            yield finished[tenant]
            finished[tenant] += 1

    def wait_for_progress():
        before = finished.copy()
        eventually(
            lambda: (
                any(task.done() for task in running.values())  # it failed, as is raised below
                or all(finished[tenant] > before[tenant] + 1 for tenant in running)
            )
        )

    jobs = [(caller, target) for caller in CALLERS for target in targets]
    with ThreadPoolExecutor(len(jobs)) as pool:
        running = {
            f"t{number}": pool.submit(caller, target, f"t{number}", rounds(f"t{number}"))
            for number, (caller, target) in enumerate(jobs)
        }
        try:
            wait_for_progress()
            yield wait_for_progress
        finally:
            stop.set()
    for task in running.values():
        task.result()


def stop_during_a_transaction(fleet, router, target, other):
    """An engine with one address must finish it there, and yet make its other calls elsewhere."""
    with (
        balancer([target, other]) as balanced,
        GraphEngine(balanced) as engine,
        engine.transaction() as tx,
    ):
        inside = tx.add_node().node_id
        router.terminate()
        eventually(lambda: not fleet.is_ready(router))
        assert engine.get_node(inside) is None
        tx.add_edge(inside, inside, "LOOPS")


def test_a_rolling_restart_of_every_process_fails_no_call(tmp_path):
    require_raft()
    with Fleet(tmp_path) as fleet:
        second, second_target = fleet.start_router()
        fleet.wait_until_ready(second)
        routers = {fleet.target: fleet.router, second_target: second}
        with balancer(routers) as balanced, load([balanced, ",".join(routers)]) as moves_on:
            # Nothing but /readyz paces it.
            for server_id in (3, 2, 1):
                fleet.nodes[server_id].terminate()
                assert fleet.nodes[server_id].wait(60) == 0
                fleet.wait_until_ready(fleet.start_node(server_id))
            moves_on()
            for target, other in permutations(routers):
                stop_during_a_transaction(fleet, routers[target], target, other)
                assert routers[target].wait(60) == 0
                fleet.wait_until_ready(fleet.start_router(target)[0])
            moves_on()
        assert fleet.engine.verify_cluster().consistent
