"""What surrounds every diagram: a heading, a legend, and notes on what is left out."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from gapgraph.drawing.scene import Box, Line, Mark, Scene, Text, rectangle, stacked, straight, text_width
from gapgraph.drawing.style import ALARM, INK, MUTED, shade

_MARGIN = 24
_LEAST_WIDTH = 520
_MOST_ELONGATED = 3
_SAMPLE = 26  # width of a legend's sample


@dataclass
class Figure:
    """What a view hands over to be put on a page."""

    body: Scene
    title: str = ""
    subtitle: str = ""
    keys: dict[str, Scene] = field(default_factory=dict)  # the legend, by meaning
    notes: list[str] = field(default_factory=list)
    alarm: str = ""


def page(figure: Figure) -> Scene:
    """The figure on a page of its own."""
    width = max(figure.body.width, _LEAST_WIDTH)
    heading = [
        paragraph(figure.title, width, 17, INK, bold=True),
        paragraph(figure.subtitle, width, 12),
        paragraph(figure.alarm, width, 13, ALARM, bold=True),
    ]
    centred = Scene(width, 0)
    centred.place(figure.body, (width - figure.body.width) / 2, 0)
    footing = [flow(figure.keys.values(), width), *(paragraph(note, width, 11) for note in figure.notes)]
    content = stacked([stacked(heading, gap=2), centred, stacked(footing, gap=2)], gap=14)
    width, height = content.width + 2 * _MARGIN, content.height + 2 * _MARGIN
    sides = np.ceil([max(width, height / _MOST_ELONGATED), max(height, width / _MOST_ELONGATED)]).tolist()
    whole = Scene(sides[0], sides[1], title=figure.title)
    whole.place(content, _MARGIN, _MARGIN)
    return whole


def paragraph(text: str, width: float, size: float, colour: str = MUTED, bold: bool = False) -> Scene:
    """Text broken into lines, after punctuation where there is one, so that a name in a list stays in one piece."""
    room, lines = width / (1.1 if bold else 1), [""]
    for clause in re.split("(?<=[,.:;] )", text):
        for piece in [clause] if text_width(clause, size) < room / 2 else re.findall(r"[^ ]{1,40} *| +", clause):
            if lines[-1] and text_width(lines[-1] + piece, size) > room:
                lines.append("")
            lines[-1] += piece
    lines, leading = [line.rstrip() for line in lines if line], 1.4 * size
    marks = [Text(0, leading * (row + 0.5), line, size, colour=colour, bold=bold) for row, line in enumerate(lines)]
    return Scene(width, leading * len(lines), list(marks))


def flow(parts: Iterable[Scene], width: float, gap: float = 12, row_gap: float = 0) -> Scene:
    """Scenes in rows that are at most `width` wide."""
    whole, x, y = Scene(0, 0), 0.0, 0.0
    for part in parts:
        if x and x + part.width > width:
            x, y = 0, whole.height + row_gap
        whole.place(part, x, y)
        x += part.width + gap
    return whole


def key(meaning: str, *sample: Mark) -> Scene:
    """A legend's entry. The sample is drawn around (0, 0)."""
    text = Text(_SAMPLE + 5, 11, meaning)
    return Scene(text.x + text.width, 22, [*(mark.moved(_SAMPLE / 2, 11) for mark in sample), text])


def line_key(meaning: str, colour: str, pen: float = 2, style: str = "solid", opacity: float = 1) -> Scene:
    return key(meaning, Line(straight((-_SAMPLE / 2, 0), (_SAMPLE / 2, 0)), colour, pen, opacity, style))


def box_key(meaning: str, fill: str, stroke: str | None = None, round: bool = False) -> Scene:
    return key(meaning, Box(5, 0, 11, 11, fill, stroke, round=round))


def shade_key(meaning: str, low: str, high: str) -> Scene:
    """A legend's entry for the colours of `style.shade`."""
    steps, start = 16, Text(0, 11, f"{meaning}  {low}")
    left = start.width + 4
    end = Text(left + 6 * steps + 6, 11, high)
    ramp = [rectangle(left + 6 * step, 6, 6.5, 10, shade(step / (steps - 1))) for step in range(steps)]
    return Scene(end.x + end.width, 22, [start._replace(x=left - 5, anchor="end"), *ramp, end])
