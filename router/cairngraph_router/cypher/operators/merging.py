"""MERGE. Each row must see what the rows before it made, yet a batch is matched in one go.

That answer stands until an action changes something that the pattern looks at. It outlasts a
creation too if the pattern is a lone node, or a lone edge between known nodes: what a row makes
then matches exactly the rows that ask for the same. Once it falls, rows are matched one by one.
"""

from collections.abc import Hashable

from cairngraph_core.cypher import functions
from cairngraph_core.cypher.values import equals, grouping_key
from cairngraph_router.cypher import plan as p
from cairngraph_router.cypher import syntax as s
from cairngraph_router.cypher.expressions import apply, compile_expression, evaluate_all
from cairngraph_router.cypher.operators.barrier import behind_barrier
from cairngraph_router.cypher.operators.updates import Assignments, Creation
from cairngraph_router.cypher.pipeline import Operator, Subpipeline, operator, position_of
from cairngraph_router.cypher.run import Batch, Row, Run
from cairngraph_router.cypher.trees import walk


@operator(p.Merge)
def _merge(step: p.Merge, columns: p.Columns) -> Operator:
    return behind_barrier(_Merge(step, columns).write)


class _Merge:
    def __init__(self, step: p.Merge, columns: p.Columns) -> None:
        (pattern,) = step.create.patterns
        self._match = Subpipeline(step.match, columns)
        self._fresh = [position_of(name, self._match.columns) for name in step.create.fresh]
        self._creation = Creation(step.create, columns, merging=True)
        created = step.create.columns(columns)
        self._path = [compile_expression(item.expression, created) for item in step.path]
        self._on_create = Assignments(step.on_create, step.columns(columns))
        self._on_match = Assignments(step.on_match, step.columns(columns))
        self._watched = _names_read_by(pattern)
        self._is_undirected = any(edge.direction is s.Direction.BOTH for edge in pattern.edges)
        self._identity = None
        if len(step.create.fresh) == 1:
            ends = [s.Variable(node.name) for node in pattern.nodes if pattern.edges]
            parts = pattern.parts[-1].properties or s.MapOf((), ()), *ends
            self._identity = [compile_expression(part, columns) for part in parts]

    async def write(self, run: Run, rows: Batch) -> Batch:
        stands = self._watched is not None
        matches = await self._matches(run, rows) if stands else [[]] * len(rows)
        await self._on_match.prepare(run, [match for some in matches for match in some])
        made: dict[Hashable, Row] = {}
        results: Batch = []
        for row, found, key in zip(rows, matches, await self._keys(run, rows), strict=True):
            run.writer.changed_names.clear()
            if not stands:
                (found,) = await self._matches(run, [row])
            elif key in made:
                found = await self._with_path(run, [row + made[key]])
            for match in found:
                await self._on_match.assign(run, match)
            if not found:
                (created,) = await self._creation.write(run, [row])
                found = await self._with_path(run, [created])
                await self._on_create.assign(run, found[0])
                made[key] = created[len(row) :]
                stands &= key is not None
            stands &= run.writer.changed_names.isdisjoint(self._watched or ())
            results += found
            if run.pacer.is_due():
                await run.pacer.pause()
        return results

    async def _matches(self, run: Run, rows: Batch) -> list[Batch]:
        """Return the whole rows that each of `rows` becomes."""
        matches: list[Batch] = [[] for _ in rows]
        count = 0
        async with self._match.run(run, rows) as batches:
            async for batch in batches:
                joined = [(*rows[row[0]], *[row[i] for i in self._fresh]) for row in batch]
                for row, match in zip(batch, await self._with_path(run, joined), strict=True):
                    matches[row[0]].append(match)
                count += len(batch)
                run.memory.check(count * (64 + 8 * len(joined[0])))
        return matches

    async def _with_path(self, run: Run, rows: Batch) -> Batch:
        paths = await evaluate_all(run, self._path, rows)
        return [row + path for row, path in zip(rows, paths, strict=True)]

    async def _keys(self, run: Run, rows: Batch) -> list[Hashable]:
        """Return keys that are equal for rows that ask for the same; None if that is not known."""
        if self._identity is None or self._watched is None:
            return [None] * len(rows)

        def key_of(properties: object, *ends: object) -> Hashable:
            if not equals(properties, properties):  # it holds a null, so nothing matches it
                return None
            keys = map(grouping_key, ends)
            return grouping_key(properties), frozenset(keys) if self._is_undirected else tuple(keys)

        identities = await evaluate_all(run, self._identity, rows)
        if len(rows) > 1 and identities[0][0] is identities[-1][0]:  # counted once, copied for each
            run.memory.use_for(identities)
        return await apply(run, key_of, identities, -1)


def _names_read_by(pattern: s.Pattern) -> frozenset[str] | None:
    """Return the labels and properties on which its matches depend, or None if it could be any."""
    names: set[str] = set()
    for part in walk(pattern):
        match part:
            case s.NodePattern(labels=labels) | s.HasLabels(labels=labels) | s.MapOf(keys=labels):
                names.update(labels)
            case s.Property(key=key) | s.Subscript(index=s.Literal(str(key))):
                names.add(key)
            case s.Subscript(index=s.Literal()):
                pass
            case s.Subscript() | s.MapProjection() | p.Nested():
                return None
            case s.FunctionCall(name):
                function = functions.lookup(name)
                if isinstance(function, functions.Function) and function.reads_records:
                    return None
    return frozenset(names)
