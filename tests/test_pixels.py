"""Files as cameras, phones and raw developers write them give the pixels that a viewer shows."""

import io
import struct
import subprocess
import sys

import numpy as np
import pillow_heif
import pytest
from helpers import picture
from PIL import ExifTags, Image, ImageOps, PngImagePlugin
from PIL.TiffImagePlugin import IFDRational, ImageFileDirectory_v2

from joppo.data.photos import Unreadable, open_photo, walk

RIGHT = picture((192, 128)).point(lambda value: 30 + value * 3 // 4)
SIGNAL = np.asarray(RIGHT) / 255
LIGHT = np.where(SIGNAL <= 0.04045, SIGNAL / 12.92, ((SIGNAL + 0.055) / 1.055) ** 2.4)
# From linear sRGB, as the standards tabulate them
BT2020 = LIGHT @ np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]).T
P3 = LIGHT @ np.array([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]]).T
ADOBE = LIGHT @ np.array([[0.7151, 0.2849, 0], [0, 1, 0], [0, 0.0412, 0.9588]]).T


def opened(source):
    return open_photo(source, lambda size: size)


def error(source, wanted=RIGHT):
    return np.abs(np.asarray(opened(source), float) - np.asarray(wanted)).mean()


def saved(image, kind, **options):
    image = image if isinstance(image, Image.Image) else Image.fromarray((255 * image).round().astype(np.uint8))
    image.save(data := io.BytesIO(), kind, **options)
    return data.getvalue()


def pq(light):
    power = (light * 203 / 10_000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


def hlg(light):
    scene = light * 0.203 * (0.203 * light @ [0.2627, 0.6780, 0.0593])[..., None] ** (-1 / 6)
    return np.where(
        scene <= 1 / 12, (3 * scene) ** 0.5, 0.17883277 * np.log((12 * scene - 0.28466892).clip(1e-9)) + 0.55991073
    )


CODED = {"p3": (1.055 * P3 ** (1 / 2.4) - 0.055, 12, 13), "pq": (pq(BT2020), 9, 16), "hlg": (hlg(BT2020), 9, 18)}


@pytest.mark.parametrize("space", CODED)
@pytest.mark.parametrize("kind", ["HEIF", "AVIF", "PNG"])
def test_colour_that_is_named_by_its_codes(space, kind):
    signal, primaries, curve = CODED[space]
    if kind == "HEIF":
        file = pillow_heif.from_bytes("RGB;16", RIGHT.size, (65535 * signal).round().astype("<u2").tobytes())
        codes = {"color_primaries": primaries, "transfer_characteristics": curve, "full_range_flag": 1}
        file.save(data := io.BytesIO(), quality=100, chroma=444, save_nclx_profile=True, matrix_coefficients=6, **codes)
        data = data.getvalue()
    elif kind == "AVIF":
        data = saved(signal, kind, quality=100, subsampling="4:4:4", speed=10)
        data = data.replace(b"nclx\0\1\0\x0d", b"nclx" + struct.pack(">HH", primaries, curve))
    else:
        (chunks := PngImagePlugin.PngInfo()).add(b"cICP", bytes([primaries, curve, 0, 1]))
        data = saved(signal, kind, pnginfo=chunks)
    assert error(data) < 3.5


def test_hdr_highlights_keep_their_detail():
    (chunks := PngImagePlugin.PngInfo()).add(b"cICP", bytes([9, 16, 0, 1]))
    greys = np.asarray(opened(saved(pq(np.array([[[1.0] * 3, [1.5] * 3, [4.0] * 3]])), "PNG", pnginfo=chunks)))[0, :, 0]
    assert 235 < greys[0] < greys[1] < greys[2]


@pytest.mark.parametrize(("space", "index"), [(0xFFFF, "R03"), (2, None), (1, "R98")])
def test_a_cameras_adobe_rgb_that_only_exif_names(space, index):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.ColorSpace: space} | ({ExifTags.IFD.Interop: {1: index}} if index else {})
    signal = SIGNAL if space == 1 else ADOBE ** (256 / 563)
    assert error(saved(signal, "JPEG", quality=100, subsampling=0, exif=exif)) < 1


