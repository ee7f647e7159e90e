"""Draws a run's JSON as SVG: python -m tests.benchmarks.chart results.json chart.svg [FIGURE...]"""

import json
import sys
from html import escape
from pathlib import Path

from .contenders import OURS
from .table import shown

_PANEL, _NAMES, _BAR, _LINE, _MARGIN = 440, 100, 260, 20, 16


def svg(report, keys=()):
    """A panel of bars for each figure, two abreast. By default, every figure that compares."""
    figures = [
        figure
        for figure in report["figures"]
        if (figure["key"] in keys if keys else len(figure["medians"]) > 1)
    ]
    parts, top = [], _MARGIN
    for start in range(0, len(figures), 2):
        pair = figures[start : start + 2]
        for column, figure in enumerate(pair):
            parts += _panel(figure, _MARGIN + column * _PANEL, top)
        top += _LINE * (2 + max(len(figure["medians"]) for figure in pair))
    width, height = 2 * (_PANEL + _MARGIN), top + _LINE + _MARGIN
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
            'font-family="sans-serif" font-size="13" fill="#222" role="img">',
            "<title>Benchmark results</title>",
            f'<rect width="{width}" height="{height}" fill="#fff"/>',
            *parts,
            _text(_MARGIN, top, report["hardware"], 'fill="#666"'),
            "</svg>\n",
        ]
    )


def _panel(figure, left, top):
    better = "more" if figure["higherIsBetter"] else "less"
    yield _text(left, top, f"{figure['label']} ({better} is better)", 'font-weight="bold"')
    longest, start = max(figure["medians"].values()), left + _NAMES
    for line, (name, value) in enumerate(figure["medians"].items(), 1):
        y, length = top + line * _LINE, max(1, round(_BAR * value / longest))
        colour = "#1b7f5c" if name == OURS else "#aab2bb"
        yield _text(start - 8, y, name, 'text-anchor="end"')
        yield f'<rect x="{start}" y="{y + 2}" width="{length}" height="15" fill="{colour}"/>'
        yield _text(start + length + 6, y, shown(value))


def _text(x, top, text, style=""):
    return f'<text x="{x}" y="{top + 14}" {style}>{escape(text)}</text>'


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    source, target, *keys = sys.argv[1:]
    Path(target).write_text(svg(json.loads(Path(source).read_text()), keys), encoding="utf-8")
