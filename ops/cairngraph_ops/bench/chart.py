"""Results as an SVG chart: a bar for each row, from 1x to its ratio on a logarithmic axis."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import Final

from cairngraph_ops.bench.report import format_ratio
from cairngraph_ops.bench.runner import Result

# There is no background. These tones can be read on white and on black.
_INK: Final = "#777f88"
_MET: Final = "#3585d6"
_MISSED: Final = "#d95f0e"

_WIDTH: Final = 870
_LINE: Final = 20
_TOP: Final = 76
_PEER_X: Final = 190
_AXIS_LEFT: Final = 400
_AXIS_RIGHT: Final = 740
_RATIO_X: Final = 800  # where ratios end


@dataclass(frozen=True)
class _Axis:
    """Runs between two powers of ten."""

    lowest: int
    highest: int

    def x(self, ratio: float) -> float:
        share = (math.log10(ratio) - self.lowest) / (self.highest - self.lowest)
        return round(_AXIS_LEFT + share * (_AXIS_RIGHT - _AXIS_LEFT), 1)


def draw(caption: str, results: Sequence[Result]) -> str:
    ratios = [each for result in results for each in (result.ratio, result.row.target) if each]
    powers = [-1, 1, *map(math.log10, ratios)]
    axis = _Axis(math.floor(min(powers)), math.ceil(max(powers)))
    bottom = _TOP + _LINE * len(results)
    size = f'width="{_WIDTH}" height="{bottom + 8}" viewBox="0 0 {_WIDTH} {bottom + 8}"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img"'
        f' font-family="Helvetica, Arial, sans-serif" font-size="13" fill="{_INK}">',
        "<title>CairnGraph's ratio to its peer in each benchmark</title>",
        _text(8, 14, f"{caption} Bars to the right of 1x are in our favour."),
        *_legend(38),
        *_grid(axis, bottom),
    ]
    for index, result in enumerate(results):
        lines += _row(axis, result, _TOP + _LINE * index + _LINE // 2)
    return "\n".join([*lines, "</svg>", ""])


def _legend(y: int) -> Iterator[str]:
    yield _marker(14, y)
    yield _text(26, y, "Target")
    entries = ((90, _MET, "Target met"), (200, _MISSED, "Missed"), (290, _INK, "No target ratio"))
    for x, colour, meaning in entries:
        yield _bar(x, x + 16, y, colour)
        yield _text(x + 22, y, meaning)


def _grid(axis: _Axis, bottom: int) -> Iterator[str]:
    yield _text(8, _TOP - 12, "Row", 'font-weight="bold"')
    yield _text(_PEER_X, _TOP - 12, "Peer", 'font-weight="bold"')
    for power in range(axis.lowest, axis.highest + 1):
        x, opacity = axis.x(10.0**power), 0.35 if power else 1
        yield f'<path d="M{x} {_TOP}V{bottom}" stroke="{_INK}" opacity="{opacity}"/>'
        yield _text(x, _TOP - 12, f"{10.0**power:g}x", 'text-anchor="middle"')


def _row(axis: _Axis, result: Result, y: int) -> Iterator[str]:
    ratio, target = result.ratio, result.row.target
    yield f'<path d="M8 {y + _LINE // 2}H{_WIDTH - 8}" stroke="{_INK}" opacity="0.15"/>'
    yield _text(8, y, result.row.name)
    yield _text(_PEER_X, y, result.peer.name)
    if ratio is None:
        yield _text(axis.x(1) + 6, y, "failed" if result.failed else "peer not installed")
        return
    colour = _MISSED if result.missed else _INK if target is None else _MET
    yield _bar(axis.x(1), axis.x(ratio), y, colour)
    yield _text(_RATIO_X, y, format_ratio(ratio), f'text-anchor="end" fill="{colour}"')
    if result.missed:
        yield _text(_RATIO_X + 6, y, "missed", f'fill="{colour}"')
    if target is not None:
        yield _marker(axis.x(target), y)


def _bar(start: float, end: float, y: int, colour: str) -> str:
    return f'<path d="M{start} {y}H{end}" stroke="{colour}" stroke-width="11"/>'


def _marker(x: float, y: int) -> str:
    return f'<path d="M{x} {y - 7}l5 7l-5 7l-5 -7z" fill="#fff" stroke="#1f2328"/>'


def _text(x: float, y: int, text: str, attributes: str = "") -> str:
    return f'<text x="{x}" y="{y + 4}" {attributes}>{escape(text)}</text>'
