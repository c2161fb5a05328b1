"""Graph-grounded attention: the graph's shape chooses where to search, and the answer joins it.

    python examples/attention.py [DIRECTORY or grpc://host:port]

Notes on two subjects cite each other. A question goes to one community, is searched for around its
most cited note, and is written back with weighted edges to its evidence.
"""

import re
import sys
import uuid
import zlib

from cairngraph import GraphEngine, Node

NOTES = {  # id: text, and the notes that it cites
    "merger": ("A merger agreement transfers control of a company", []),
    "control": ("A change of control clause lets a supplier end the contract", ["merger"]),
    "consent": ("A lender must consent before a change of control", ["merger", "control"]),
    "escrow": ("Part of the price stays in escrow after a merger", ["merger", "consent"]),
    "plant": ("The plant cools its furnace with river water", []),
    "valve": ("A change of the control valve stops the pump", ["plant"]),
    "pump": ("The pump feeds water to the furnace", ["plant", "valve"]),
    "filter": ("Silt clogs the filter ahead of the pump", ["plant", "pump"]),
}


def embed(text: str) -> list[float]:
    """A plain function stands where an embedding model would: it counts hashed words."""
    vector = [0.0] * 509
    for word in re.findall(r"[a-z]{4,}", text.lower()):
        vector[zlib.crc32(word.encode()) % len(vector)] += 1
    return vector


def write_answer(question: str, evidence: list[Node]) -> str:
    """A plain function stands where a language model would: it quotes the best note."""
    return str(evidence[0].properties["text"])


def answer(engine: GraphEngine, question: str) -> str:
    query = embed(question)

    # Go to the community of the nearest note, and start from the note that it relies on most.
    (nearest,) = engine.vector_search(query, k=1, label="Note")
    communities = engine.detect_communities(filters={"node_type": "Note"})
    community = next(each for each in communities if nearest.node_id in each.nodes)
    ranks = engine.pagerank(nodes=community.nodes).scores
    seed, _ = ranks[0]
    hits = engine.graph_guided_search(seed, query, hops=2, k=2, label="Note", edge_type="CITES")
    print(f"community: {', '.join(community.nodes)}")
    print(f"evidence around {seed}: {', '.join(hit.node_id for hit in hits)}")

    text = write_answer(question, [hit.node for hit in hits])
    with engine.transaction() as tx:
        properties = {"question": question, "answer": text, "confidence": hits[0].score}
        inference = tx.add_node(node_type="Inference", properties=properties)
        for hit in hits:
            tx.add_edge(inference.node_id, hit.node_id, "DERIVED_FROM", {"weight": hit.score})
    return text


def main(target: str = "./data") -> None:
    with GraphEngine(target, tenant=f"attention-{uuid.uuid4().hex[:8]}") as engine:
        for note, (text, cited) in NOTES.items():
            engine.add_node(note, ["Note"], {"text": text}, embedding=embed(text))
            for other in cited:
                engine.add_edge(note, other, "CITES")

        # The note on the valve shares two words with this, but is in the other community.
        print("answer:", answer(engine, "Can a supplier end its contract on a change of control?"))
        sources = engine.query("MATCH (:Inference)-[d:DERIVED_FROM]->() RETURN count(d) AS count")
        print(f"written back, with {sources[0]['count']} edges to its evidence")


if __name__ == "__main__":
    main(*sys.argv[1:])
