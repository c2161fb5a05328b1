"""Which release this is."""

from importlib.metadata import PackageNotFoundError, version


def installed_version() -> str:
    try:
        return version("cairngraph")
    except PackageNotFoundError:  # run from a source tree
        return "unknown"
