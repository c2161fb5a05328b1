"""The Relay: agents hand work on through the graph, and never call each other.

    python examples/relay.py [DIRECTORY or grpc://host:port]

Two extractors and two enrichers share six documents. One more agent takes a document and is never
heard from again. Every document is still extracted and enriched exactly once.
"""

import itertools
import re
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

from cairngraph import Claim, GraphEngine

DOCUMENTS = [
    "Acme buys valves from Borealis.",
    "Borealis ships through Corvid.",
    "Corvid insures its fleet with Dunlin.",
    "Dunlin is audited by Egret.",
    "Egret rents an office from Acme.",
    "Acme, Corvid and Egret share a warehouse.",
]


def find_companies(text: str) -> list[str]:
    """A plain function stands where a model would: it takes the capitalised words."""
    return re.findall(r"[A-Z]\w+", text)


def extract(claim: Claim) -> None:
    companies = find_companies(claim.node.properties["text"])
    # The output and the hand-off commit together, and only while the lease holds.
    with claim.complete({"handoff_to": "enricher", "companies": companies}) as tx:
        result = tx.add_node(node_type="Extraction", properties={"companies": companies})
        tx.add_edge(result.node_id, claim.node.node_id, "EXTRACTED_FROM")


def enrich(claim: Claim) -> None:
    with claim.complete({"handoff_to": None}) as tx:
        for one, other in itertools.combinations(claim.node.properties["companies"], 2):
            link = tx.add_node(node_type="Link", properties={"between": [one, other]})
            tx.add_edge(link.node_id, claim.node.node_id, "DERIVED_FROM")


def run_agent(engine: GraphEngine, role: str) -> None:
    """A lasting agent would use `cairngraph.workers.work`, which also renews its leases."""
    handle = {"extractor": extract, "enricher": enrich}[role]
    while engine.query(filters={"handoff_to": {"$exists": True}}).nodes:
        if claim := engine.claim({"node_type": "Memo", "handoff_to": role}, wait_seconds=0.2):
            handle(claim)


def main(target: str = "./data") -> None:
    with GraphEngine(target, tenant=f"relay-{uuid.uuid4().hex[:8]}") as engine:
        for text in DOCUMENTS:
            engine.add_node(node_type="Memo", properties={"text": text, "handoff_to": "extractor"})

        engine.claim({"handoff_to": "extractor"}, lease_seconds=1)  # and then it dies
        with ThreadPoolExecutor() as pool:
            roles = ["extractor", "extractor", "enricher", "enricher"]
            for agent in [pool.submit(run_agent, engine, role) for role in roles]:
                agent.result()

        for label in "Memo", "Extraction", "Link":
            (row,) = engine.query(f"MATCH (n:{label}) RETURN count(n) AS count")
            print(f"{label}: {row['count']}")


if __name__ == "__main__":
    main(*sys.argv[1:])
