"""Journeys: durable workflows whose rules the server enforces.

`JourneyEngine` and `AsyncJourneyEngine` are the way in. A `JourneyDefinition` is made of
`StageSpec`s, and can be written, read, compared and drawn without a server. Nothing here decides
whether a transition is allowed.
"""

import importlib
from typing import TYPE_CHECKING

from cairngraph.journey._definition import JourneyDefinition
from cairngraph.journey._differences import DefinitionChange
from cairngraph.journey._engines import AsyncJourneyEngine, JourneyEngine
from cairngraph.journey._results import (
    ActiveStage,
    Advice,
    Assessment,
    Completion,
    HITLTask,
    JourneyEvent,
    JourneyInstance,
    Replay,
    SoundnessFault,
    Step,
    StepOutput,
)
from cairngraph.journey._specs import (
    Assessor,
    Fork,
    Parliament,
    SLAPolicy,
    StageSpec,
    StepContract,
    Transition,
)
from cairngraph.journey._watches import AsyncJourneyWatch, JourneyWatch
from cairngraph.journey._worker import StepFailed, StepRejected, StepResult

if TYPE_CHECKING:
    from cairngraph.journey.advisor import OVERRIDE_RATE_QUERY, JourneyAIAdvisor

__all__ = [
    "OVERRIDE_RATE_QUERY",
    "ActiveStage",
    "Advice",
    "Assessment",
    "Assessor",
    "AsyncJourneyEngine",
    "AsyncJourneyWatch",
    "Completion",
    "DefinitionChange",
    "Fork",
    "HITLTask",
    "JourneyAIAdvisor",
    "JourneyDefinition",
    "JourneyEngine",
    "JourneyEvent",
    "JourneyInstance",
    "JourneyWatch",
    "Parliament",
    "Replay",
    "SLAPolicy",
    "SoundnessFault",
    "StageSpec",
    "Step",
    "StepContract",
    "StepFailed",
    "StepOutput",
    "StepRejected",
    "StepResult",
    "Transition",
]

if not TYPE_CHECKING:  # the advisor loads when it is first named, since routers have no use for it

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.advisor"), name)
