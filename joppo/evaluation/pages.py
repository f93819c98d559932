"""Pages that stand alone. Whatever is put into one stays text."""

from pathlib import Path
from typing import Any

import jinja2

from joppo.errors import InputError
from joppo.files import check_writable, encoded, write_bytes

TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
)
MARK = b'<meta name="generator" content="joppo">'


def check_free(path: Path) -> None:
    """Refuse to write over anything but one of these pages."""
    check_writable(path)
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(500)
        if not start or MARK in start:
            return
    if path.exists():
        raise InputError(f"{path} exists, and is not a page that joppo made. Choose another name.")


def write_page(path: Path, template: str, **content: Any) -> Path:
    check_free(path)
    write_bytes(path.resolve(), map(encoded, TEMPLATES.get_template(template).generate(content)))
    return path
