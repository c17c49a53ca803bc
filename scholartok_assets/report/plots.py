"""Plots as self-contained SVG. Three kinds of chart do not need a plotting library's second of start-up."""

import itertools
import math
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from scholartok_assets.evaluation.curves import Point
from scholartok_assets.evaluation.intervals import Comparison, Saving
from scholartok_assets.evaluation.metrics import Figures
from scholartok_assets.recipe.schema import Rule
from scholartok_assets.util.text import printable

WIDTH, LEFT, RIGHT, ROW, LINE = 760, 220, 690, 22, 14
LABEL, TITLE = 27, 100  # characters in a line
INK, MUTED, GRID = "#1c2430", "#667085", "#e6e9ee"
COLOURS = ("#1f63b5", "#c8560c", "#1b7f5c", "#8a4fb3", "#a3343f", "#5b6770")


@dataclass(frozen=True)
class _Scale:
    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        return round(self.start + (value - self.low) / ((self.high - self.low) or 1) * (self.end - self.start), 1)

    def ticks(self) -> list[float]:
        rough = ((self.high - self.low) or 1) / 7
        power = 10 ** math.floor(math.log10(rough))
        step = next(m * power for m in (1, 2, 5, 10) if m * power >= rough)
        return [n * step for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]


def _tag(name: str, content: str = "", **attributes: object) -> Markup:
    written = Markup().join(
        Markup(' {}="{}"').format(key.replace("_", "-"), value) for key, value in attributes.items()
    )
    return Markup("<{0}{1}>{2}</{0}>").format(name, written, content)


def _text(x: float, y: float, words: str, anchor: str = "start", colour: str = INK, weight: int = 400) -> Markup:
    return _tag("text", printable(words), x=x, y=y + 4, text_anchor=anchor, fill=colour, font_weight=weight)


def _lines(name: str) -> list[str]:
    """Names often differ only at their ends, so they are broken and never cut."""
    lines = [""]
    for piece in re.findall(rf"[^ _/-]{{1,{LABEL - 1}}}[ _/-]?|.", name):
        lines += [""] * (len(lines[-1] + piece) > LABEL)
        lines[-1] += piece
    return lines


def _rows(names: Iterable[str], top: float) -> tuple[list[float], float]:
    """The middle of each one's row, and where the last row ends."""
    edges = list(itertools.accumulate((ROW + LINE * (len(_lines(name)) - 1) for name in names), initial=top))
    return [(above + below) / 2 for above, below in itertools.pairwise(edges)], edges[-1]


def _row_label(y: float, name: str, weight: int = 400) -> Markup:
    top = y - LINE * (len(lines := _lines(name)) - 1) / 2
    return Markup().join(_text(LEFT - 12, top + LINE * n, line, "end", weight=weight) for n, line in enumerate(lines))


def _line(x1: float, y1: float, x2: float, y2: float, colour: str, width: float = 1, dash: str = "none") -> Markup:
    return _tag("line", x1=x1, y1=y1, x2=x2, y2=y2, stroke=colour, stroke_width=width, stroke_dasharray=dash)


def _percent_axis(x: _Scale, top: float, bottom: float, title: str) -> list[Markup]:
    grid = [
        _line(x(t), top, x(t), bottom, GRID if t else MUTED) + _text(x(t), bottom + 12, f"{t:g}%", "middle", MUTED)
        for t in x.ticks()
    ]
    lines = enumerate(textwrap.wrap(title, TITLE, max_lines=2))
    return [*grid, *(_text(WIDTH / 2, bottom + 30 + LINE * n, line, "middle", MUTED) for n, line in lines)]


def _svg(title: str, height: float, marks: Iterable[Markup]) -> Markup:
    content = (
        _tag("title", printable(title)) + _tag("rect", width=WIDTH, height=height, fill="#fff") + Markup().join(marks)
    )
    return _tag(
        "svg", content, xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {WIDTH} {height}", width=WIDTH, role="img",
        font_family="system-ui, sans-serif", font_size=12,
    )  # fmt: skip


