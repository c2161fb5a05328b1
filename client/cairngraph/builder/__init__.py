"""The Builder: agents turn a prompt into a small, tested project.

A build is a journey (`_journey`), and the graph is its only store. A step (`_steps`) commits its
files, its events and its move together, so a worker may die at any point, and only the step that
it was in is done again. No step runs in a server.

What a model writes is untrusted. Every path passes `_project`, on the way in and on the way out,
and code runs only in `_sandbox`. A scorecard holds what `_checks` found, and no model's opinion.
"""

from cairngraph.builder._builder import Builder
from cairngraph.builder._journey import JOURNEY_TYPE, PHASES
from cairngraph.builder._records import Build, BuildEvent, Check, Finding, Scorecard
from cairngraph.builder._sandbox import Sandbox, SandboxRun, SandboxUnavailable

__all__ = [
    "JOURNEY_TYPE",
    "PHASES",
    "Build",
    "BuildEvent",
    "Builder",
    "Check",
    "Finding",
    "Sandbox",
    "SandboxRun",
    "SandboxUnavailable",
    "Scorecard",
]
