"""A place in a statement's tokens."""

from collections.abc import Callable
from typing import Final, TypeVar

from cairngraph.errors import CairnGraphError
from cairngraph.limits import QUERY_MAX_DEPTH
from cairngraph_core.cypher.faults import syntax_error
from cairngraph_router.cypher.parsing.lexer import Kind, Token, tokenize

T = TypeVar("T")

_SHOWN_CHARACTERS: Final = 30


class Cursor:
    def __init__(self, text: str) -> None:
        self.text = text
        self._tokens = tokenize(text)
        self._closers = _pair_brackets(self._tokens)
        self._index = 0
        self.token = self._tokens[0]
        self.depth = 0  # of the tree that is being built
        self.chains = 0  # how many comparisons such as `a < b < c` there have been
        self.bar_ends = False  # a `|` ends the expression, and does not join labels

    @property
    def at(self) -> int:
        return self.token.at

    def peek(self, ahead: int) -> Token:
        return self._tokens[min(self._index + ahead, len(self._tokens) - 1)]

    def past_brackets(self, ahead: int) -> int:
        """Return how far ahead the token is that follows the bracket opened at `ahead`."""
        return self._closers.get(self._index + ahead, len(self._tokens)) + 1 - self._index

    def advance(self) -> Token:
        token = self.token
        if token.kind is not Kind.END:
            self._index += 1
            self.token = self._tokens[self._index]
        return token

    def accept(self, key: str, *more: str) -> bool:
        """Step over these keywords or symbols, if all of them come next."""
        if self.token.key != key or any(self.peek(n).key != k for n, k in enumerate(more, 1)):
            return False
        self._index += 1 + len(more)
        self.token = self._tokens[self._index]
        return True

    def expect(self, *keys: str) -> None:
        for key in keys:
            if not self.accept(key):
                raise self.unexpected(key if key.isalpha() else repr(key))

    def name(self, what: str = "a name") -> str:
        if self.token.kind is not Kind.NAME:
            raise self.unexpected(what)
        name: str = self.advance().value
        return name

    def dotted_name(self) -> str:
        name = self.name()
        while self.accept("."):
            name += "." + self.name()
        return name

    def separated(self, parse: Callable[["Cursor"], T]) -> tuple[T, ...]:
        items = [parse(self)]
        while self.accept(","):
            items.append(parse(self))
        return tuple(items)

    def enclosed(self, opener: str, parse: Callable[["Cursor"], T], closer: str) -> tuple[T, ...]:
        self.expect(opener)
        items = () if self.token.key == closer else self.separated(parse)
        self.expect(closer)
        return items

    def text_since(self, at: int) -> str:
        return self.text[at : self._tokens[self._index - 1].end]

    def descend(self, levels: int = 1) -> None:
        """Go deeper. The caller puts `depth` back."""
        self.depth += levels
        if self.depth > QUERY_MAX_DEPTH:
            message = f"the statement is nested more than {QUERY_MAX_DEPTH} deep"
            raise self.fault("NestedTooDeep", message)

    def fault(self, code: str, message: str, at: int | None = None) -> CairnGraphError:
        return syntax_error(code, message, self.text, self.at if at is None else at)

    def unexpected(self, expected: str) -> CairnGraphError:
        source = self.text[self.at : self.token.end][:_SHOWN_CHARACTERS]
        found = repr(source) if source else "the end of the statement"
        return self.fault("UnexpectedSyntax", f"expected {expected}, but found {found}")


def _pair_brackets(tokens: list[Token]) -> dict[int, int]:
    closers, opened = {}, []
    for index, token in enumerate(tokens):
        if token.key in ("(", "[", "{"):
            opened.append(index)
        elif opened and token.key in (")", "]", "}"):
            closers[opened.pop()] = index
    return closers
