"""Graph-grounded attention: the graph's shape chooses where to search, and the answer joins it.

    python examples/attention.py [DIRECTORY or grpc://host:port]

Notes on two subjects cite each other. A question goes to one community, is answered from the notes
there that are both relevant and central, and is written back with edges to its evidence.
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
    # One call finds the question's community, ranks it by PageRank, and searches only there.
    found = engine.attend(query_embedding=embed(question), k=2, label="Note", edge_type="CITES")
    print("evidence:", ", ".join(hit.node_id for hit in found.hits))

    text = write_answer(question, [hit.node for hit in found.hits])
    engine.record_inference(question, text, found.hits)  # with a weighted edge to each hit
    return text


def main(target: str = "./data") -> None:
    with GraphEngine(target, tenant=f"attention-{uuid.uuid4().hex[:8]}") as engine:
        for note, (text, cited) in NOTES.items():
            engine.add_node(note, ["Note"], {"text": text}, embedding=embed(text))
            for other in cited:
                engine.add_edge(note, other, "CITES")

        question = "Can a supplier end its contract on a change of control?"
        alike = engine.vector_search(embed(question), k=2, label="Note")
        print("by similarity alone:", ", ".join(hit.node_id for hit in alike))
        print("answer:", answer(engine, question))
        sources = engine.query("MATCH (:Inference)-[d:DERIVED_FROM]->() RETURN count(d) AS count")
        print(f"written back, with {sources[0]['count']} edges to its evidence")


if __name__ == "__main__":
    main(*sys.argv[1:])
