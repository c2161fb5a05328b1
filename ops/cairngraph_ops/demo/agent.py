"""An agent of the demo's relay, as a process that can be killed: TARGET LEASE_SECONDS.

It prints each alert that it claims, and diagnoses it once it has read a line. So the demo chooses
the moment of its death, and it ends if the demo does.
"""

import sys
from typing import Final

from cairngraph import Claim, GraphEngine
from cairngraph_ops.demo.estate import embed

WAITING: Final = {"node_type": "Alert", "handoff_to": "diagnoser"}


def diagnose(engine: GraphEngine, claim: Claim) -> None:
    """Search for a runbook around the service that the alert's community relies on most."""
    alert = claim.node.properties
    communities = engine.detect_communities(filters={"node_type": "Service"})
    community = next(each for each in communities if alert["service"] in each.nodes)
    seed, _ = engine.pagerank(nodes=community.nodes).scores[0]
    (hit,) = engine.graph_guided_search(seed, embed(alert["text"]), hops=2, k=1, label="Runbook")
    with claim.complete({"handoff_to": "parliament"}) as tx:
        found = {"community": community.nodes, "seed": seed, "attempt": claim.attempt}
        inference = tx.add_node(node_type="Inference", properties=found)
        tx.add_edge(inference.node_id, claim.node.node_id, "ANSWERS")
        tx.add_edge(inference.node_id, hit.node_id, "DERIVED_FROM", {"weight": hit.score})


def main(target: str, lease_seconds: str) -> None:
    with GraphEngine(target) as engine:
        while engine.query(filters=WAITING).nodes:
            if claim := engine.claim(WAITING, float(lease_seconds), wait_seconds=1):
                print(claim.node.node_id, flush=True)
                if not sys.stdin.readline():
                    return
                diagnose(engine, claim)


if __name__ == "__main__":
    main(*sys.argv[1:])
