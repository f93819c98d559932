"""Synthetic scenes of plain shapes, laid out in ten known classes of composition."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from joppo.data.photos import Photo
from joppo.data.scenes import CANVAS, colour, rendered
from joppo.data.splits import Splits

EDITION = 1  # names the folder of rendered files: raise it whenever `render` changes
ALONG = np.linspace(0, 1, 60)
# For each class, discs as (x, y, radius) in a unit square. A line is a run of them.
DISCS: dict[str, Callable[[np.random.Generator], Sequence[Sequence[float]]]] = {
    "Centered Single Shape": lambda rng: [(0.5, 0.5, rng.uniform(0.14, 0.24))],
    "Single Point Rule of Thirds": lambda rng: [(1 / 3, rng.choice([1 / 3, 2 / 3]), 0.045)],
    "Diagonal Lines/Shapes": lambda rng: [(t, t, 0.04) for t in ALONG],
    "Vertical Middle Line": lambda rng: [(0.5, t, 0.04) for t in ALONG],
    "Three Points Triangle": lambda rng: [(0.5, 0.25, 0.05), (0.25, 0.72, 0.05), (0.75, 0.72, 0.05)],
    "O-Curve": lambda rng: [
        (0.5 + 0.3 * math.cos(math.tau * t), 0.5 + 0.3 * math.sin(math.tau * t), 0.035) for t in ALONG
    ],
    "S-Curve": lambda rng: [(0.5 + 0.22 * math.sin(math.tau * t), t, 0.04) for t in ALONG],
    "Pattern": lambda rng: [((x + 0.5) / 6, (y + 0.5) / 6, 0.045) for x in range(6) for y in range(6)],
    "Horizontal Middle Part": lambda rng: [],
    "No composition": lambda rng: [],
}
HORIZON = "Horizontal Middle Part"


def render(classes: Sequence[str], rng: np.random.Generator) -> Image.Image:
    hue = rng.random()
    mottle = rng.normal(0, 14, (12, 12, 3)) + colour(hue, 0.3, 0.8)
    if HORIZON in classes:
        mottle[6:] *= 0.45
    image = Image.fromarray(mottle.clip(0, 255).astype(np.uint8)).resize((CANVAS, CANVAS), Image.Resampling.BICUBIC)
    draw, shift = ImageDraw.Draw(image), rng.normal(0, 0.015, 2)
    ink = colour(hue + rng.uniform(0.3, 0.7), 0.9, rng.uniform(0.4, 0.9))
    for x, y, radius in DISCS[classes[0]](rng):
        draw.circle(((x + shift[0]) * CANVAS, (y + shift[1]) * CANVAS), radius * CANVAS, ink)
    return (image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if rng.random() < 0.5 else image).reduce(2)


def read(folder: str, attributes: Sequence[str], train_size: int, val_size: int, test_size: int) -> Splits:
    def scene(rng: np.random.Generator, path: Path) -> tuple[Photo, Callable[[], Image.Image]]:
        main = list(DISCS)[rng.integers(len(DISCS))]
        classes = (main, HORIZON) if "Single" in main and rng.random() < 0.25 else (main,)  # some have two
        return Photo(path.name, path, right=classes), partial(render, classes, rng)

    return rendered("layouts", Path(folder, f"layouts-{EDITION}"), scene, train_size, val_size, test_size)
