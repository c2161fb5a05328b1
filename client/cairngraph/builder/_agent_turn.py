"""One agent's turn: plan, do, check and, if the check finds something, act."""

import asyncio
from typing import Final

import msgspec

from cairngraph.builder import _checks, _memory, _prompts
from cairngraph.builder._desk import Desk
from cairngraph.builder._project import Project, is_test
from cairngraph.builder._prompts import Plan, SelfReview, Work, render
from cairngraph.builder._records import Agent
from cairngraph.builder._sandbox import Sandbox
from cairngraph.genai import Usage
from cairngraph.journey import StepResult
from cairngraph.limits import BUILD_MEMORY_MAX_CHARACTERS, BUILD_NOTE_MAX_CHARACTERS

_LESSONS_MAX: Final = 3


async def take_turn(desk: Desk) -> StepResult:
    turn, *waiting = desk.progress.queue
    (agent,) = (each for each in desk.brief.agents if each.name == turn.agent)
    generate = desk.equipment.provider.generate
    system = render(_prompts.AGENT, agent=agent)
    reminders = await _memory.reminders(desk.equipment.engine, agent, desk.progress.prompt)
    spent: list[Usage] = []

    async def work_on(project: Project, template: str, **values: object) -> tuple[Work, Project]:
        situation = desk.situation(project, _own(project, agent), reminders, turn.feedback)
        reply = await generate(
            render(template, situation=situation.text, **values),
            output=Work,
            system=system,
            tools=situation.tools,
            check=lambda work: _apply(project, work, agent),
            simple=False,
        )
        spent.append(reply.usage)
        return reply.output, _apply(project, reply.output, agent)

    situation = desk.situation(desk.project, _own(desk.project, agent), reminders, turn.feedback)
    prompt = render(_prompts.PLAN, situation=situation.text)
    planned = await generate(prompt, output=Plan, system=system, tools=situation.tools)
    plan = planned.output

    work, project = await work_on(desk.project, _prompts.DO, plan=plan)

    own = {path: project.files[path] for path in _own(project, agent)}
    shown = _prompts.within_budget(own, [])
    others = [path for path in own if path not in shown]
    prompt = render(_prompts.CHECK, plan=plan, summary=work.summary, files=shown, others=others)
    review = await generate(prompt, output=SelfReview, system=system, simple=True)
    spent += [planned.usage, review.usage]
    problems = await asyncio.to_thread(_faults, project, agent, desk.equipment.sandbox)
    problems += review.output.unmet

    if problems:
        draft = {"plan": plan, "summary": work.summary, "problems": problems}
        work, project = await work_on(project, _prompts.ACT, **draft)

    lessons = [
        text for text in work.lessons if 0 < len(text.strip()) <= BUILD_MEMORY_MAX_CHARACTERS
    ]
    event = {
        "agent": agent.name,
        "content": work.summary,
        "tokens": sum(spent, Usage()).total_tokens,
        "phase": desk.phase,
        "files": project.differences(desk.project),
        "lessons": lessons[:_LESSONS_MAX],
        "refined": bool(problems),
        "rerun": bool(turn.feedback),
        "edited": False,
    }
    return StepResult(
        {"agent": agent.name},
        context={"queue": msgspec.to_builtins(waiting)},
        writes=desk.writes("agent_output", event, project=project),
    )


def _own(project: Project, agent: Agent) -> list[str]:
    return [path for path, author in project.authors.items() if author == agent.name]


def _apply(project: Project, work: Work, agent: Agent) -> Project:
    """Return the project after the work. A `ValueError` goes back to the model."""
    if len(work.summary) > BUILD_NOTE_MAX_CHARACTERS:
        raise ValueError(f"the summary may have at most {BUILD_NOTE_MAX_CHARACTERS:,} characters")
    changes = dict.fromkeys(work.delete) | {file.path: file.content for file in work.files}
    changed = project.changed(changes, agent.name)
    for path in filter(is_test, changed.differences(project)):
        # Otherwise the quickest way past a failing test would be to delete it.
        if (author := project.authors.get(path, agent.name)) != agent.name:
            raise ValueError(f"{path} is a test of {author or 'a reviewer'}: leave it as it is")
    return changed


def _faults(project: Project, agent: Agent, sandbox: Sandbox | None) -> list[str]:
    """Tests are left to the gate: an agent who saw its test fail might bend it to fit a bug."""
    own = _own(project, agent)
    checks = [
        _checks.deliverables(project.files, [agent]),
        _checks.syntax(project.files, own, sandbox),
        _checks.security({path: project.files[path] for path in own}),
    ]
    return list(map(str, _checks.findings_of(checks)))
