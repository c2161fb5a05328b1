"""Answers the jobs that come over standard input, which is a socket, until that closes."""

import ctypes
import os
import signal
import socket
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Final

import msgspec

from cairngraph.errors import CairnGraphError, Internal, ResourceExhausted
from cairngraph.internal.v1.topology_pb2 import TopologyPage
from cairngraph_router.analytics import jobs
from cairngraph_router.analytics.worker import betweenness, groups, pagerank, paths
from cairngraph_router.analytics.worker.graph import Graph, assemble

_NICENESS: Final = 5
_PR_SET_PDEATHSIG: Final = 1


def main() -> None:
    _give_way()
    channel = socket.socket(fileno=sys.stdin.fileno())
    with channel.makefile("rb") as frames, suppress(EOFError, ConnectionError):
        while True:
            answer = msgspec.msgpack.encode(_answer(frames))
            channel.sendall(jobs.LENGTH.pack(len(answer)))
            channel.sendall(answer)


def _give_way() -> None:
    """Come after the database for the processor and for memory, and do not outlive it."""
    os.nice(_NICENESS)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal sends it to the router too
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        with suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")


def _answer(frames: BinaryIO) -> jobs.Findings | jobs.Refusal:
    job = msgspec.msgpack.decode(_read_frame(frames), type=jobs.Job)
    pages = [TopologyPage.FromString(_read_frame(frames)) for _ in range(job.page_count)]
    error: CairnGraphError
    try:
        return _run(job, assemble(pages, job.weight_property))
    except MemoryError:
        error = ResourceExhausted("the router's machine lacks the memory for this subgraph")
    except CairnGraphError as refusal:
        error = refusal
    except Exception as failure:
        traceback.print_tb(failure.__traceback__)  # its text might quote the data
        error = Internal(f"the algorithm failed with {type(failure).__name__}; the log has more")
    return jobs.Refusal(error.to_detail().SerializeToString())


def _run(job: jobs.Job, graph: Graph) -> jobs.Findings:
    match job.algorithm:
        case jobs.PageRank():
            return pagerank.rank(graph, job.algorithm)
        case jobs.Communities():
            return groups.communities(graph, job.algorithm, job.memo)
        case jobs.Components():
            return groups.components(graph, job.algorithm)
        case jobs.Betweenness():
            return betweenness.measure(graph, job.algorithm, job.memo)
        case jobs.ShortestPaths():
            return paths.find(graph, job.algorithm)


def _read_frame(frames: BinaryIO) -> bytes:
    def read(size: int) -> bytes:
        if len(data := frames.read(size)) < size:
            raise EOFError
        return data

    return read(*jobs.LENGTH.unpack(read(jobs.LENGTH.size)))


main()
