"""The tenant's agents, and which of them work on a prompt, in what order."""

import dataclasses
from typing import Final

import msgspec

from cairngraph._async_engine import AsyncGraphEngine, AsyncTransaction
from cairngraph._calls.agent_types import (
    AGENT_TYPE,
    DEPENDS_ON,
    FOLLOWS_IN_SEQUENCE,
    in_working_order,
)
from cairngraph._results import Node
from cairngraph.builder import _default_team, _memory
from cairngraph.builder._journey import PHASES
from cairngraph.builder._records import Agent
from cairngraph.errors import FailedPrecondition, InvalidArgument
from cairngraph.limits import BUILD_PHASE_MAX_AGENTS

_ALL: Final = {"node_type": AGENT_TYPE}


async def install(engine: AsyncGraphEngine) -> None:
    """Add the default agents, unless the tenant has any agent already."""
    if await engine.count_nodes(_ALL):
        return
    await engine.create_text_index(AGENT_TYPE, ["description"], if_not_exists=True)
    await _memory.install(engine)
    agents = _default_team.AGENTS
    vectors = await _memory.vectors(engine, AGENT_TYPE, [agent.description for agent in agents])

    async def add(tx: AsyncTransaction) -> None:
        if await tx.count_nodes(_ALL):
            return
        for agent, vector in zip(agents, vectors, strict=True):
            properties = dataclasses.asdict(agent)
            await tx.add_node(f"agent:{agent.name}", [AGENT_TYPE], {**properties, **vector})
        for kind, pairs in (
            (DEPENDS_ON, _default_team.DEPENDS_ON),
            (FOLLOWS_IN_SEQUENCE, _default_team.FOLLOWS_IN_SEQUENCE),
        ):
            for later, earlier in pairs:
                await tx.add_edge(f"agent:{later}", f"agent:{earlier}", kind)

    await engine.transact(add)


async def domains(engine: AsyncGraphEngine) -> list[str]:
    nodes = (await engine.query(filters=_ALL)).nodes
    named = {domain for node in nodes if isinstance(domain := node.properties.get("domain"), str)}
    return sorted(named)


async def require_domain(engine: AsyncGraphEngine, domain: str) -> None:
    known = await domains(engine) or sorted({agent.domain for agent in _default_team.AGENTS})
    if domain not in known:
        message = f"no agent has the domain {domain[:100]!r}; there are: {', '.join(known)}"
        raise InvalidArgument(message, field="domain")


async def pick(engine: AsyncGraphEngine, query: str, domain: str) -> list[Agent]:
    """Return those that `query` finds, the required ones and all that they depend on, in order."""
    wanted: list[str] = []
    for phase in PHASES:
        filters = {"domain": domain, "phase": phase}
        # By words alone: by vectors, every agent is a hit for every prompt.
        hits = await engine.search.hybrid(
            query, [AGENT_TYPE], filters, BUILD_PHASE_MAX_AGENTS, mode="text"
        )
        wanted += [hit["id"] for hit in hits]
    required = await engine.query(filters=_ALL | {"domain": domain, "required": True})
    wanted += [node.node_id for node in required.nodes]
    agents: dict[str, Agent] = {}
    earlier: dict[str, list[str]] = {}
    for agent_id in wanted:
        node = None if agent_id in agents else await engine.get_node(agent_id)
        if node is None or AGENT_TYPE not in node.labels:
            continue
        agents[agent_id] = _agent(node)
        edges = (await engine.traverse(agent_id, [DEPENDS_ON, FOLLOWS_IN_SEQUENCE])).edges
        earlier[agent_id] = [edge.target_id for edge in edges]
        wanted += [edge.target_id for edge in edges if edge.edge_type == DEPENDS_ON]
    if not agents:
        known = ", ".join(await domains(engine))
        raise FailedPrecondition(f"no agent of the domain {domain!r} fits; there are: {known}")
    ordered = sorted(in_working_order(earlier), key=lambda each: PHASES.index(agents[each].phase))
    for place, agent_id in enumerate(ordered):
        if late := set(earlier[agent_id]) & set(ordered[place:]):
            raise FailedPrecondition(
                f"{agent_id} must work after {min(late)}, but their edges form a cycle, or"
                " contradict their phases"
            )
    return _require_sound([agents[agent_id] for agent_id in ordered])


def _agent(node: Node) -> Agent:
    try:
        agent = msgspec.convert(node.properties, Agent)
    except msgspec.ValidationError as error:
        raise FailedPrecondition(f"the agent {node.node_id} is malformed: {error}") from None
    if agent.phase not in PHASES:
        raise FailedPrecondition(f"the phase of {node.node_id} is none of {', '.join(PHASES)}")
    return agent


def _require_sound(agents: list[Agent]) -> list[Agent]:
    names = [agent.name for agent in agents]
    phases = [agent.phase for agent in agents]
    for agent in agents:
        if names.count(agent.name) > 1:
            raise FailedPrecondition(f"two agents have the name {agent.name!r}")
        if phases.count(agent.phase) > BUILD_PHASE_MAX_AGENTS:
            raise FailedPrecondition(
                f"{agent.phase} would have more than {BUILD_PHASE_MAX_AGENTS} agents"
            )
    return agents
