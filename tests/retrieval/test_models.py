"""A tenant's settings, changing its model, and models that fail."""

import json
import threading

import numpy as np
import pytest

from cairngraph import GraphEngine, errors
from cairngraph_ops.local.launch import launch_server
from harness import cairngraph, eventually, require_raft
from harness.fleet import Fleet
from harness.web import client

from .conftest import ADMIN_KEY
from .endpoint import vector_of
from .library import DOCUMENTS, QUESTION, ids, settled

MANY = [{"id": f"d{n:03}", "text": f"entry w{n}"} for n in range(100)]


def finds_each(engine, documents):
    """A vector from another model would match none of them."""
    for document in documents:
        (hit,) = engine.hybrid_search(document["text"], k=1, mode="vector")
        assert hit.score == pytest.approx(1)
    return len(engine.hybrid_search("entry", k=1000, mode="vector"))


def held_at(endpoint, model, text):
    """Make `model` wait with `text`. Return the events for its arrival and its release."""
    reached, release = threading.Event(), threading.Event()

    def hold(asked, texts):
        if asked == model and text in texts:
            reached.set()
            release.wait(120)

    endpoint.intercept = hold
    return reached, release


def test_settings_are_each_tenants_own_and_load_from_a_file(engine, server, at, tmp_path):
    config = {"chunk_size": 512, "retrieval_k": 3, "embedding_model": "wide", "min_similarity": 0.2}
    (path := tmp_path / "rag_config.json").write_text(json.dumps(config))
    shown = json.loads(cairngraph("retrieval", *at, "--config", path, "--json").stdout)
    assert shown.items() >= config.items()
    engine.add_documents(DOCUMENTS)
    assert len(engine.hybrid_search(QUESTION)) == 3
    assert ids(engine.hybrid_search("automobile", mode="vector")) == ["town"]
    assert engine.set_retrieval_settings(path, min_similarity=0.9).retrieval_k == 3
    assert engine.hybrid_search("automobile", mode="vector") == []
    assert len(engine.embed(["a"])[0]) == 640
    with GraphEngine(server.target, tenant="untouched", api_key=ADMIN_KEY) as other:
        theirs = other.get_retrieval_settings()
        assert (theirs.chunk_size, theirs.retrieval_k, theirs.embedding_model) == (256, 10, "words")
        assert other.hybrid_search(QUESTION) == []


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"embedding_model": "a/model-to-download"}, "not in the server's --models file.*words"),
        ({"chat_model": "words"}, "not in the server's --models file"),
        ({"chunk_size": 1}, "chunk_size is from 16 to 8,192"),
        ({"retrieval_k": 0}, "retrieval_k is from 1"),
        ({"min_similarity": float("nan")}, "from -1 to 1"),
        ({"chunksize": 512}, "'chunksize' is not a setting"),
        ("absent.json", "absent.json: No such file"),
    ],
)
def test_a_bad_setting_is_refused(engine, config, message):
    with pytest.raises(errors.InvalidArgument, match=message):
        engine.set_retrieval_settings(config)


def test_texts_are_embedded_in_order_with_the_models_prefixes(engine, endpoint):
    texts = [f"w{n} dog" for n in range(150)]
    expected = np.array([vector_of("words", text) for text in texts])
    assert np.allclose(engine.embed(texts), expected / np.linalg.norm(expected, axis=1)[:, None])
    engine.set_retrieval_settings(embedding_model="prefixed")
    engine.add_documents([{"id": "a", "text": "dog"}])
    engine.hybrid_search("hound")
    assert [text for _, text in endpoint.embedded[-2:]] == ["passage: dog", "query: hound"]


def test_a_new_model_takes_over_only_when_it_has_every_document(engine, endpoint):
    engine.add_documents(MANY)
    reached, release = held_at(endpoint, "other-words", "entry w70")
    engine.set_retrieval_settings(embedding_model="other-words")
    assert reached.wait(60)
    during = engine.get_retrieval_settings()
    assert (during.embedding_model, during.active_embedding_model) == ("other-words", "words")
    assert during.reembedding.documents_done == 64
    # Behind the place that the pass has reached, and in the step that it is taking.
    late = [{"id": "a", "text": "entry new"}, {"id": "d070", "text": "entry changed"}]
    engine.add_documents(late)
    engine.delete_documents(["d001", "d071"])
    assert finds_each(engine, [*MANY[::33], *late]) == 99
    release.set()
    eventually(lambda: settled(engine))
    endpoint.reset()
    assert finds_each(engine, [*MANY[::33], *late]) == 99
    assert {model for model, _ in endpoint.embedded} == {"other-words"}


def test_a_change_of_model_can_be_taken_back(engine, endpoint):
    engine.add_documents(MANY)
    reached, release = held_at(endpoint, "wide", "entry w40")
    engine.set_retrieval_settings(embedding_model="wide")
    assert reached.wait(60)
    engine.set_retrieval_settings(embedding_model="words")
    release.set()
    eventually(lambda: settled(engine))
    assert engine.get_retrieval_settings().active_embedding_model == "words"
    assert finds_each(engine, MANY[::33]) == 100


def test_reembed_takes_in_documents_that_were_written_as_nodes(engine, at):
    engine.add_node("plain", ["Document"], {"text": "entry plain"})
    assert "embedding_model  words" in cairngraph("retrieval", *at, "--reembed", "--wait").stdout
    assert finds_each(engine, [{"text": "entry plain"}]) == 1


