"""A few documents, in which the answer to a question is one link away from its words."""

MODES = ("vector", "text", "hybrid", "graph")
QUESTION = "Where was the founder of Quillon Works born?"
DOCUMENTS = [
    {"id": "firm", "title": "Quillon Works", "text": "Its founder is Mira Ostrand."},
    {"id": "mira", "title": "Mira Ostrand (engineer)", "text": "She grew up in Tarvik."},
    {"id": "town", "title": "Tarvik", "text": "A port, known for tidal power and one red car."},
    {"id": "tide", "title": "Tidal power", "text": "Turbines turn as the sea moves."},
    *(
        {
            "id": f"other-{n}",
            "title": f"Note {n}",
            "text": f"a founder was born, and works {'so ' * n}",
        }
        for n in range(8)
    ),
]


def ids(hits):
    return [hit.node_id for hit in hits]


def links(engine):
    rows = engine.query(
        "MATCH (a)-[r]->(b) RETURN elementId(a) AS a, type(r) AS r, elementId(b) AS b"
    )
    return sorted((row["a"], row["r"], row["b"]) for row in rows)


def settled(engine):
    return engine.get_retrieval_settings().reembedding is None
