"""Repairs that the keeper has no room for, which would take a server 10,000 documents to show."""

import asyncio
from unittest.mock import AsyncMock, Mock

from cairngraph_router.documents import keeper
from cairngraph_router.documents.settings import Settings, Space


def test_too_many_repairs_become_a_pass_for_a_tenant_that_has_chunks(monkeypatch):
    settings = {"embedded": Settings(active=Space(1, "words", 256, b"")), "plain": Settings()}
    monkeypatch.setattr(keeper, "_REPAIRS_MAX", 2)
    monkeypatch.setattr(keeper, "read_settings", AsyncMock(side_effect=lambda _, t: settings[t]))

    async def passes_after(tenant, document_ids):
        async with asyncio.TaskGroup() as group:
            own = keeper.Keeper(Mock(), Mock(), Mock(), AsyncMock(), Mock(spawn=group.create_task))
            own.ask_for_pass = AsyncMock()
            own.repair(tenant, document_ids)
        return own.ask_for_pass.await_count

    assert asyncio.run(passes_after("embedded", ["a", "b"])) == 0
    assert asyncio.run(passes_after("embedded", ["a", "b", "c"])) == 1
    assert asyncio.run(passes_after("plain", ["a", "b", "c"])) == 0
