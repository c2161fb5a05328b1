"""What the callers in a convoy are told when their shard fails, or they give up."""

import asyncio

import pytest

from cairngraph.errors import OutcomeUnknown, Overloaded, Unavailable
from cairngraph.internal.v1.node_service_pb2 import Reply
from cairngraph_core.cluster.directory import Doubt
from cairngraph_core.model.insertions import Insertion
from cairngraph_core.tasks import Tasks
from cairngraph_router.transactions.convoys import Convoys


class Scene:
    """Three callers, and a shard that answers when the test says."""

    def __init__(self):
        self.tasks = Tasks(pytest.fail)
        self.answer = asyncio.get_running_loop().create_future()
        self.sent = asyncio.Queue()
        self.doubts = [Doubt() for _ in "abc"]
        convoys = Convoys(self, self.tasks)
        rows = [Insertion(name, b"", b"", "", b"", name, b"") for name in "abc"]
        self.callers = [
            asyncio.create_task(convoys.insert((1, "tenant", 0), row, doubt))
            for row, doubt in zip(rows, self.doubts, strict=True)
        ]

    def leader_of(self, _):
        return 1

    async def call_server(self, _, call):
        self.sent.put_nowait(list(call.insert.node_ids))
        answer = await self.answer
        if isinstance(answer, Exception):
            raise answer
        return Reply(insert={"timestamps": answer})

    def in_doubt(self):
        return [doubt.unanswered for doubt in self.doubts]


@pytest.mark.parametrize(
    ("answer", "timestamps", "in_doubt"),
    [
        ([7, 0, 9], [7, 0, 9], [1, 0, 1]),
        (Unavailable("no leader"), [0, 0, 0], [0, 0, 0]),
        (Overloaded("full"), [0, 0, 0], [0, 0, 0]),
        (OutcomeUnknown("cut off"), [0, 0, 0], [1, 1, 1]),
    ],
)
def test_only_a_row_that_is_known_to_be_unwritten_is_out_of_doubt(answer, timestamps, in_doubt):
    async def play():
        scene = Scene()
        scene.answer.set_result(answer)
        return await asyncio.gather(*scene.callers), scene.in_doubt()

    assert asyncio.run(play()) == (timestamps, in_doubt)


def test_a_caller_who_gives_up_before_it_leaves_is_left_out():
    async def play():
        scene = Scene()
        asyncio.get_running_loop().call_soon(scene.callers[1].cancel)
        return await scene.sent.get(), scene.in_doubt()

    assert asyncio.run(play()) == (["a", "c"], [1, 0, 1])


def test_the_call_ends_when_its_last_caller_gives_up():
    async def play():
        scene = Scene()
        await scene.sent.get()
        for caller in scene.callers:
            assert not scene.answer.cancelled()
            caller.cancel()
            await asyncio.wait([caller])
        await asyncio.wait_for(scene.tasks.wait(), 60)
        return scene.answer.cancelled(), scene.in_doubt()

    assert asyncio.run(play()) == (True, [1, 1, 1])


def test_callers_go_on_when_the_router_stops_before_it_leaves():
    async def play():
        scene = Scene()
        asyncio.get_running_loop().call_soon(scene.tasks.cancel)
        return await asyncio.gather(*scene.callers), scene.in_doubt(), scene.sent.empty()

    assert asyncio.run(play()) == ([0, 0, 0], [0, 0, 0], True)
