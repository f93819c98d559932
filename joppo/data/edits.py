"""Ways to spoil one attribute of a photo. Those that a judge is tested on are never trained on."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

from joppo.data.splits import lot

EDITION = 1  # part of the vision cache's key: raise it whenever an edit changes
Rng = np.random.Generator


def _tones(image: Image.Image, change: Callable[[np.ndarray], np.ndarray]) -> Image.Image:
    return Image.fromarray((change(np.asarray(image, np.float32) / 255).clip(0, 1) * 255).round().astype(np.uint8))


def _places(image: Image.Image) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's x and y, from -1 to 1."""
    x, y = np.meshgrid(np.linspace(-1, 1, image.width), np.linspace(-1, 1, image.height))
    return x, y


def _sign(rng: Rng) -> float:
    return float(rng.choice([-1, 1]))


def _warp(image: Image.Image, x: np.ndarray, y: np.ndarray) -> Image.Image:
    """Each pixel is taken from (x, y). The photo is mirrored at its edges, so that no border gives the edit away."""
    from scipy.ndimage import map_coordinates

    at = [(y + 1) / 2 * (image.height - 1), (x + 1) / 2 * (image.width - 1)]
    return _tones(image, lambda pixels: np.dstack([map_coordinates(one, at, mode="mirror") for one in pixels.T.mT]))


def underexpose(image: Image.Image, rng: Rng) -> Image.Image:
    return ImageEnhance.Brightness(image).enhance(rng.uniform(0.25, 0.55))


def overexpose(image: Image.Image, rng: Rng) -> Image.Image:
    return ImageEnhance.Brightness(image).enhance(rng.uniform(1.7, 2.6))


def darken_edges(image: Image.Image, rng: Rng) -> Image.Image:
    x, y = _places(image)
    light = np.exp(-((x - rng.uniform(-0.6, 0.6)) ** 2 + (y - rng.uniform(-0.6, 0.6)) ** 2) * rng.uniform(0.9, 1.6))
    return _tones(image, lambda pixels: pixels * light[..., None])


def lower_contrast(image: Image.Image, rng: Rng) -> Image.Image:
    return ImageEnhance.Contrast(image).enhance(rng.uniform(0.35, 0.6))


def raise_contrast(image: Image.Image, rng: Rng) -> Image.Image:
    return ImageEnhance.Contrast(image).enhance(rng.uniform(1.6, 2.4))


def cast_shadow(image: Image.Image, rng: Rng) -> Image.Image:
    (x, y), way = _places(image), rng.uniform(0, 2 * np.pi)
    shade = ((x * np.cos(way) + y * np.sin(way) + rng.uniform(0, 0.3)) * rng.uniform(2, 6) + 0.5).clip(0, 1)
    light = 1 - rng.uniform(0.6, 0.8) * shade
    return _tones(image, lambda pixels: pixels * light[..., None])


def crush_shadows(image: Image.Image, rng: Rng) -> Image.Image:
    power = rng.uniform(1.6, 2.4)
    return _tones(image, lambda pixels: pixels * pixels.max(-1, keepdims=True) ** power)


def glare(image: Image.Image, rng: Rng) -> Image.Image:
    x, y = _places(image)
    veil = rng.uniform(0.8, 1) * np.exp(-((x - rng.uniform(-0.7, 0.7)) ** 2 + (y + 0.5) ** 2) / 1.2)[..., None]
    return _tones(image, lambda pixels: pixels + veil * (1.1 - pixels))


def desaturate(image: Image.Image, rng: Rng) -> Image.Image:
    return ImageEnhance.Color(image).enhance(rng.uniform(0.15, 0.35))


def tint(image: Image.Image, rng: Rng) -> Image.Image:
    gains = 1 + rng.uniform(0.2, 0.35) * np.cos(rng.uniform(0, 2 * np.pi) + np.arange(3) * 2 * np.pi / 3)
    return _tones(image, lambda pixels: pixels * gains / (gains @ [0.299, 0.587, 0.114]))


def swap_channels(image: Image.Image, rng: Rng) -> Image.Image:
    order = [(0, 2, 1), (1, 0, 2), (2, 1, 0)][rng.integers(3)]
    return _tones(image, lambda pixels: pixels[..., order])


def turn_hues(image: Image.Image, rng: Rng) -> Image.Image:
    light, blue, red = np.asarray(image.convert("YCbCr"), np.float32).transpose(2, 0, 1)
    chroma = (blue - 128 + 1j * (red - 128)) * np.exp(1j * _sign(rng) * rng.uniform(1.2, 2.4))
    planes = np.dstack([light, 128 + chroma.real, 128 + chroma.imag]).clip(0, 255).astype(np.uint8)
    return Image.frombytes("YCbCr", image.size, planes.tobytes()).convert("RGB")


