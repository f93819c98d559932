"""What can be measured in a photo's pixels: its light, colour, sharpness and lines."""

from collections.abc import Mapping
from typing import SupportsFloat

import numpy as np
from numpy.typing import NDArray
from PIL import Image

SIDE = 224  # photos are measured as squares of this size, so a threshold means the same for every file
CELLS = 7  # across and down
HUES = {"red": 15, "orange": 45, "yellow": 60, "green": 165, "blue": 255, "purple": 300, "pink": 345}  # where each ends
NAMES = (
    *("brightness", "contrast", "blacks", "midtones", "whites", "crushed", "clipped"),
    *("middle_light", "right_light", "top_light", "patchiness"),
    *("chroma", "peak_chroma", "saturation", "warmth", "magenta", "cast", "highlight_cast", "hue_spread", *HUES),
    *("detail", "peak_detail", "sharpness", "peak_sharpness", "middle_sharpness", "soft_share", "streaks", "noise"),
    *("level", "slant", "symmetry", "clutter"),
)

Plane = NDArray[np.float32]
_MIDDLE = np.pad(np.ones((3, 3), bool), 2)
_RIM = ~np.pad(np.ones((5, 5), bool), 1)


def measure(image: Image.Image) -> Plane:
    """A number for each of NAMES."""
    image = image.resize((SIDE, SIDE))
    grey, half = np.asarray(image.convert("L"), np.float32) / 255, image.reduce(2)
    coarse = np.asarray(half.convert("L"), np.float32) / 255
    found = {**_light(coarse), **_color(half, coarse), **_focus(grey, coarse), **_lines(coarse)}
    return np.array([found[name] for name in NAMES], np.float32)


def _cells(plane: Plane) -> Plane:
    return plane.reshape(CELLS, len(plane) // CELLS, CELLS, -1).mean((1, 3))


def _light(grey: Plane) -> Mapping[str, SupportsFloat]:
    cells = _cells(grey)
    return {
        "brightness": grey.mean(),
        "contrast": grey.std(),
        **dict(zip(("blacks", "midtones", "whites"), np.quantile(grey, [0.02, 0.5, 0.98]), strict=True)),
        "crushed": (grey < 0.06).mean(),
        "clipped": (grey > 0.97).mean(),
        "middle_light": cells[_MIDDLE].mean() - cells[_RIM].mean(),
        "right_light": cells[:, -2:].mean() - cells[:, :2].mean(),
        "top_light": cells[:2].mean() - cells[-2:].mean(),
        "patchiness": cells.std() / (cells.mean() + 0.05),
    }


def _color(image: Image.Image, grey: Plane) -> Mapping[str, SupportsFloat]:
    red, green, blue = (np.asarray(band, np.float32) / 255 for band in image.split())
    hue, saturation, value = (np.asarray(band, np.float32) / 255 for band in image.convert("HSV").split())
    chroma, tint = saturation * value, (red - blue) * 0.87 + 1j * ((red + blue) / 2 - green)
    # Red lies on both sides of 0 degrees.
    shares = np.bincount(np.digitize(hue * 360, [*HUES.values()]).ravel() % len(HUES), (chroma > 0.15).ravel(), 7)
    return {
        "chroma": chroma.mean(),
        "peak_chroma": np.quantile(chroma, 0.97),
        "saturation": (chroma / (value + 0.1)).mean(),
        "warmth": tint.real.mean(),
        "magenta": tint.imag.mean(),
        "cast": abs(tint.mean()) / (abs(tint).mean() + 0.02),  # near 1 if every pixel leans the same way
        "highlight_cast": abs(tint[grey >= np.quantile(grey, 0.95)].mean()),
        "hue_spread": tint.std(),
        **dict(zip(HUES, shares / grey.size, strict=True)),
    }


def _curvature(grey: Plane) -> tuple[Plane, Plane]:
    """The second differences across and down."""
    padded = np.pad(grey, 1, "edge")
    return padded[1:-1, :-2] + padded[1:-1, 2:] - 2 * grey, padded[:-2, 1:-1] + padded[2:, 1:-1] - 2 * grey


def _focus(grey: Plane, coarse: Plane) -> Mapping[str, SupportsFloat]:
    """Detail is how much fine structure there is. Sharpness is its ratio to coarser structure, whatever the light."""
    across, down = _curvature(grey)
    fine, broad = _cells((across + down) ** 2), _cells(np.add(*_curvature(coarse)) ** 2)
    detail, sharpness = np.log(fine + 1e-5) / 2, np.log((fine + 1e-5) / (broad + 1e-4)) / 2
    return {
        "detail": np.median(detail),
        "peak_detail": np.quantile(detail, 0.95) - np.log(grey.std() + 0.02),
        "sharpness": np.log((fine.mean() + 1e-6) / (broad.mean() + 1e-5)) / 2,
        "peak_sharpness": np.quantile(sharpness, 0.9),
        "middle_sharpness": detail[_MIDDLE].mean() - detail[_RIM].mean(),
        "soft_share": (detail < detail.max() - 1.8).mean(),
        "streaks": abs(np.log(((across**2).mean() + 1e-6) / ((down**2).mean() + 1e-6))) / 2,
        "noise": np.quantile(detail, 0.05),
    }


def _lines(grey: Plane) -> Mapping[str, SupportsFloat]:
    down, across = np.gradient(grey)
    strength = np.hypot(across, down)
    # Four times an edge's angle is 0 for both level and upright edges.
    turn = (strength**2 * np.exp(4j * np.arctan2(down, across))).sum() / ((strength**2).sum() + 1e-3)
    centred = grey - grey.mean(1, keepdims=True)
    return {
        "level": turn.real,
        "slant": abs(turn.imag),
        "symmetry": (centred * centred[:, ::-1]).mean() / (centred.var() + 1e-3),
        "clutter": (strength > 0.04).mean(),
    }