def savings_plot(comparison: Comparison, rule: Rule | None) -> Markup:
    """Each saving with its interval. One threshold is drawn over the total, the other over the sources."""
    rows: list[tuple[str, Saving]] = [("All sources", comparison), *comparison.sources.items()]
    values = [0.0, *(v for _, s in rows for v in (s.saving_percent, *(s.saving_interval_percent or ())))]
    values += [rule.min_total_saving_percent, -rule.max_source_regression_percent] if rule else []
    margin = (max(values) - min(values)) * 0.06 or 1
    x = _Scale(min(values) - margin, max(values) + margin, LEFT, RIGHT)
    heights, bottom = _rows(comparison.sources, 77)
    title = f"Held-out tokens that {comparison.challenger} saves against {comparison.incumbent}, with 95% intervals"
    marks = _percent_axis(x, 24, bottom, title)
    if rule:
        needed, allowed = x(rule.min_total_saving_percent), x(-rule.max_source_regression_percent)
        marks += [
            _tag("rect", x=needed, y=26, width=RIGHT - needed, height=32, fill=COLOURS[2], opacity=0.13),
            _line(needed, 24, needed, 58, COLOURS[2], 2, "4 3"),
            _text(
                min(max(needed, LEFT + 80), RIGHT - 30),
                12,
                f"must save {rule.min_total_saving_percent:g}% in all",
                "middle",
                COLOURS[2],
                600,
            ),
            _tag("rect", x=LEFT, y=76, width=allowed - LEFT, height=bottom - 76, fill=COLOURS[4], opacity=0.13),
            _line(allowed, 76, allowed, bottom, COLOURS[4], 2, "4 3"),
            _text(
                LEFT,
                66,
                f"no source may need over {rule.max_source_regression_percent:g}% more",
                "start",
                COLOURS[4],
                600,
            ),
        ]
    for index, ((name, saving), y) in enumerate(zip(rows, [42, *heights], strict=True)):
        weight = 400 if index else 700
        if interval := saving.saving_interval_percent:
            marks.append(_line(x(interval[0]), y, x(interval[1]), y, COLOURS[0], 2))
        marks.append(_tag("circle", cx=x(saving.saving_percent), cy=y, r=3.5 if index else 5, fill=COLOURS[0]))
        marks += [
            _row_label(y, name, weight),
            _text(WIDTH - 8, y, f"{saving.saving_percent:.2f}%", "end", weight=weight),
        ]
    return _svg(title, bottom + 54, marks)


def shares_plot(sources: Mapping[str, Figures]) -> Markup:
    x = _Scale(0, 1.05 * max(max(f.weight_percent, f.token_share_percent) for f in sources.values()), LEFT, RIGHT)
    heights, bottom = _rows(sources, 29)
    title = "Share of bytes asked for, and share of tokens that results"
    marks = _percent_axis(x, 26, bottom, title)
    marks += [_text(LEFT, 12, "■ bytes asked for", colour=MUTED), _text(LEFT + 130, 12, "■ tokens", colour=COLOURS[0])]
    for y, (name, figures) in zip(heights, sources.items(), strict=True):
        marks += [_row_label(y, name), _text(WIDTH - 8, y, f"{figures.token_share_percent:.1f}%", "end")]
        for top, share, colour in (
            (y - 8, figures.weight_percent, "#b4bcc8"),
            (y, figures.token_share_percent, COLOURS[0]),
        ):
            marks.append(_tag("rect", x=LEFT, y=top, width=round(x(share) - LEFT, 1), height=7.5, fill=colour))
    return _svg(title, bottom + 54, marks)


def curve_plot(
    series: Mapping[str, Sequence[Point]], axis: str, label: Callable[[int], str], marked: Sequence[int] = ()
) -> Markup:
    """Held-out tokens against a logarithmic axis."""
    points = [point for line in series.values() for point in line]
    places, counts = sorted({point.at for point in points}), [point.tokens for point in points]
    margin = (max(counts) - min(counts)) * 0.08 or 1
    x = _Scale(math.log(places[0]), math.log(places[-1]), 100, RIGHT - 20)
    y = _Scale(min(counts) - margin, max(counts) + margin, 240, 26)
    title = f"Held-out tokens against {axis}"
    marks = [_line(86, y(t), RIGHT, y(t), GRID) + _text(78, y(t), f"{t:,.0f}", "end", MUTED) for t in y.ticks()]
    marks.append(_text(WIDTH / 2, 276, f"{title} (logarithmic)", "middle", MUTED))
    labelled, valued = list[float](), list[float]()
    for place in [*marked, *(p for p in places if not p & p - 1), *(() if marked else places)]:
        if all(abs(x(math.log(place)) - other) > 52 for other in labelled):
            labelled.append(x(math.log(place)))
            marks.append(_text(labelled[-1], 254, label(place), "middle", MUTED))
    for index, (name, line) in enumerate(series.items()):
        colour, spots = COLOURS[index % len(COLOURS)], [(x(math.log(p.at)), y(p.tokens)) for p in line]
        marks.append(
            _tag("polyline", points=" ".join(f"{a},{b}" for a, b in spots), fill="none", stroke=colour, stroke_width=2)
        )
        for (across, up), point in zip(spots, line, strict=True):
            marks.append(_tag("circle", cx=across, cy=up, r=5 if point.at in marked else 2.5, fill=colour))
            if point.at in marked and all(abs(across - other) > 70 for other in valued):
                valued.append(across)
                marks.append(_text(across, up - 16, f"{point.tokens:,}", "middle", colour, 600))
        marks.append(
            _text(100 + min(150, 620 / len(series)) * index, 10, f"● {name}" if len(series) > 1 else "", colour=colour)
        )
    return _svg(title, 290, marks)
