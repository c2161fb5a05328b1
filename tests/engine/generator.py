"""A small awkward graph, and seeded queries on it."""

import datetime
import math
import random

NODES = 36
EDGES = 110
MIXED = [
    *(0, 1, 1.0, -1, 2, 2.5, -0.0, 2**53, 2**53 + 1, float(2**53), -(2**63), math.nan, math.inf),
    *(True, False, "", "a", "B", "1", "long " * 80, b"a", datetime.date(2020, 1, 2)),
    *([], [1, 2], [1.0, 2], [1, None], {"k": 1}, {"k": "a"}, None, None, None),
]
LITERALS = [
    *("0", "1", "1.0", "2.5", "-1", "9007199254740993", "0.0/0.0", "true", "'a'", "''", "null"),
    *("[1, 2]", "{k: 1}", "date('2020-01-02')", "$number", "$text"),
]
PARAMETERS = {"number": 2, "text": "a", "list": [1, "a", 2.5, [1, 2]], "vector": [1, 0.5, 0.2]}


def properties(draw):
    """`i` is a whole number, `f` any number and `s` text, where they are present. `m` varies."""
    drawn = {
        "i": draw.choice([None, *range(-2, 6)]),
        "f": draw.choice([None, 0.25, 0.5, 1.5, -3.75, 2, 7]),
        "s": draw.choice([None, "a", "ab", "B", "ba", " a "]),
        "m": draw.choice(MIXED),
    }
    return {name: value for name, value in drawn.items() if value is not None}


def build(engine, seed):
    """Fill a graph, with loops and parallel edges."""
    draw = random.Random(seed)
    with engine.transaction() as tx:
        for number in range(NODES):
            labels = draw.choice([["A"], ["A"], ["B"], ["A", "B"], []])
            embedding = [draw.random() + 0.1 for _ in range(3)]
            tx.add_node(f"n{number}", labels, properties(draw), embedding=embedding)
        for number in range(EDGES):
            source = draw.randrange(NODES - 4)
            target = draw.choice([source, source + 1, source + 1, *draw.choices(range(NODES), k=6)])
            edge_type = draw.choice("RRS")
            tx.add_edge(
                f"n{source}", f"n{target}", edge_type, properties(draw), edge_id=f"e{number}"
            )
    return tx.commit_timestamp


def churn(engine, seed):
    """Change much of what `build` made."""
    draw = random.Random(seed)
    with engine.transaction() as tx:
        for number in draw.sample(range(EDGES), 30):
            tx.update_edge(f"e{number}", properties(draw))
        for number in draw.sample(range(NODES), 14):
            tx.update_node(f"n{number}", properties(draw))
        tx.query("MATCH (n:B) WHERE n.i > 2 REMOVE n:B SET n:A")
        for number in draw.sample(range(1, NODES), 4):
            tx.delete_node(f"n{number}", detach=True)
            tx.add_node(f"m{number}", ["A"], properties(draw))
            tx.add_edge("n0", f"m{number}", "R", properties(draw), edge_id=f"f{number}")


