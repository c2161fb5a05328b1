"""Short ways to run a statement and look at what came of it."""

import pytest

from cairngraph.errors import CairnGraphError


def table(graph, statement, parameters=None, **options):
    return [tuple(row.values()) for row in graph.query(statement, parameters, **options)]


def column(graph, statement, parameters=None, **options):
    return [value for (value,) in table(graph, statement, parameters, **options)]


def value(graph, statement, parameters=None, **options):
    (only,) = column(graph, statement, parameters, **options)
    return only


def refusal(graph, statement, parameters=None, **options):
    with pytest.raises(CairnGraphError) as raised:
        graph.query(statement, parameters, **options)
    return raised.value
