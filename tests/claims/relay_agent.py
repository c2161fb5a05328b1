"""An agent that works any stage of any item until it is killed: TARGET TENANT."""

import sys

from cairngraph import GraphEngine
from cairngraph.workers import work

STAGES = ["extract", "enrich", "link", "done"]


def handle(claim):
    stage = claim.node.properties["stage"]
    with claim.complete({"stage": STAGES[STAGES.index(stage) + 1]}) as tx:
        output = tx.add_node(node_type="Output", properties={"stage": stage})
        tx.add_edge(output.node_id, claim.node.node_id, "MADE_FROM")


if __name__ == "__main__":
    with GraphEngine(sys.argv[1], tenant=sys.argv[2]) as engine:
        waiting = {"node_type": "Item", "stage": {"$in": STAGES[:-1]}}
        work(engine, waiting, handle, lease_seconds=5, max_attempts=1000, retry_delay_seconds=0)
