"""What some tests need, and a checkout may lack."""

import importlib.util
import os

import pytest


def missing(reason):
    """Skip the test, except in CI, where a skip would hide it for good."""
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def require_raft():
    if importlib.util.find_spec("cairngraph_node._raft") is None:
        missing("The Raft binding is not built: install Rust, then run `make install`")
