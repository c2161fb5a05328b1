"""One claimant at a time, fenced, counted, and parked in the end."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from cairngraph import AsyncGraphEngine, GraphEngine, errors
from cairngraph.workers import work, work_async
from harness import eventually, metric

NEW = {"node_type": "Task", "status": "new"}
DONE = {"status": "done"}


def add_tasks(engine, count):
    return engine.add_nodes(
        [f"task-{number}" for number in range(count)], ["Task"], {"status": ["new"] * count}
    )


def test_completion_commits_outputs_and_hand_off_together(engine):
    engine.add_node("other", ["Task"], {"status": "old"})
    assert engine.claim(NEW) is None
    task = engine.add_node("task", ["Task"], {"status": "new"})
    claim = engine.claim(filters=NEW, lease_seconds=60)
    assert (claim.node, claim.attempt, claim.last_error) == (task, 1, None)
    assert engine.claim(NEW) is None
    expires_at = claim.expires_at
    claim.renew()
    assert claim.expires_at > expires_at
    assert engine.get_node("task") == task  # a lease makes no version

    with pytest.raises(ZeroDivisionError), claim.complete(DONE) as tx:
        tx.add_node("never", properties={"n": 1 / 0})
    assert not claim.is_finished
    with claim.complete(properties=DONE, agent_metadata={"agent_id": "a"}) as tx:
        outputs = tx.add_nodes([f"output-{number}" for number in range(8)])
    assert claim.is_finished
    written = [engine.get_node(node_id) for node_id in ("task", *outputs)]
    assert {node.timestamp for node in written} == {tx.commit_timestamp}
    assert (written[0].properties, written[0].agent_metadata) == (DONE, {"agent_id": "a"})
    for again in (claim.complete, claim.renew):
        with pytest.raises(errors.LeaseLost):
            again()

    following = engine.claim({"status": "done"})
    assert (following.attempt, following.token > claim.token) == (1, True)


def test_rivals_each_get_a_different_node(engine):
    tasks = add_tasks(engine, 120)
    with ThreadPoolExecutor(40) as pool:
        claims = list(pool.map(lambda _: engine.claim(NEW, 600), range(130)))
    assert sorted(claim.node.node_id for claim in claims if claim) == sorted(tasks)


@pytest.mark.parametrize("successor", [None, "holds it", "has completed it"])
def test_a_claimant_that_wakes_after_its_lease_writes_nothing(engine, successor):
    add_tasks(engine, 1)
    late = engine.claim(NEW, 600)
    with pytest.raises(errors.LeaseLost), late.complete({"status": "late"}) as tx:
        tx.add_nodes([f"output-{number}" for number in range(8)], ["Late"])
        late.renew(0.001)
        eventually(lambda: engine.add_node().timestamp > late.expires_at)
        if successor:
            claim = engine.claim(NEW, 600)
            assert (claim.attempt, claim.token > late.token) == (2, True)
        if successor == "has completed it":
            with claim.complete(DONE) as other:
                other.add_nodes([f"output-{number}" for number in range(8)])
    with pytest.raises(errors.LeaseLost):
        late.complete()
    late.release()  # and this frees nobody else's lease
    assert engine.count_nodes({"$or": [{"node_type": "Late"}, {"status": "late"}]}) == 0
    assert (engine.claim(NEW) is None) == bool(successor)


def test_a_waiting_claim_hears_of_a_write_a_release_and_an_expiry(engine, deployment):
    with ThreadPoolExecutor() as pool:

        def claim_after(event):
            waiting = pool.submit(engine.claim, NEW, 600, wait_seconds=120)
            eventually(lambda: metric(deployment, "cairngraph_calls_standing") == 1)
            event()
            return waiting.result()

        first = claim_after(lambda: add_tasks(engine, 1))
        second = claim_after(lambda: first.release("no luck"))
        third = claim_after(lambda: second.renew(0.2))
    assert (third.attempt, third.last_error) == (3, "no luck")
    third.release(delay_seconds=600)
    assert engine.claim(NEW, wait_seconds=0.1) is None


@pytest.mark.parametrize("dies", [False, True])
def test_a_node_that_keeps_failing_is_parked(engine, dies):
    add_tasks(engine, 1)
    engine.claim(NEW, max_attempts=2).release(ValueError("bad input"))
    last = engine.claim(NEW, max_attempts=2)
    last.renew(0.001) if dies else last.release()
    parked = "MATCH (n) WHERE n._parked IS NOT NULL RETURN n._parked AS note"
    eventually(lambda: engine.claim(NEW, max_attempts=2) is None and engine.query(parked))
    assert engine.query(parked) == [{"note": {"attempts": 2, "error": "ValueError: bad input"}}]
    engine.update_node("task-0", {"_parked": None})
    assert engine.claim(NEW, max_attempts=2).attempt == 1


def test_a_lease_too_short_for_a_commit_still_parks(engine):
    add_tasks(engine, 1)
    engine.claim(NEW, 0.001, max_attempts=1)
    parked = {"_parked": {"$exists": True}}
    eventually(lambda: not engine.claim(NEW, 0.001, max_attempts=1) and engine.count_nodes(parked))
    assert engine.get_node("task-0").properties["_parked"]["attempts"] == 1


def test_a_lease_belongs_to_one_node_of_one_tenant(engine, deployment, tenant):
    add_tasks(engine, 1)
    claim = engine.claim(NEW)
    with GraphEngine(deployment.target, tenant=f"{tenant}-other") as other:
        add_tasks(other, 1)
        assert other.claim(NEW).attempt == 1
    engine.delete_node("task-0")
    add_tasks(engine, 1)
    with pytest.raises(errors.LeaseLost):
        claim.complete()
    assert engine.claim(NEW).attempt == 1


@pytest.mark.parametrize(
    "options",
    [
        {"lease_seconds": 0},
        {"lease_seconds": 1e9},
        {"lease_seconds": float("nan")},
        {"wait_seconds": -1},
        {"max_attempts": 0},
    ],
)
def test_bad_options_are_named(engine, options):
    with pytest.raises(errors.InvalidArgument, match=next(iter(options))):
        engine.claim(NEW, **options)


def test_a_worker_renews_its_lease_and_reports_failures(engine):
    add_tasks(engine, 3)
    stop = threading.Event()

    def handle(claim):
        if claim.node.node_id == "task-1":
            raise RuntimeError("broken")
        if claim.node.node_id == "task-0":
            expires_at = claim.expires_at
            eventually(lambda: claim.expires_at > expires_at)
            with claim.complete(DONE):
                pass

    options = {"lease_seconds": 6, "max_attempts": 2, "retry_delay_seconds": 0, "stop": stop}
    with ThreadPoolExecutor() as pool:
        working = pool.submit(work, engine, NEW, handle, **options)
        try:
            eventually(lambda: engine.count_nodes({**NEW, "_parked": None}) == 0 or working.done())
        finally:
            stop.set()
    working.result()
    first, second, third = (node.properties for node in engine.query(filters={}).nodes)
    assert first == DONE
    assert second["_parked"] == {"attempts": 2, "error": "RuntimeError: broken"}
    assert "without completing" in third["_parked"]["error"]


def test_an_async_worker(deployment, tenant):
    async def main():
        async with AsyncGraphEngine(deployment.target, tenant=tenant) as engine:
            await add_tasks(engine, 5)
            stop = asyncio.Event()

            async def handle(claim):
                await claim.renew()
                if claim.attempt == 1:
                    raise RuntimeError("not yet")
                async with claim.complete(DONE) as tx:
                    await tx.add_node(node_type="Output", properties={"after": claim.last_error})
                if not await engine.count_nodes(NEW):
                    stop.set()

            await work_async(engine, NEW, handle, retry_delay_seconds=0, stop=stop)
            return await engine.count_nodes({"after": "RuntimeError: not yet"})

    assert asyncio.run(main()) == 5
