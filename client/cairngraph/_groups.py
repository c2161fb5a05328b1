"""The calls that an engine groups under a name, such as `engine.nodes`, blocking and async."""

from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec

from cairngraph._calls import agent_types, feedback, memory, provenance, records, writes
from cairngraph._calls.effects import Result, Steps, present_as
from cairngraph._calls.scope import Scope

_Arguments = ParamSpec("_Arguments")


class _Group:
    def __init__(self, scope: Scope, run: Callable[[Steps[Any]], Any]) -> None:
        self._scope = scope
        self._run = run


def _blocking(
    operation: Callable[Concatenate[Scope, _Arguments], Steps[Result]],
) -> Callable[Concatenate[_Group, _Arguments], Result]:
    def method(self: _Group, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Result:
        result: Result = self._run(operation(self._scope, *args, **kwargs))
        return result

    present_as(method, operation)
    return method


def _async(
    operation: Callable[Concatenate[Scope, _Arguments], Steps[Result]],
) -> Callable[Concatenate[_Group, _Arguments], Coroutine[Any, Any, Result]]:
    async def method(
        self: _Group, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs
    ) -> Result:
        result: Result = await self._run(operation(self._scope, *args, **kwargs))
        return result

    present_as(method, operation)
    return method


class Nodes(_Group):
    """`engine.nodes`. Nodes as dicts, with their history."""

    create = _blocking(records.create)
    update = _blocking(records.update)
    get = _blocking(records.get)
    list = _blocking(records.list_nodes)
    delete = _blocking(writes.delete_node)
    get_history = _blocking(provenance.get_node_history)
    get_ledger = _blocking(provenance.get_node_ledger)


class AsyncNodes(_Group):
    """`engine.nodes`. Nodes as dicts, with their history."""

    create = _async(records.create)
    update = _async(records.update)
    get = _async(records.get)
    list = _async(records.list_nodes)
    delete = _async(writes.delete_node)
    get_history = _async(provenance.get_node_history)
    get_ledger = _async(provenance.get_node_ledger)


class Edges(_Group):
    """`engine.edges`. The history of edges."""

    get_history = _blocking(provenance.get_edge_history)
    get_ledger = _blocking(provenance.get_edge_ledger)


class AsyncEdges(_Group):
    """`engine.edges`. The history of edges."""

    get_history = _async(provenance.get_edge_history)
    get_ledger = _async(provenance.get_edge_ledger)


class Agents(_Group):
    """`engine.agents`. What an agent has done."""

    get_contributions = _blocking(provenance.get_contributions)
    get_errors = _blocking(provenance.get_agent_errors)


class AsyncAgents(_Group):
    """`engine.agents`. What an agent has done."""

    get_contributions = _async(provenance.get_contributions)
    get_errors = _async(provenance.get_agent_errors)


class Analytics(_Group):
    """`engine.analytics`. Figures over the tenant's history."""

    agents = _blocking(provenance.list_agents)


class AsyncAnalytics(_Group):
    """`engine.analytics`. Figures over the tenant's history."""

    agents = _async(provenance.list_agents)


class Search(_Group):
    """`engine.search`. Hits as dicts."""

    hybrid = _blocking(agent_types.hybrid)


class AsyncSearch(_Group):
    """`engine.search`. Hits as dicts."""

    hybrid = _async(agent_types.hybrid)


class Logging(_Group):
    """`engine.logging`. What agents report."""

    agent_error = _blocking(provenance.agent_error)


class AsyncLogging(_Group):
    """`engine.logging`. What agents report."""

    agent_error = _async(provenance.agent_error)


class Memories(_Group):
    """`engine.memory`. An entity's trail, and past decisions."""

    history = _blocking(memory.history)
    search = _blocking(memory.search)


class AsyncMemories(_Group):
    """`engine.memory`. An entity's trail, and past decisions."""

    history = _async(memory.history)
    search = _async(memory.search)


class Feedback(_Group):
    """`engine.feedback`. Threads of judgements on a node, an edge or an advice."""

    open = _blocking(feedback.open_thread)
    record = _blocking(feedback.record)
    resolve = _blocking(feedback.resolve)
    summary = _blocking(feedback.summary)


class AsyncFeedback(_Group):
    """`engine.feedback`. Threads of judgements on a node, an edge or an advice."""

    open = _async(feedback.open_thread)
    record = _async(feedback.record)
    resolve = _async(feedback.resolve)
    summary = _async(feedback.summary)
