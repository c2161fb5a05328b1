"""Builds the binding to raft-rs where there is a Rust toolchain. The rest is in pyproject.toml."""

import os
import shutil

from setuptools import setup
from setuptools_rust import RustExtension

# RustExtension(optional=True) would also hide a compile error, so the choice is made here.
if shutil.which(os.environ.get("CARGO", "cargo")) and not os.environ.get("CAIRNGRAPH_NO_RUST"):
    setup(
        rust_extensions=[
            RustExtension("cairngraph_node._raft", "node/raft/Cargo.toml", debug=False)
        ],
        options={"bdist_wheel": {"py_limited_api": "cp311"}},
    )
else:
    setup()
