"""The shell: a prompt with editing and history, at which errors and Ctrl-C end nothing."""

import contextlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Final

from prompt_toolkit import PromptSession
from prompt_toolkit.filters import is_searching
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

from cairngraph import Transaction
from cairngraph.errors import CairnGraphError
from cairngraph.limits import TRANSACTION_IDLE_SECONDS
from cairngraph_ops.shell.output import say
from cairngraph_ops.shell.session import Session
from cairngraph_ops.shell.splitting import is_complete, lines_of, split

_KEEP_OPEN_SECONDS: Final = TRANSACTION_IDLE_SECONDS / 4
_BARE_COMMANDS: Final = ("exit", "quit", "help", "begin", "commit", "rollback")


def run_shell(session: Session, history_path: Path | None) -> None:
    prompt: PromptSession[str] = PromptSession(
        history=_history(history_path or _default_history_path()),
        multiline=True,
        key_bindings=_key_bindings(),
        prompt_continuation=lambda width, *_: "... ".rjust(width),
    )
    say("End a statement with a semicolon. :help lists the commands, and Ctrl-D leaves.")
    while not session.has_quit:
        try:
            with _keeping_open(session.transaction):
                text = prompt.prompt(_prompt_text(session))
            _run(session, _as_command(text))
        except KeyboardInterrupt:
            continue
        except EOFError:
            break
    session.abandon_transaction()


def _run(session: Session, text: str) -> None:
    try:
        for piece in split(lines_of(text)):
            session.run(piece)
            if session.has_quit:
                return
    except CairnGraphError as error:
        say(f"error: {error}")
    except KeyboardInterrupt:
        say("\nCancelled. A write that was about to commit may have done so.")


def _as_command(text: str) -> str:
    """Take the bare words that people try at any prompt."""
    word = text.strip().removesuffix(";").lower()
    return f":{word}" if word in _BARE_COMMANDS else text


def _prompt_text(session: Session) -> str:
    state = " (transaction)" if session.transaction else "" if session.as_of is None else " (past)"
    return f"cairngraph{state}> "


def _key_bindings() -> KeyBindings:
    bindings = KeyBindings()

    @bindings.add("enter", filter=~is_searching)
    def run_or_continue(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if is_complete(_as_command(buffer.text)):
            buffer.validate_and_handle()
        else:
            buffer.insert_text("\n")

    return bindings


def _default_history_path() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state", "cairngraph", "history")


def _history(path: Path) -> History:
    try:
        path = path.expanduser()
        path.parent.mkdir(parents=True, exist_ok=True)
        # Statements hold the graph's data, so the file is its owner's alone.
        os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
    except (OSError, RuntimeError) as error:
        say(f"The history will not be saved: {error}")
        return InMemoryHistory()
    return FileHistory(path)


@contextlib.contextmanager
def _keeping_open(transaction: Transaction | None) -> Iterator[None]:
    """People think for longer than a transaction may idle. It holds no locks meanwhile."""
    is_done = threading.Event()

    def keep_open(transaction: Transaction) -> None:
        while not is_done.wait(_KEEP_OPEN_SECONDS):
            with contextlib.suppress(CairnGraphError):  # the next statement meets it too
                transaction.query("RETURN 1", timeout_seconds=_KEEP_OPEN_SECONDS)

    if transaction:
        threading.Thread(target=keep_open, args=[transaction], daemon=True).start()
    try:
        yield
    finally:
        is_done.set()
