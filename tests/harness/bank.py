"""Transfers that go on in the background, and of which not one may fail."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from harness.waiting import eventually

ACCOUNTS = [f"account-{number}" for number in range(20)]
TOTAL = 100 * len(ACCOUNTS)


def balances(engine, **options):
    nodes = engine.query(filters={"node_type": "Account"}, **options).nodes
    return {node.node_id: node.properties["balance"] for node in nodes}


def balances_from_edges(engine):
    """Work the balances out again from the record of each transfer."""
    derived = dict.fromkeys(ACCOUNTS, 100)
    for account in ACCOUNTS:
        for edge in engine.traverse(account, "PAID").edges:
            derived[account] -= edge.properties["amount"]
        for edge in engine.traverse(account, "PAID", "inbound").edges:
            derived[account] += edge.properties["amount"]
    return derived


@contextmanager
def transfers(engine, workers=3):
    """Yield the list of the edges that have been acknowledged, which grows."""
    for account in ACCOUNTS:
        engine.add_node(account, ["Account"], {"balance": 100})
    acknowledged, stop = [], threading.Event()

    def work(seed):
        draw = random.Random(seed)

        def transfer(tx):
            amount, (payer, payee) = draw.randint(1, 9), draw.sample(ACCOUNTS, 2)
            for account, change in ((payer, -amount), (payee, amount)):
                balance = tx.get_node(account).properties["balance"]
                tx.update_node(account, {"balance": balance + change})
            return tx.add_edge(payer, payee, "PAID", {"amount": amount})

        while not stop.wait(0.01):
            acknowledged.append(engine.transact(transfer))
            assert sum(balances(engine).values()) == TOTAL

    with ThreadPoolExecutor(workers) as pool:
        running = [pool.submit(work, seed) for seed in range(workers)]
        try:
            eventually(lambda: len(acknowledged) > 20 or any(task.done() for task in running))
            yield acknowledged
        finally:
            stop.set()
        for task in running:
            task.result()
    assert engine.count_edges("PAID") == len(acknowledged)
    assert balances(engine) == balances_from_edges(engine)
