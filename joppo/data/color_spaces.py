"""Colour spaces that a file names without an ICC profile, and how to bring their pixels to sRGB."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from PIL import ExifTags, Image

Curve = Callable[[np.ndarray], np.ndarray]  # from a signal of 0 to 1 to linear light, in which white is 1

D65 = 0.3127, 0.3290
SRGB = 0.64, 0.33, 0.30, 0.60, 0.15, 0.06  # x and y of red, green and blue
ADOBE_RGB = 0.64, 0.33, 0.21, 0.71, 0.15, 0.06
P3 = 0.68, 0.32, 0.265, 0.69, 0.15, 0.06
PRIMARIES = {9: (0.708, 0.292, 0.17, 0.797, 0.131, 0.046), 11: P3, 12: P3}  # by their codes in ITU-T H.273
WHITE_NITS = 203  # in an HDR photo, by ITU-R BT.2408
KNEE = 0.8  # HDR light above this is compressed, so that highlights keep their detail


def _srgb(signal: np.ndarray) -> np.ndarray:
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def _power(gamma: float, signal: np.ndarray) -> np.ndarray:
    return signal**gamma


def _pq(signal: np.ndarray) -> np.ndarray:
    root = signal ** (1 / 78.84375)
    return ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125) * 10_000 / WHITE_NITS


def _hlg(signal: np.ndarray) -> np.ndarray:
    """As a display of 1,000 nits shows it."""
    scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    return scene * (scene @ [0.2627, 0.6780, 0.0593])[..., None] ** 0.2 * 1000 / WHITE_NITS


CURVES: dict[int, Curve] = {8: partial(_power, 1), 16: _pq, 18: _hlg}  # viewers take the other codes for sRGB's curve


def _to_xyz(primaries: Sequence[float], white: Sequence[float]) -> np.ndarray:
    x, y = np.reshape([*primaries, *white], (4, 2)).T
    columns = np.stack([x, y, 1 - x - y]) / y
    return columns[:, :3] * np.linalg.solve(columns[:, :3], columns[:, 3])


@dataclass(frozen=True)
class ColorSpace:
    primaries: Sequence[float]
    curve: Curve
    white: Sequence[float] = D65

    def to_srgb(self, image: Image.Image) -> Image.Image:
        matrix = np.linalg.solve(_to_xyz(SRGB, D65), _to_xyz(self.primaries, self.white))
        light = (self.curve(np.asarray(image) / 255) @ (matrix / matrix.sum(1, keepdims=True)).T).clip(0)
        if self.curve in (_pq, _hlg):
            peak = light.max(-1, keepdims=True).clip(KNEE)
            over = (peak - KNEE) / (1 - KNEE)
            light *= (KNEE + (1 - KNEE) * over / (1 + over)) / peak
        signal = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
        return Image.fromarray((255 * signal.clip(0, 1)).round().astype(np.uint8))


def _coded(primaries: int, curve: int) -> ColorSpace | None:
    known = primaries in PRIMARIES or curve in CURVES
    return ColorSpace(PRIMARIES.get(primaries, SRGB), CURVES.get(curve, _srgb)) if known else None


def named_space(image: Image.Image, file: bytes) -> ColorSpace | None:
    """None if the image is in sRGB, or if its ICC profile decides. Pillow does not report AVIF's and PNG's codes."""
    info = image.info
    if image.format == "PNG" and (codes := re.search(rb"(?s)\0\0\0\x04cICP(.)(.)", file[: file.find(b"IDAT")])):
        return _coded(*map(ord, codes.groups()))
    if info.get("icc_profile") or "srgb" in info:
        return None
    if image.format == "AVIF" and (codes := re.search(rb"(?s)colrnclx\0(.)\0(.)", file[: file.find(b"mdat")])):
        return _coded(*map(ord, codes.groups()))
    if nclx := info.get("nclx_profile"):
        return _coded(nclx["color_primaries"], nclx["transfer_characteristics"])
    if "gamma" in info or "chromaticity" in info:
        gamma, points = info.get("gamma") or 1 / 2.2, info.get("chromaticity", (*D65, *SRGB))
        usual = np.allclose([gamma, *points], [1 / 2.2, *D65, *SRGB], atol=0.005)
        return None if usual or not all(points) else ColorSpace(points[2:], partial(_power, 1 / gamma), points[:2])
    # A camera that is set to Adobe RGB says so in one of two tags, and embeds no profile.
    exif = image.getexif()
    tags = exif.get_ifd(ExifTags.IFD.Exif)
    index = exif.get_ifd(ExifTags.IFD.Interop).get(1) if ExifTags.IFD.Interop in tags else None
    adobe = tags.get(ExifTags.Base.ColorSpace) == 2 or index == "R03"
    return ColorSpace(ADOBE_RGB, partial(_power, 563 / 256)) if adobe else None
