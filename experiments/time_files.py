"""`joppo score` on large photos and on many: python experiments/time_files.py JUDGE {sizes,memory,gallery}"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

JOPPO = str(Path(sys.executable).with_name("joppo"))


def photos(folder: Path, size: tuple[int, int], count: int) -> Path:
    """One picture with grain, so that it is as hard to decode as a camera's, under many names."""
    rng = np.random.default_rng(0)
    smooth = Image.fromarray(rng.integers(256, size=(24, 32, 3), dtype=np.uint8)).resize(size, Image.Resampling.BICUBIC)
    grainy = np.asarray(smooth) + rng.normal(0, 6, (size[1], size[0], 1)).astype(np.float32)
    folder.mkdir()
    Image.fromarray(grainy.clip(0, 255).astype(np.uint8)).save(folder / "0.jpg", quality=92)
    for index in range(1, count):
        os.link(folder / "0.jpg", folder / f"{index}.jpg")
    return folder


def score(judge: str, folder: Path, *more: str) -> dict[str, float]:
    """The rate from the first row to the last, so without the start, and the peak memory.

    A batch is a small share of the photos, since two are decoded before the first row comes.
    """
    out, count = folder.with_suffix(".csv"), len(list(folder.iterdir()))
    batch = min(16, count // 48)
    process = subprocess.Popen([JOPPO, "score", judge, folder, "--out", out, "--batch-size", str(batch), *more])
    while process.poll() is None and not (out.exists() and out.read_bytes().count(b"\n") > 1):
        time.sleep(0.02)
    start = time.time()
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return {"photos_a_second": (count - batch) / (out.stat().st_mtime - start), "peak_gib": usage.ru_maxrss / 2**20}


def gallery(judge: str, work: Path) -> dict[str, float]:
    from playwright.sync_api import sync_playwright

    file = work / "gallery.html"
    score(judge, photos(work / "photos", (320, 240), 5000), "--html", str(file))
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start = time.time()
        page.goto(file.as_uri())
        page.wait_for_selector("article")
        opened = time.time()
        page.select_option("#sort", "0")
        return {
            "megabytes": file.stat().st_size / 1e6,
            "open_seconds": opened - start,
            "sort_seconds": time.time() - opened,
        }


if __name__ == "__main__":
    judge, what = sys.argv[1:]
    with tempfile.TemporaryDirectory() as place:
        cases = {
            "sizes": {"small": ((640, 480), 96), "12 megapixels": ((4000, 3000), 96)},
            "memory": {"1,000": ((64, 48), 1000), "30,000": ((64, 48), 30_000)},
        }
        if what == "gallery":
            print(json.dumps(gallery(judge, Path(place))))
        else:
            print(
                json.dumps({name: score(judge, photos(Path(place, name), *case)) for name, case in cases[what].items()})
            )
