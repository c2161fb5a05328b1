"""Scripted agents, who build a Python package that adds up prices."""

import asyncio
import re

PROMPT = "A library that adds up the prices in a shopping basket"
BACKEND = "BackendDevelopmentAgent"
CODE = "def total(prices):\n    return sum(prices)\n"
BUGGY = "def total(prices):\n    return sum(prices[1:])\n"
TEST = """\
import unittest
from basket import total

class Totals(unittest.TestCase):
    def test_two(self):
        self.assertEqual(total([2, 3]), 5)

    def test_none(self):
        self.assertEqual(total([]), 0)
"""
FILES = {
    "IdeationAgent": {"docs/requirements.md": "1. Add up prices.\n"},
    "ArchitectureAgent": {"docs/architecture.md": "One module, basket.py.\n"},
    "DatabaseAgent": {"docs/data.md": "One table.\n"},
    "APIDevelopmentAgent": {"docs/interface.md": "total(prices) -> number\n"},
    "BackendDevelopmentAgent": {"basket.py": CODE},
    "FrontendDevelopmentAgent": {"index.html": "<h1>Basket</h1>\n"},
    "InfrastructureDevelopmentAgent": {"Dockerfile": "FROM python:3\n"},
    "UnittestAgent": {"tests/test_basket.py": TEST},
    "IntegrationTestAgent": {
        "tests/test_whole.py": "import basket\n\ndef test():\n    assert basket.total([1]) == 1\n"
    },
    "SecurityQAAgent": {"docs/security.md": "It reads no input.\n"},
    "DeploymentAgent": {"pyproject.toml": '[project]\nname = "basket"\n'},
    "DocumentationAgent": {"README.md": "# Basket\n"},
}


def add_agent(engine, name, phase, **properties):
    given = {"name": name, "phase": phase, "domain": "small", "required": True} | properties
    engine.add_node(name, ["AgentType"], given)


def agent_of(request):
    found = re.match(r"You are (\w+),", request.system)
    return found and found[1]


def work(files, summary="Done.", **more):
    listed = [{"path": path, "content": content} for path, content in files.items()]
    return {"files": listed, "summary": summary, **more}


class Cast:
    """Answers every request of a build.

    Attributes:
        drafts: By agent, answers to give before its usual work.
        unmet: By agent, what it finds when it checks its work.
        blamed: Who the supervisor sends back when a check has failed.
        objections: Who it sends back, one at each gate, though none has.
    """

    def __init__(self):
        self.needs, self.domain = [], "software"
        self.drafts, self.unmet = {}, {}
        self.blamed, self.objections = "BackendDevelopmentAgent", []

    def __call__(self, request):
        agent = agent_of(request)
        if request.wants("needs"):
            return {"project": "Basket Totals", "domain": self.domain, "needs": self.needs}
        if request.wants("criteria"):
            return {"steps": ["Write it"], "criteria": ["It is complete"]}
        if request.wants("unmet"):
            return {"unmet": self.unmet.get(agent, [])}
        if request.wants("reruns"):
            names = [self.blamed] if "The checks failed" in request.prompt else []
            names = names or self.objections[:1]
            del self.objections[:1]
            return {"reruns": [{"agent": name, "instruction": "Count all."} for name in names]}
        if self.drafts.get(agent):
            return self.drafts[agent].pop(0)
        lessons = ["Keep prices in whole cents."] if agent == "BackendDevelopmentAgent" else []
        return work(FILES.get(agent, {}), f"{agent} is done.", lessons=lessons)


def asked(model, agent, field="files"):
    """Return the requests in which an agent was asked for its work, or for another answer."""
    return [each for each in model.requests if agent_of(each) == agent and each.wants(field)]


def carry_on(builder, model, build_id, **options):
    """Work until the build ends, waits or stalls, and return it."""

    async def run():
        while (build := await builder.status(build_id)).status == "running":
            await builder.work(model.provider(), build_id=build_id, until_idle=True, **options)
            await asyncio.sleep(0.05)  # a retry may be waiting
        return build

    return asyncio.run(run())


def build(builder, model, prompt=PROMPT, sandbox=None, **options):
    started = asyncio.run(builder.start(prompt, **options))
    return carry_on(builder, model, started.build_id, sandbox=sandbox)


def events_of(builder, build_id, cursor=None):
    async def collect():
        return [event async for event in builder.follow(build_id, cursor)]

    return asyncio.run(collect())


def data_of(events, event_type):
    return [event.data for event in events if event.event_type == event_type]
