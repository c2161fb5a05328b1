"""Runs statements with nobody watching: the first error is the end."""

from collections.abc import Iterable

from cairngraph.errors import CairnGraphError, FailedPrecondition
from cairngraph_ops.shell.session import Session
from cairngraph_ops.shell.splitting import split


def run_script(session: Session, lines: Iterable[str], name: str | None) -> None:
    """`name` is that of the file, for errors."""
    try:
        for piece in split(lines):
            try:
                session.run(piece)
            except CairnGraphError as error:
                if name is None:
                    raise
                what = "" if piece.is_command else "in the statement that starts on "
                raise type(error)(f"{name}, {what}line {piece.line}: {error}") from error
            if session.has_quit:
                break
        if session.transaction:
            raise FailedPrecondition("the transaction was still open at the end: add :commit")
    finally:
        session.abandon_transaction()
