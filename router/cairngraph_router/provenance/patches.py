"""Patches that reach into nested maps, so that agents can add to one without reading it."""

from cairngraph.values import Properties, Value


def merge_maps(properties: Properties, patch: Properties) -> Properties:
    """Return `patch` with each map in it laid over the one that `properties` has there."""
    return {name: _merge(properties.get(name), value) for name, value in patch.items()}


def _merge(old: Value, new: Value) -> Value:
    if not isinstance(new, dict):
        return new
    merged = dict(old) if isinstance(old, dict) else {}
    for name, value in new.items():
        if value is None:
            merged.pop(name, None)
        else:
            merged[name] = _merge(merged.get(name), value)
    return merged
