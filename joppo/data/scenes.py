"""Synthetic scenes of a flower in a field, whose five attributes are known and vary independently."""

import colorsys
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter

from joppo.data.photos import Photo
from joppo.data.splits import FEWEST, Scale, Splits, make_splits
from joppo.errors import check_range
from joppo.files import atomically, writing
from joppo.terminal import progress

SIDE = 224
CANVAS = 2 * SIDE  # drawn large, then reduced, for smooth edges
SHARES = {"composition": 0.2, "color": 0.2, "depth_of_field": 0.2, "lighting": 0.25, "content": 0.15}
EDITION = 1  # names the folder of rendered files: raise it whenever `render` changes

Scene = Callable[[np.random.Generator, Path], tuple[Photo, Callable[[], Image.Image]]]  # labels, and how to draw it


def colour(hue: float, saturation: float, value: float) -> tuple[int, ...]:
    return tuple(round(255 * channel) for channel in colorsys.hsv_to_rgb(hue % 1, saturation, value))


def _disc(draw: ImageDraw.ImageDraw, x: float, y: float, radius: float, fill: tuple[int, ...]) -> None:
    draw.circle((x * CANVAS, y * CANVAS), radius * CANVAS, fill)


def _field(rng: np.random.Generator) -> Image.Image:
    image = Image.new("RGBA", (CANVAS, CANVAS), colour(rng.uniform(0.52, 0.62), 0.55, 0.95))
    draw = ImageDraw.Draw(image)
    horizon, green = rng.uniform(0.25, 0.45), rng.uniform(0.2, 0.36)
    for x in rng.uniform(0, 1, 12):
        _disc(draw, x, horizon, rng.uniform(0.03, 0.1), colour(green + 0.05, 0.8, rng.uniform(0.3, 0.55)))
    draw.rectangle((0, horizon * CANVAS, CANVAS, CANVAS), colour(green, 0.75, 0.65))
    for x, y, lean, shade in rng.uniform((0, horizon + 0.04, -0.02, 0.35), (1, 1.05, 0.02, 0.95), (260, 4)):
        blade = (x * CANVAS, y * CANVAS, (x + lean) * CANVAS, (y - 0.06) * CANVAS)
        draw.line(blade, colour(green, 0.8, shade), 3)
    return image


def _flower(rng: np.random.Generator, x: float, y: float, richness: float) -> Image.Image:
    hue, turn = rng.uniform(0.75, 1.1), rng.uniform(0, math.tau)
    image = Image.new("RGBA", (CANVAS, CANVAS), (*colour(hue, 0.8, 0.9), 0))
    draw = ImageDraw.Draw(image)
    draw.line((x * CANVAS, y * CANVAS, x * CANVAS, CANVAS), colour(0.33, 0.9, 0.3), 9)
    petals = 1 + round(richness * 13)
    for reach, radius, saturation in ((0.15, 0.05, 0.9), (0.085, 0.036, 0.5)):
        for angle in turn + np.arange(petals) * math.tau / 14:
            at = x + reach * math.cos(angle), y + reach * math.sin(angle)
            _disc(draw, *at, radius, colour(hue, saturation, 0.45))
            _disc(draw, *at, radius - 0.005, colour(hue, saturation, 0.98))
    _disc(draw, x, y, 0.06, colour(0.14, 0.9, 1))
    return image


def render(attributes: dict[str, float], rng: np.random.Generator) -> Image.Image:
    """Draw a scene. From 1 to 5, the flower moves from the frame's edge to a third line, grey turns vivid,
    the focus moves from the field to the flower, dark turns bright, and a bare stalk gains its petals."""
    level = {name: (score - 1) / 4 for name, score in attributes.items()}
    x = 0.36 * level["composition"] + 0.02
    flower = _flower(rng, x if rng.random() < 0.5 else 1 - x, rng.uniform(0.36, 0.5), level["content"])
    focus = level["depth_of_field"]
    field = _field(rng).filter(ImageFilter.GaussianBlur(7 * focus))
    scene = Image.alpha_composite(field, flower.filter(ImageFilter.GaussianBlur(5 * (1 - focus)))).convert("RGB")
    scene = ImageEnhance.Color(scene.reduce(2)).enhance(0.1 + level["color"])
    return ImageEnhance.Brightness(scene).enhance(0.3 + 0.75 * level["lighting"])


def read(folder: str, attributes: Sequence[str], train_size: int, val_size: int, test_size: int) -> Splits:
    def scene(rng: np.random.Generator, path: Path) -> tuple[Photo, Callable[[], Image.Image]]:
        truth = dict(zip(SHARES, rng.uniform(1, 5, len(SHARES)).tolist(), strict=True))
        # Stretched about the middle, since a mean of five independent scores would rarely leave it.
        overall = 3 + 1.5 * math.fsum(SHARES[name] * (truth[name] - 3) for name in SHARES) + rng.normal(0, 0.1)
        known = {name: truth[name] for name in attributes if name in truth}
        return Photo(path.name, path, float(np.clip(overall, 1, 5)), known), partial(render, truth, rng)

    return rendered("scenes", Path(folder, f"scenes-{EDITION}"), scene, train_size, val_size, test_size)


def rendered(name: str, folder: Path, scene: Scene, train_size: int, val_size: int, test_size: int) -> Splits:
    """Render the scenes that `folder` lacks. A scene depends on its split and number alone, not on the seed."""
    sizes = {"train": train_size, "val": val_size, "test": test_size}
    for split, size in sizes.items():
        check_range(f"data.{split}_size", size, FEWEST, whole=True)
    labelled = []
    with progress(f"Rendering {name}", sum(sizes.values()), "scene") as bar:
        for kind, split in enumerate(sizes):
            for index in range(sizes[split]):
                photo, draw = scene(
                    np.random.default_rng([kind, index]), folder.expanduser() / f"{split}-{index:05}.jpg"
                )
                if not photo.path.exists():
                    with writing(photo.path), atomically(photo.path) as draft:
                        draw().save(draft, "JPEG", quality=92)
                labelled.append((split, photo, photo.name))
                bar.update()
    return replace(
        make_splits(name, "Synthetic scenes, rendered by joppo.", Scale(), labelled, val_size), synthetic=True
    )
