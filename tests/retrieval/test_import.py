"""`cairngraph import --documents`, and the bench that is built on it."""

import gzip
import json

import pytest

from cairngraph_ops.importer.documents.files import File, read_entries
from harness import cairngraph

from .library import DOCUMENTS, QUESTION, ids


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def test_files_and_folders_are_imported_once_with_edges_between_them(engine, at, tmp_path):
    (tmp_path / "notes/team/.git").mkdir(parents=True)
    (tmp_path / "notes/team/rota.md").write_text("# Night shift\n\nAsk Mira Ostrand.")
    (tmp_path / "notes/team/.git/log.txt").write_text("hidden")
    (tmp_path / "notes/to_do.txt").write_text("staff the night shift", "utf-16")
    (tmp_path / "notes/photo.png").write_bytes(b"\x89PNG\0")
    rows = [*DOCUMENTS, {"_id": 7, "text": "seven", "metadata": {"year": 2001}}]
    (tmp_path / "corpus.jsonl.gz").write_bytes(gzip.compress(lines(rows).encode()))
    (tmp_path / "edges.csv").write_text("source,target,type\n7,firm,CITES\n")
    files = ["--documents", tmp_path / "notes", "--documents", tmp_path / "corpus.jsonl.gz"]

    printed = cairngraph("import", *at, *files, "--edges", tmp_path / "edges.csv").stdout

    assert "2 documents; passed over 1 file" in printed and ": 15 new" in printed
    assert engine.get_node("team/rota.md").properties["title"] == "Night shift"
    assert engine.get_node("7").properties["metadata"] == {"year": 2001}
    assert ids(engine.hybrid_search("staff", k=2)) == ["to_do.txt", "team/rota.md"]
    counts = engine.count_nodes(), engine.count_edges()
    assert ": 15 unchanged" in cairngraph("import", *at, *files).stdout
    assert (engine.count_nodes(), engine.count_edges()) == counts


def test_every_bad_line_is_reported_and_nothing_is_written(engine, at, tmp_path):
    good = {"id": "a", "text": "x"}
    bad = [{"text": "x"}, {"id": "b", "body": "x"}, good, {"id": "c", "text": "x" * 2**21}]
    (path := tmp_path / "bad.jsonl").write_text(lines([good, *bad]) + '{"id": \n')
    printed = cairngraph("import", *at, "--documents", path, status=1).stderr.splitlines()
    faults = ["'id' or '_id'", "'text'", "also that of", "at most 2 MiB", "not a line of JSON"]
    for line, (message, fault) in enumerate(zip(printed, faults, strict=True), 2):
        assert f"bad.jsonl, line {line}: " in message and fault in message
    assert engine.count_nodes() == 0


@pytest.mark.parametrize(
    ("name", "text", "title"),
    [
        ("a.md", "\r\n# Harbour dues ##\r\nText", "Harbour dues"),
        ("a.md", "Harbour dues\n====\nText", "Harbour dues"),
        ("a.md", '---\ndate: 2001\ntitle: "Harbour dues"\n---\n# Other', "Harbour dues"),
        ("a.md", "---\ndate: 2001\n---\n# C#", "C#"),
        ("harbour_dues.md", "Text\n\n```\n# a comment\n```", "harbour dues"),
        ("dues.txt", "# not a heading", "dues"),
    ],
)
def test_the_title_of_a_text_file(tmp_path, name, text, title):
    (tmp_path / name).write_bytes(text.encode())
    (entry,) = read_entries(File(tmp_path / name, name), "utf-8", None)
    assert entry.document["title"] == title


def test_the_bench_scores_each_mode(variables, endpoint, tmp_path):
    (tmp_path / "tiny/qrels").mkdir(parents=True)
    (tmp_path / "tiny/corpus.jsonl").write_text(lines(DOCUMENTS))
    (tmp_path / "tiny/queries.jsonl").write_text(lines([{"_id": "q", "text": QUESTION}]))
    (tmp_path / "tiny/qrels/test.tsv").write_text(
        "query\tdocument\tscore\nq\tfirm\t1\nq\tmira\t1\n"
    )
    printed = cairngraph("bench", "--retrieval", tmp_path, "--json", env=variables).stdout
    modes = json.loads(printed)["retrieval"][0]["modes"]
    assert (modes["text"]["recall_at_5"], modes["graph"]["recall_at_5"]) == (0.5, 1)
    assert modes["text"]["ndcg_at_10"] == pytest.approx(0.6131, abs=1e-4)