def test_a_png_with_a_gamma_of_its_own():
    (chunks := PngImagePlugin.PngInfo()).add(b"gAMA", struct.pack(">I", round(1e5 / 1.8)))
    assert error(saved(LIGHT ** (1 / 1.8), "PNG", pnginfo=chunks)) < 1


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    "odd",
    [
        (0x11A, 10, 1, struct.pack("<I", 8)),
        (0x11A, 2, 3, b"72\0\0"),
        (0x128, 2, 2, b"2\0\0\0"),
        (0x131, 5, 1, b"\x08\0\0\0"),
    ],
)
def test_an_odd_exif_tag_changes_nothing(orientation, odd):
    def jpeg(*tags):
        table = b"".join(struct.pack("<HHI4s", *tag) for tag in [(0x112, 3, 1, bytes([orientation])), *tags])
        return saved(RIGHT, "JPEG", exif=b"Exif\0\0II*\0" + struct.pack("<IH", 8, 1 + len(tags)) + table + bytes(4))

    assert error(jpeg(odd), ImageOps.exif_transpose(Image.open(io.BytesIO(jpeg())))) == 0


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_that_lacks_only_its_end_marker_opens_and_one_that_lacks_pixels_does_not(progressive):
    whole = saved(RIGHT, "JPEG", quality=95, progressive=progressive)
    junk = saved(RIGHT, "JPEG", quality=95, progressive=progressive, exif=b"Exif\0\0junk")
    assert [error(data, opened(whole)) for data in (whole[:-2], whole + b"a motion photo's film", junk)] == [0, 0, 0]
    for length in (len(whole) // 2, len(whole) - 40):
        with pytest.raises(Unreadable):
            opened(whole[:length])


def dng(picture, preview, orientation=1):
    """A preview first, and then the sensor's linear data in a SubIFD, as in DNG and NEF."""
    light = (np.asarray(picture) / 255) ** 2.2
    mosaic = light[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = light[::2, ::2, 0], light[1::2, 1::2, 2]
    sensor, small = (65535 * mosaic).astype("<u2").tobytes(), preview.tobytes()

    def directory(at, size, start, length, tags):
        found = ImageFileDirectory_v2()
        found.update({256: size[0], 257: size[1], 259: 1, 278: size[1], 279: length, 273: 0, **tags})
        found[273] = start - at - len(found.tobytes(at))  # Pillow counts it from the directory's end
        return found.tobytes(at)

    common = {274: orientation, 50706: b"\1\4\0\0", 50728: (IFDRational(1),) * 3}
    first = directory(8, preview.size, 1024, len(small), common | {254: 1, 258: (8,) * 3, 262: 2, 277: 3, 330: 512})
    cfa = {254: 0, 258: 16, 262: 32803, 277: 1, 33421: (2, 2), 33422: b"\0\1\1\2"}
    second = directory(512, picture.size, 1024 + len(small), len(sensor), cfa)
    return ((b"II*\0\x08\0\0\0" + first).ljust(512, b"\0") + second).ljust(1024, b"\0") + small + sensor


@pytest.mark.parametrize(("name", "orientation"), [("a.DNG", 1), ("a.nef", 6), ("a.tif", 8)])
def test_a_raw_file_is_read_from_its_full_preview_or_else_developed_without_brightening(tmp_path, name, orientation):
    dark = RIGHT.resize((1200, 800)).point(lambda value: value // 2)
    turn = {1: 0, 6: -90, 8: 90}[orientation]
    (tmp_path / name).write_bytes(dng(dark, Image.new("RGB", (160, 120)), orientation))
    assert error(tmp_path / name, dark.rotate(turn, expand=True)) < 5
    (tmp_path / name).write_bytes(dng(dark, rendered := RIGHT.resize((1104, 736)), orientation))
    assert error(tmp_path / name, rendered.rotate(turn, expand=True)) == 0


def test_a_jpeg_under_a_raw_name_opens_and_junk_under_one_does_not(tmp_path):
    (tmp_path / "a.dng").write_bytes(saved(RIGHT, "JPEG", quality=100, subsampling=0))
    assert error(tmp_path / "a.dng") < 1
    (tmp_path / "a.dng").write_bytes(bytes(5000))
    with pytest.raises(Unreadable, match="not a photo"):
        opened(tmp_path / "a.dng")


def test_thumbnails_and_bins_are_no_photos(tmp_path):
    litter = ["@eaDir/a.jpg/thumb.jpg", "#recycle/b.jpg", "$RECYCLE.BIN/c.jpg", "__MACOSX/d.jpg", "x.lrdata/e.jpg"]
    for name in ("a.jpg", "#1 trip/@home.jpg", *litter):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert [path.name for path in walk(tmp_path)] == ["a.jpg", "@home.jpg"]


@pytest.mark.parametrize("kind", ["JPEG", "TIFF"])
def test_the_host_programs_limit_on_pixels_is_neither_obeyed_nor_changed(monkeypatch, kind):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert opened(saved(RIGHT, kind)).size == RIGHT.size and Image.MAX_IMAGE_PIXELS == 100


@pytest.mark.slow
def test_loading_a_judge_leaves_the_host_programs_settings_alone(smoke):
    script = """
import sys, transformers, PIL.Image
now = lambda: (PIL.Image.MAX_IMAGE_PIXELS, transformers.logging.get_verbosity())
before = now()
import joppo, joppo.policy.backbones.small
joppo.Judge.load(sys.argv[1])
assert now() == before
"""
    subprocess.run([sys.executable, "-c", script, smoke.path], check=True)