def split_tone(image: Image.Image, rng: Rng) -> Image.Image:
    clash = _sign(rng) * rng.uniform(0.25, 0.4) * np.array([-0.6, 0.45, -0.6])  # green against magenta
    return _tones(image, lambda pixels: pixels + clash * (2 * pixels.mean(-1, keepdims=True) - 1))


def blur(image: Image.Image, rng: Rng) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(max(image.size) * rng.uniform(0.004, 0.014)))


def blur_band(image: Image.Image, rng: Rng) -> Image.Image:
    soft = np.exp(-(((_places(image)[rng.integers(2)] - rng.uniform(-0.4, 0.4)) / 0.6) ** 4))
    blurred = image.filter(ImageFilter.GaussianBlur(max(image.size) * rng.uniform(0.01, 0.02)))
    return Image.composite(blurred, image, Image.fromarray((255 * soft).astype(np.uint8)))


def defocus_subject(image: Image.Image, rng: Rng) -> Image.Image:
    """The middle of the frame stands for the subject."""
    soft = np.exp(-((np.hypot(*_places(image)) / 0.75) ** 6))
    blurred = image.filter(ImageFilter.BoxBlur(max(image.size) * rng.uniform(0.015, 0.03)))
    return Image.composite(blurred, image, Image.fromarray((255 * soft).astype(np.uint8)))


def shake(image: Image.Image, rng: Rng) -> Image.Image:
    from scipy.ndimage import uniform_filter1d

    length, axis = max(2, round(max(image.size) * rng.uniform(0.03, 0.06))), int(rng.integers(2))
    return _tones(image, lambda pixels: uniform_filter1d(pixels, length, axis))


def tilt(image: Image.Image, rng: Rng) -> Image.Image:
    (x, y), shape = _places(image), image.width / image.height
    turned = (x * shape + 1j * y) * np.exp(1j * _sign(rng) * np.radians(rng.uniform(12, 30))) * 0.85
    return _warp(image, turned.real / shape, turned.imag)


def slide(image: Image.Image, rng: Rng) -> Image.Image:
    (x, y), way = _places(image), rng.uniform(0.6, 0.9) * np.exp(1j * rng.uniform(0, 2 * np.pi))
    return _warp(image, x + way.real, y + way.imag)


def squeeze(image: Image.Image, rng: Rng) -> Image.Image:
    """Half of the photo, drawn out to fill the frame."""
    (x, y), side = _places(image), _sign(rng)
    return _warp(image, *(((x + side) / 2, y) if rng.random() < 0.5 else (x, (y + side) / 2)))


def crop_corner(image: Image.Image, rng: Rng) -> Image.Image:
    (x, y), kept = _places(image), rng.uniform(0.55, 0.65)
    return _warp(image, x * kept + _sign(rng) * (1 - kept), y * kept + _sign(rng) * (1 - kept))


def skew(image: Image.Image, rng: Rng) -> Image.Image:
    x, y = _places(image)
    depth = 1.25 + _sign(rng) * rng.uniform(0.2, 0.3) * x
    return _warp(image, x / depth, (y + _sign(rng) * rng.uniform(0.25, 0.4) * x) / depth)


@dataclass(frozen=True)
class Edit:
    attribute: str
    apply: Callable[[Image.Image, Rng], Image.Image]
    held_out: bool


_BY_ATTRIBUTE = {  # those for training, and those for testing
    "lighting": (
        (underexpose, overexpose, darken_edges, lower_contrast, raise_contrast, cast_shadow),
        (crush_shadows, glare),
    ),
    "color": ((desaturate, tint, swap_channels), (turn_hues, split_tone)),
    "depth_of_field": ((blur, blur_band), (defocus_subject, shake)),
    "composition": ((tilt, slide, squeeze), (crop_corner, skew)),
}
EDITS = {
    edit.__name__: Edit(attribute, edit, bool(held_out))
    for attribute, groups in _BY_ATTRIBUTE.items()
    for held_out, group in enumerate(groups)
    for edit in group
}


def edited(image: Image.Image, kind: str) -> Image.Image:
    """Its strength and direction follow from the picture, so an edit is the same in every run."""
    return EDITS[kind].apply(image, np.random.default_rng(lot(kind, image.resize((4, 4)).tobytes())))
