"""What this copy of CairnGraph was built with."""

import importlib

from cairngraph.errors import FailedPrecondition


def require_raft_binding() -> None:
    """Fail with what to install, unless this copy can replicate."""
    try:
        importlib.import_module("cairngraph_node._raft")
    except ImportError as error:
        raise FailedPrecondition(
            "A cluster needs the Raft binding, which is built only where there is Rust. "
            "Install Rust with rustup, so that `cargo` is on PATH, then install CairnGraph again "
            "(`make install`, or `pip install --force-reinstall --no-deps --no-cache-dir SOURCE`). "
            "`cairngraph serve` works without it."
        ) from error
