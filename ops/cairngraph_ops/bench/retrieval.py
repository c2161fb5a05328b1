"""How well each mode of search finds the documents that people have marked as relevant.

A data set is a folder in BEIR's layout: corpus.jsonl, queries.jsonl and qrels/test.tsv. It is
imported and searched as a user would, with the default settings.
"""

import contextlib
import json
import math
import statistics
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from cairngraph import GraphEngine
from cairngraph_ops.bench.processes import BenchError
from cairngraph_ops.importer.documents.run import DocumentImport
from cairngraph_ops.importer.options import Options
from cairngraph_ops.local.launch import launch_server

MODES: Final = ("vector", "text", "hybrid", "graph")
_JUDGEMENTS: Final = "qrels/test.tsv"


@dataclass(frozen=True)
class Question:
    text: str
    gains: Mapping[str, int]  # by the id of each relevant document


@dataclass(frozen=True)
class Quality:
    ndcg_at_10: float
    recall_at_5: float
    median_milliseconds: float


@dataclass(frozen=True)
class Result:
    name: str
    documents: int
    queries: int
    import_seconds: float
    modes: dict[str, Quality]


def find_data_sets(folders: Sequence[Path]) -> list[Path]:
    """Each of `folders` is a data set, or holds some."""
    found = []
    for folder in folders:
        near = [folder, *sorted(folder.glob("*"))]
        if not (sets := [each for each in near if (each / _JUDGEMENTS).is_file()]):
            raise BenchError(f"neither {folder} nor a folder in it has {_JUDGEMENTS}")
        found += sets
    return found


def measure(folder: Path, scratch: Path | None) -> Result:
    questions = read_questions(folder)
    with (
        tempfile.TemporaryDirectory(prefix="cairngraph-bench-", dir=scratch) as data,
        launch_server(Path(data)) as server,
        GraphEngine(server.target) as engine,
    ):
        engine.embed(["so that a missing model is an error, and its download is not timed"])
        started = time.monotonic()
        with contextlib.redirect_stdout(sys.stderr):
            documents = DocumentImport([folder / "corpus.jsonl"], Options())
            documents.send(engine, lambda _: None)
        seconds = time.monotonic() - started
        if engine.get_retrieval_settings().reembedding:
            raise BenchError("the model stopped answering during the import")
        return Result(
            folder.resolve().name,
            documents.count,
            len(questions),
            seconds,
            judge(engine, questions),
        )


def read_questions(folder: Path) -> list[Question]:
    gains: dict[str, dict[str, int]] = {}
    try:
        for line in (folder / _JUDGEMENTS).read_text("utf-8").strip().splitlines()[1:]:
            query_id, document_id, gain = line.split("\t")
            if int(gain) > 0:
                gains.setdefault(query_id, {})[document_id] = int(gain)
        with (folder / "queries.jsonl").open(encoding="utf-8-sig") as lines:
            texts = {str(x["_id"]): x["text"] for x in map(json.loads, filter(str.strip, lines))}
        questions = [Question(texts[i], relevant) for i, relevant in gains.items()]
    except (ValueError, KeyError) as error:
        raise BenchError(f"{folder} is not in BEIR's layout: {error!r}") from None
    if not questions:
        raise BenchError(f"{folder / _JUDGEMENTS} marks nothing as relevant")
    return questions


def judge(engine: GraphEngine, questions: Sequence[Question]) -> dict[str, Quality]:
    qualities = {}
    for mode in MODES:
        ndcgs, recalls, seconds = [], [], []
        for question in questions:
            started = time.perf_counter()
            hits = engine.hybrid_search(question.text, k=10, mode=mode, ids_only=True)
            seconds.append(time.perf_counter() - started)
            ids, gains = [hit.node_id for hit in hits], question.gains
            ideal = sorted(gains.values(), reverse=True)[:10]
            ndcgs.append(_discounted([gains.get(i, 0) for i in ids]) / _discounted(ideal))
            recalls.append(len(gains.keys() & ids[:5]) / len(gains))
        qualities[mode] = Quality(
            statistics.fmean(ndcgs), statistics.fmean(recalls), 1000 * statistics.median(seconds)
        )
    return qualities


def print_table(console: Console, results: Sequence[Result]) -> None:
    table = Table("Data set", "Measure", *map(str.capitalize, MODES), box=box.SIMPLE_HEAD)
    for result in results:
        modes = result.modes.values()
        table.add_row(Text(result.name), "nDCG@10", *(f"{x.ndcg_at_10:.3f}" for x in modes))
        table.add_row(
            f"{result.documents:,} documents", "Recall@5", *(f"{x.recall_at_5:.3f}" for x in modes)
        )
        table.add_row(
            f"{result.queries:,} queries",
            "Median ms",
            *(f"{x.median_milliseconds:.1f}" for x in modes),
            end_section=True,
        )
    console.print(table)


def _discounted(gains: Sequence[int]) -> float:
    return sum(gain / math.log2(rank + 2) for rank, gain in enumerate(gains))
