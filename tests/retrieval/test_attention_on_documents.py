"""Attention on imported documents, whose communities come from the names that they share."""

DOCUMENTS = {
    "nile": ("Nile", "The Nile flows past Cairo and Aswan. Its floods fed the farms."),
    "cairo": ("Cairo", "The capital, Cairo, stands on the Nile below Aswan."),
    "aswan": ("Aswan", "A dam at Aswan holds back the Nile, far from Cairo."),
    "bach": ("Bach", "In Leipzig, Bach wrote music that Mendelssohn revived."),
    "leipzig": ("Leipzig", "Both Bach and Mendelssohn lived in Leipzig, which has had floods."),
    "mendelssohn": ("Mendelssohn", "Young Mendelssohn conducted Bach in Leipzig."),
}


def test_a_question_in_words_stays_among_the_documents_of_its_subject(engine):
    engine.add_documents(
        [{"id": i, "title": title, "text": text} for i, (title, text) in DOCUMENTS.items()]
    )
    question = "Which river's floods fed the farms?"
    assert "leipzig" in [hit.node_id for hit in engine.hybrid_search(question)]

    found = engine.attend(question)

    assert found.hits[0].passage.endswith("fed the farms.")
    assert {hit.node_id for hit in found.hits} == {"nile", "cairo", "aswan"}
    engine.record_inference(question, "The Nile's.", found.hits[:1])
    again = engine.attend(question)
    assert (again.hits[0].node_id, len(again.hits), again.cached) == ("nile", 3, True)
    profile = engine.profile_collection()
    assert (profile.node_count, profile.community_count, profile.suggestions.mode) == (
        6,
        2,
        "graph",
    )