def test_another_router_finishes_what_a_dead_one_began(endpoint, variables, monkeypatch, tmp_path):
    require_raft()
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with Fleet(tmp_path) as fleet:
        fleet.engine.add_documents([*MANY, *DOCUMENTS])
        reached, release = held_at(endpoint, "wide", "entry w70")
        fleet.engine.set_retrieval_settings(embedding_model="wide")
        assert reached.wait(60)
        fleet.router.kill()
        endpoint.reset()
        release.set()
        with GraphEngine(fleet.start_router()[1]) as engine:
            eventually(lambda: settled(engine), seconds=120)
            assert ("wide", "entry w0") not in endpoint.embedded
            assert finds_each(engine, MANY[::33]) == 112
            assert len(engine.embed(["a"])[0]) == 640
            assert ids(engine.hybrid_search(QUESTION, k=2)) == ["firm", "mira"]


def test_without_a_network_documents_are_found_by_words_and_links(engine, server, tenant):
    engine.set_retrieval_settings(embedding_model="all-MiniLM-L6-v2")
    why = "could not be downloaded from Hugging Face"
    assert why in engine.add_documents(DOCUMENTS).warning
    assert ids(engine.fulltext_search("turbine")) == ["tide"]
    with pytest.warns(RuntimeWarning, match=why):
        assert "mira" in ids(engine.hybrid_search(QUESTION, k=3))
    with client(server, tenant) as web:
        key = {"Authorization": f"Bearer {ADMIN_KEY}"}
        assert why in web.post("/search", json={"text": QUESTION}, headers=key).json()["warning"]
    with pytest.raises(errors.FailedPrecondition, match=why):
        engine.hybrid_search(QUESTION, mode="vector")
    engine.set_retrieval_settings(embedding_model="words")
    eventually(lambda: settled(engine))
    assert ids(engine.hybrid_search("automobile", k=1, mode="vector")) == ["town"]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (400, "HTTP 400"),
        ({"data": []}, "a vector for each text"),
        ("<html>", "a vector for each text"),
        ({"data": [{"embedding": [1e300]}]}, "NaN or infinity"),
        ({"data": [{"embedding": []}]}, "vectors of one size"),
    ],
)
def test_a_bad_answer_from_an_endpoint_is_reported(engine, endpoint, answer, message):
    endpoint.intercept = lambda *_: answer
    with pytest.raises(errors.FailedPrecondition, match=f"'words' .*{message}"):
        engine.embed(["a"])


def test_documents_are_embedded_once_the_endpoint_is_back(engine, endpoint):
    statuses = [429, 503]
    endpoint.intercept = lambda *_: statuses.pop() if statuses else None
    assert engine.add_documents(MANY[:1]).warning is None
    endpoint.intercept = lambda *_: 401
    assert "HTTP 401" in engine.add_documents(MANY[1:3]).warning
    endpoint.reset()
    eventually(lambda: settled(engine))
    assert finds_each(engine, MANY[:3]) == 3
    with pytest.raises(errors.FailedPrecondition, match=r"has no onnx/model\.onnx"):
        engine.set_retrieval_settings(embedding_model="absent")
    assert engine.get_retrieval_settings().embedding_model == "words"


def test_a_name_that_is_given_to_another_model_is_noticed(endpoint, variables, tmp_path):
    models = tmp_path / "models.toml"
    table = f'base_url = "{endpoint.url}/v1"\napi_key_env = "EMBEDDING_KEY"\n'
    env = variables | {"CAIRNGRAPH_MODELS": str(models)}
    for model in ("words", "other-words"):
        models.write_text(f'[embedding.all-MiniLM-L6-v2]\n{table}model = "{model}"')
        with launch_server(tmp_path / "data", env=env) as up, GraphEngine(up.target) as engine:
            if model == "words":
                engine.add_documents(MANY[:3])
                continue
            with pytest.raises(errors.FailedPrecondition, match="no longer the model"):
                engine.hybrid_search("entry", mode="vector")
            engine.set_retrieval_settings(reembed=True)
            eventually(lambda: settled(engine))
            assert finds_each(engine, MANY[:3]) == 3


def test_a_bad_models_file_stops_the_server(tmp_path):
    (path := tmp_path / "models.toml").write_text('[embedding.a]\nurl = "x"')
    command = ["serve", "--data", tmp_path / "data", "--listen=127.0.0.1:0", "--http=127.0.0.1:0"]
    assert "unknown field `url`" in cairngraph(*command, "--models", path, status=1).stderr


def test_the_real_model_knows_meaning_by_name_and_from_a_folder(tmp_path):
    from huggingface_hub import hf_hub_download

    (models := tmp_path / "models.toml").write_text('[embedding.copy]\nfolder = "copy"')
    with (
        launch_server(tmp_path / "data", env={"CAIRNGRAPH_MODELS": str(models)}) as server,
        GraphEngine(server.target, timeout_seconds=240) as engine,
    ):
        texts = ["The kitten slept on the sofa.", "Interest rates rose.", "word " * 2000]
        assert not engine.add_documents({"id": n, "text": x} for n, x in enumerate(texts)).warning
        assert ids(engine.hybrid_search("a napping cat", k=1, mode="vector")) == ["0"]
        vectors = engine.embed(texts)
        assert engine.embed(texts[1:2]) == vectors[1:2]

        (tmp_path / "copy").mkdir()
        for name, file in (("model.onnx", "onnx/model_quantized.onnx"), ("tokenizer.json",) * 2):
            cached = hf_hub_download("Xenova/all-MiniLM-L6-v2", file, local_files_only=True)
            (tmp_path / "copy" / name).symlink_to(cached)
        engine.set_retrieval_settings(embedding_model="copy")
        eventually(lambda: settled(engine))
        assert engine.embed(texts) == vectors
