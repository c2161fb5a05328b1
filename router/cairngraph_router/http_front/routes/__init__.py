"""Every route. Each is a few lines on the SDK, whose docstrings say more."""

from typing import Final

from cairngraph_router.http_front.route import Route
from cairngraph_router.http_front.routes import (
    builds,
    changes,
    cypher,
    graph,
    journeys,
    search,
    server,
    tasks,
)

ROUTES: Final = tuple(
    declared
    for module in (cypher, graph, search, changes, journeys, tasks, builds, server)
    for declared in vars(module).values()
    if isinstance(declared, Route)
)
