"""Turns tracing on if the standard OTEL_* variables ask for it."""

import os
from contextlib import AbstractContextManager, nullcontext
from typing import Final

from cairngraph.errors import InvalidArgument
from cairngraph_core.version import installed_version

_PROTOCOLS: Final = ("http/protobuf", "grpc")


def export_traces(role: str) -> AbstractContextManager[None]:
    exporter = _setting("TRACES_EXPORTER") or ("otlp" if _otlp_setting("ENDPOINT") else "none")
    if exporter == "none" or _setting("SDK_DISABLED") == "true":
        return nullcontext()
    if exporter != "otlp":
        raise InvalidArgument(f"OTEL_TRACES_EXPORTER must be otlp or none, not {exporter!r}")
    protocol = _otlp_setting("PROTOCOL") or _PROTOCOLS[0]
    if protocol not in _PROTOCOLS:
        raise InvalidArgument(
            f"OTEL_EXPORTER_OTLP_PROTOCOL must be {' or '.join(_PROTOCOLS)}, not {protocol!r}"
        )
    from cairngraph_core.telemetry.otlp import exporting

    return exporting(protocol, f"cairngraph-{role}", installed_version(), of_sdk=role == "worker")


def _otlp_setting(name: str) -> str:
    return _setting(f"EXPORTER_OTLP_TRACES_{name}") or _setting(f"EXPORTER_OTLP_{name}")


def _setting(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()
