"""Plans the patterns of one MATCH: start from the most selective node, and follow the edges."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from cairngraph_router.cypher import plan as p
from cairngraph_router.cypher import syntax as s
from cairngraph_router.cypher.planning import subqueries
from cairngraph_router.cypher.planning.draft import Draft
from cairngraph_router.cypher.predicates import hint_from, ids_from
from cairngraph_router.cypher.trees import map_children
from cairngraph_router.cypher.variables import conjuncts, free_variables, has_subquery


@dataclass(frozen=True, slots=True)
class _Link:
    """An edge of a pattern, with the names of its ends."""

    left: str
    name: str
    right: str
    edge: s.EdgePattern
    pattern: s.Pattern


def named(pattern: s.Pattern, draft: Draft) -> s.Pattern:
    """Give a variable to each node and edge that has none."""
    return map_children(
        pattern,
        lambda part: replace(part, variable=draft.hidden_name()) if part.variable is None else part,
    )


def path_of(pattern: s.Pattern) -> p.PathOf:
    edges = tuple(s.Variable(edge.name) for edge in pattern.edges)
    return p.PathOf(s.Variable(pattern.nodes[0].name), edges, at=pattern.at)


def add_paths(draft: Draft, patterns: Sequence[s.Pattern]) -> None:
    items = [s.Item(each.variable, path_of(each)) for each in patterns if each.variable is not None]
    if items:
        draft.add(p.Extend(tuple(items)))


def add_match(draft: Draft, patterns: Sequence[s.Pattern], where: s.Expression | None) -> None:
    patterns = [named(pattern, draft) for pattern in patterns]
    declared = [part.name for pattern in patterns for part in pattern.parts]
    declared += [pattern.variable for pattern in patterns if pattern.variable is not None]
    patterns = [subqueries.planned(pattern, draft, declared) for pattern in patterns]
    _Matcher(draft, patterns, subqueries.planned(where, draft, declared)).plan()


class _Matcher:
    def __init__(self, draft: Draft, patterns: list[s.Pattern], where: s.Expression | None) -> None:
        self._draft = draft
        self._patterns = patterns
        self._bound = set(draft.columns)
        self._used_edges: p.Columns = ()
        self._labels: dict[str, tuple[str, ...]] = {}  # of each node
        self._places: dict[str, int] = {}  # of each node in the text
        self._links: list[_Link] = []
        self._predicates: list[s.Expression] = []
        for pattern in patterns:
            for node in pattern.nodes:
                self._take_node(node)
            for left, edge, right in zip(
                pattern.nodes, pattern.edges, pattern.nodes[1:], strict=False
            ):
                self._links.append(_Link(left.name, edge.name, right.name, edge, pattern))
                if not edge.hops and not pattern.shortest:
                    self._predicates += _conditions(edge)
        self._predicates += conjuncts(where)
        self._predicates_on: dict[str, list[s.Expression]] = defaultdict(list)
        for predicate in self._predicates:
            for name in free_variables(predicate):
                self._predicates_on[name].append(predicate)
        self._ways_to_find = {x: list(_ways(x, self._predicates_on[x])) for x in self._labels}

    def plan(self) -> None:
        given = [name for name in self._labels if name in self._bound]
        # This also drops the rows in which the variable is null.
        self._draft.keep(map(self._has_labels, given))
        while self._follow_an_edge() or self._start_from_an_edge() or self._start_from_a_node():
            pass
        for link in self._links:  # only shortest paths are left, and now have both their ends
            self._add_link(link, link.left)
        add_paths(self._draft, self._patterns)
        self._draft.keep(self._predicates)

    def _take_node(self, node: s.NodePattern) -> None:
        required = () if node.any_label else node.labels
        self._labels[node.name] = tuple(dict.fromkeys(self._labels.get(node.name, ()) + required))
        self._places.setdefault(node.name, node.at)
        if node.any_label:
            tests = [s.HasLabels(s.Variable(node.name), (label,)) for label in node.labels]
            self._predicates.append(s.Logical("OR", tuple(tests)))
        self._predicates += _conditions(node)

    def _add(self, step: p.Step) -> None:
        self._draft.add(step)
        self._bound.update(step.columns(()))

    def _follow_an_edge(self) -> bool:
        ways = [
            (link, start, end)
            for link in self._links
            for start, end in ((link.left, link.right), (link.right, link.left))
            if start in self._bound and not link.pattern.shortest
        ]
        if not ways:
            return False
        link, start, _ = min(ways, key=lambda w: (w[2] not in self._bound, bool(w[0].edge.hops)))
        self._links.remove(link)
        self._add_link(link, start)
        return True

    def _start_from_an_edge(self) -> bool:
        for link in self._links:
            if link.edge.hops or link.pattern.shortest:
                continue
            if link.name not in self._bound:
                found = (ids_from(each, link.name) for each in self._predicates_on[link.name])
                if not (ids := next(filter(self._is_known, found), None)):
                    continue
                self._add(p.Seek(link.name, ids, edges=True))
            self._add(p.EdgeStart(link.left, s.Variable(link.name), link.edge.direction))
            self._check_labels(link.left)
            return True
        return False

    def _start_from_a_node(self) -> bool:
        if not (unbound := [name for name in self._labels if name not in self._bound]):
            return False
        name = max(unbound, key=self._selectivity)
        self._add(p.NodeScan(name, self._labels[name]))
        return True

    def _selectivity(self, name: str) -> tuple[bool, ...]:
        known = {way for way, needed in self._ways_to_find[name] if needed <= self._bound}
        return "id" in known, "=" in known, "IN" in known, bool(self._labels[name]), bool(known)

    def _is_known(self, value: s.Expression | None) -> bool:
        return value is not None and free_variables(value) <= self._bound

    def _check_labels(self, name: str) -> None:
        if self._labels[name]:
            self._draft.keep([self._has_labels(name)])

    def _has_labels(self, name: str) -> s.HasLabels:
        return s.HasLabels(s.Variable(name), self._labels[name], at=self._places[name])

    def _add_link(self, link: _Link, start: str) -> None:
        edge, backwards = link.edge, start != link.left
        end = link.left if backwards else link.right
        given = link.name in self._bound
        # A shortest path is always a list, even where the pattern asks for a single edge.
        unlisted = bool(link.pattern.shortest) and not edge.hops
        name = self._draft.hidden_name() if given or unlisted else link.name
        direction = edge.direction.opposite if backwards else edge.direction
        into = end in self._bound
        hop = p.Expand(start, name, end, direction, edge.types, self._used_edges, into)
        self._add(self._trails(link, hop, backwards) if edge.hops or unlisted else hop)
        self._used_edges += (name,)
        found = s.Subscript(s.Variable(name), s.Literal(0)) if unlisted else s.Variable(name)
        if given:
            self._draft.keep([s.Binary("=", found, s.Variable(link.name))])
        elif unlisted:
            self._add(p.Extend((s.Item(link.name, found),)))
        if not into:
            self._check_labels(end)

    def _trails(self, link: _Link, hop: p.Expand, backwards: bool) -> p.Trails:
        each, name, shortest = [], link.name, link.pattern.shortest
        own_name = hop.edge == name
        for condition in _conditions(link.edge):
            if own_name and free_variables(condition) <= self._bound | {name}:
                each.append(condition)
            elif link.edge.hops:
                self._predicates.append(s.Quantifier("all", name, s.Variable(name), condition))
            else:
                self._predicates.append(condition)
        whole = self._take_path_conditions(link) if shortest and own_name else []
        each += [test for condition in whole for test in _edge_tests(condition, link)]
        hops = link.edge.hops or s.Hops(1, 1)
        trails = p.Trails(hop, hops, backwards, _all_of(each))
        return replace(trails, shortest=shortest, path=link.pattern.variable, whole=_all_of(whole))

    def _take_path_conditions(self, link: _Link) -> list[s.Expression]:
        """Take the predicates on a shortest path, which is the shortest that satisfies them."""
        own = {link.name, link.pattern.variable or link.name}
        taken = [
            each
            for each in self._predicates
            if own & (names := free_variables(each)) and names <= self._bound | own
        ]
        self._predicates = [each for each in self._predicates if each not in taken]
        return taken


def _ways(name: str, predicates: list[s.Expression]) -> Iterator[tuple[str, set[str]]]:
    """Yield "id" or an operator by which a node can be found, and the variables that it needs."""
    for predicate in predicates:
        if ids := ids_from(predicate, name):
            yield "id", free_variables(ids)
        elif hint := hint_from(predicate, name):
            yield hint.operator, free_variables(hint.value)


def _conditions(part: s.NodePattern | s.EdgePattern) -> list[s.Expression]:
    conditions: list[s.Expression] = []
    if isinstance(part.properties, s.MapOf):
        for key, value in zip(part.properties.keys, part.properties.values, strict=True):
            lookup = s.Property(s.Variable(part.name), key, at=part.at)
            conditions.append(s.Binary("=", lookup, value, at=value.at))
    return conditions + conjuncts(part.where)


def _edge_tests(condition: s.Expression, link: _Link) -> Iterator[s.Expression]:
    """Yield what `all(x IN relationships(p) ...)` and the like imply of each edge on the path."""
    if not isinstance(condition, s.Quantifier) or condition.kind not in ("all", "none"):
        return
    path, edge = s.Variable(link.pattern.variable or ""), s.Variable(link.name)
    if has_subquery(condition) or {path.name, edge.name} & free_variables(condition.where):
        return
    if condition.source in (edge, s.FunctionCall("relationships", (path,))):
        yield replace(condition, source=s.ListOf((edge,)))
    elif condition.source == s.FunctionCall("nodes", (path,)):
        ends = s.FunctionCall("startnode", (edge,)), s.FunctionCall("endnode", (edge,))
        yield replace(condition, source=s.ListOf(ends))


def _all_of(conditions: list[s.Expression]) -> s.Expression | None:
    return s.Logical("AND", tuple(conditions)) if conditions else None
