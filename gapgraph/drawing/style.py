"""Colours and ways of writing numbers. Colours that must be told apart differ in lightness as well as in hue."""

import numpy as np

INK = "#1c2430"
MUTED = "#5f6b7a"
RULE = "#d5dae0"
WASH = "#f1f3f5"
PAPER = "#ffffff"

POSITIVE = "#0b5394"
NEGATIVE = "#ec9a1c"
DEAD = "#b4bac2"
ALARM = "#b5231b"
LIVE = "#34465c"
BAND = "#5b8fc7"
FAINT = "#e2e5e9"

FONTS = ("Helvetica", "Arial", "Liberation Sans", "DejaVu Sans")
DASHES = {"dashed": (5.0, 2.5), "dotted": (1.5, 2.5)}

_RAMP = np.array([[240, 238, 170], [160, 214, 180], [58, 166, 190], [32, 94, 166], [14, 32, 88]])


def shade(share: float) -> str:
    """The colour for a value from 0 to 1: the larger, the darker."""
    place = min(max(share, 0.0), 1.0) * (len(_RAMP) - 1)
    low = min(int(place), len(_RAMP) - 2)
    colour = _RAMP[low] + (place - low) * (_RAMP[low + 1] - _RAMP[low])
    return "#" + bytes(colour.round().astype(np.uint8)).hex()


def tint(colour: str, share: float) -> str:
    """The colour thinned with white, from none of it at 0 to all of it at 1."""
    return "#" + bytes(round(255 - share * (255 - part)) for part in bytes.fromhex(colour[1:])).hex()


def counted(n: int, noun: str) -> str:
    """The number and its noun: "1 edge", "3,843 edges"."""
    return f"{n:,} {noun}" + ("" if n == 1 else "es" if noun.endswith("s") else "s")


def brief(number: float) -> str:
    """A number in a few characters: 0.0312, 950, 12.5k, 3M."""
    rounded = float(f"{number:.3g}")
    for size, suffix in ((1e12, None), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(rounded) >= size:
            return f"{rounded / size:g}{suffix}" if suffix else f"{rounded:g}"
    return f"{rounded:g}"


def percent(part: float, whole: float = 1) -> str:
    """A share that reads 0% or 100% only if it is exactly that."""
    share = 100 * part / whole if whole else 0
    if 0 < share < 1:
        return f"{share:.2g}%"
    return f"{min(share, 99.9):.1f}%" if 95 < share < 100 else f"{share:.0f}%"