class Query:
    """One statement, whose rows are fixed by the graph, though their order may not be.

    Attributes:
        is_ordered: Its ORDER BY leaves only equal rows tied.
        merges_values: It may keep either of two values that DISTINCT takes for one.
    """

    def __init__(self, seed):
        self._draw = random.Random(seed)
        self._nodes, self._edges, self._values = [], [], []
        self.is_ordered = self.merges_values = False
        clauses = [self._start()]
        for _ in range(self._pick(0, 0, 1, 1, 2)):
            clauses.append(self._pick(self._match, self._optional, self._with)())
        self.text = " ".join([*clauses, self._pick(self._rows, self._groups)()])

    def _pick(self, *choices):
        return self._draw.choice(choices)

    def _start(self):
        if self._draw.random() < 0.1:
            self._nodes, self._values = ["hit"], ["round(score, 3)"]
            label = self._pick("'A'", "null")
            return f"CALL db.vector.search({label}, $vector, 4) YIELD node AS hit, score"
        pattern = self._pattern(self._pick(0, 1, 1, 2, 2, 3))
        if self._draw.random() < 0.15:
            return f"MATCH {pattern} WHERE elementId(v0) IN ['n0', 'n5', 'n5', 'n9', 'no', 1]"
        return f"MATCH {pattern}{self._where()}"

    def _match(self):
        return f"MATCH {self._pattern(1, self._pick(*self._nodes))}{self._where()}"

    def _optional(self):
        if self._draw.random() < 0.3:
            return f"OPTIONAL {self._match()}"
        return f"OPTIONAL MATCH ({self._pick(*self._nodes)}){self._edge()}({self._new_node()})"

    def _with(self):
        name = f"x{len(self._values)}"
        items = [*self._nodes, *self._edges, f"{self._value()} AS {name}"]
        self._values = [name]
        return f"WITH {', '.join(items)}{self._where()}"

    def _pattern(self, hops, start=None):
        text = f"({start})" if start else self._node()
        for _ in range(hops):
            closes = self._draw.random() < 0.15
            text += self._edge() + (f"({self._pick(*self._nodes)})" if closes else self._node())
        return text

    def _new_node(self):
        self._nodes.append(f"v{len(self._nodes)}")
        return self._nodes[-1]

    def _node(self):
        wanted = self._pick(
            *[""] * 12, " {i: 1}", " {s: $text}", f" {{m: {self._pick(*LITERALS)}}}"
        )
        return f"({self._new_node()}{self._pick('', '', '', ':A', ':A', ':B', ':A:B')}{wanted})"

    def _edge(self):
        self._edges.append(f"r{len(self._edges)}")
        inside = f"[{self._edges[-1]}{self._pick('', '', ':R', ':S', ':R|S', ':R|None')}]"
        return self._pick(f"-{inside}->", f"-{inside}->", f"<-{inside}-", f"-{inside}-")

    def _where(self):
        return self._pick("", f" WHERE {self._predicate(2)}", f" WHERE {self._predicate(0)}")

    def _property(self, names):
        return f"{self._pick(*self._nodes, *self._edges)}.{self._pick(*names)}"

    def _number(self, depth=2):
        if not depth or self._draw.random() < 0.5:
            return self._property("if")
        left, right = self._number(depth - 1), self._pick(self._number(0), "2", "0.5", "$number")
        return self._pick(
            f"({left} {self._pick(*'+-*')} {right})",
            f"({right} - {left})",
            f"({left} {self._pick(*'/%')} {self._pick('2', '-3', '0.5', '0.0')})",
            f"({self._property('i')} * 1000000000000000 + 9007199254740001)"
            if depth == 2
            else left,
            f"abs(-{left})",
            f"coalesce({left}, {right})",
            f"CASE WHEN {self._predicate(0)} THEN {left} ELSE {right} END",
        )

    def _value(self):
        """Return an expression that cannot fail."""
        entity = self._pick(*self._nodes, *self._edges)
        return self._pick(
            *[self._property("m")] * 3,
            *[self._number()] * 2,
            *self._values,
            self._property("s"),
            f"toUpper({self._property('s')}) + 'x'",
            f"CASE {self._property('m')} WHEN 1 THEN 'one' WHEN 'a' THEN true END",
            f"elementId({entity})",
            f"type({entity})" if entity in self._edges else f"{entity}:A",
            f"[{self._property('i')}, size(keys({entity}))]",  # which the router must work out
        )

    def _predicate(self, depth):
        if depth and self._draw.random() < 0.5:
            left, right = self._predicate(depth - 1), self._predicate(depth - 1)
            word = self._pick("AND", "OR", "OR", "XOR")
            return self._pick(f"({left} {word} {right})", f"(NOT ({left} {word} {right}))")
        subject = self._pick(self._property("ifsmm"), self._number(1), *self._values)
        other = self._pick(self._pick(*LITERALS), self._pick("1", "2.5"), self._property("ifm"))
        alike = self._pick(self._nodes, self._edges or self._nodes)
        return self._pick(
            *[f"{subject} {self._pick('=', '<>', '<>', '<', '<=', '>', '>=')} {other}"] * 4,
            f"{other} {self._pick('=', '<>', '<', '>=')} {subject}",
            f"{subject} IS {self._pick('', 'NOT ')}NULL",
            f"{subject} IN {self._pick('$list', '[]', '[1, 2, null]', '[true, 0.0/0.0]', 'null')}",
            f"{self._property('sm')} {self._pick('STARTS WITH', 'ENDS WITH', 'CONTAINS')} 'a'",
            f"{self._pick(*self._nodes)}:{self._pick(*'AB')}",
            f"{self._pick(*alike)} {self._pick('=', '<>', '<>')} {self._pick(*alike)}",
        )

    def _output(self):
        return self._pick(
            *[self._value()] * 6,
            *[self._predicate(1)] * 2,
            *[self._pick(*self._nodes, *self._edges)] * 3,
        )

    def _rows(self):
        items = [self._output() for _ in range(self._pick(1, 2, 3))]
        if self._draw.random() < 0.1:
            risky = self._pick("1 / {}", "{} + 1", "{}.k", "NOT {}", "size({})", "{}[0]")
            return self._ending([*items, risky.format(self._property("im"))], "", limits=False)
        distinct = self._pick("", "", "DISTINCT ")
        self.merges_values = bool(distinct)
        return self._ending(items, distinct)

    def _groups(self):
        self.merges_values = True
        keys = [self._output() for _ in range(self._pick(0, 1, 1, 2))]
        calls = [self._aggregation() for _ in range(self._pick(1, 2, 3))]
        return self._ending(keys + calls, "", limits=False)

    def _aggregation(self):
        distinct = self._pick("", "", "DISTINCT ")
        return self._pick(
            "count(*)",
            f"{self._pick('count', 'count', 'min', 'max')}({distinct}{self._output()})",
            f"{self._pick('sum', 'avg')}({distinct}{self._number(1)})",
            f"{self._pick('sum', 'avg', 'stDev')}({self._property('iifffs')})",
            f"{{bag: collect({distinct}{self._output()})}}",
            f"percentileDisc({self._property('if')}, 0.5)",
        )

    def _ending(self, items, distinct, *, limits=True):
        text = f"RETURN {distinct}" + ", ".join(f"{x} AS c{n}" for n, x in enumerate(items))
        if limits and self._draw.random() < 0.4:
            self.is_ordered = self.merges_values = True
            keys = [f"c{n}{self._pick('', ' DESC')}" for n in range(len(items))]
            text += (
                f" ORDER BY {', '.join(keys)}{self._pick('', ' SKIP 2')} LIMIT {self._pick(1, 5)}"
            )
        return text
