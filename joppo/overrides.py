"""Paths and names in a command are taken as typed, though Hydra's grammar would read them otherwise."""

import re
from collections.abc import Sequence
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString

from joppo.files import stamp

TEXT_KEY = re.compile(
    r"\+*(datasets|judge|sft\.file|hydra\.(run|sweep)\.dir|logger\.(project|entity|group)"
    r"|[\w.]+\.(root|folder|backbone\.name|tower|\w*revision)|teacher\.model|synthesis\.\w*(model|control))"
)
# What Hydra takes for text as it stands: nothing that could be a number, or that its grammar has a use for.
BARE = re.compile(r"(?!(true|false|inf|nan|null)$|[\d_.e+-]+$)[\w/.:+-]+( [\w/.:+-]+)*", re.ASCII | re.IGNORECASE)
HYDRAS_OWN = re.compile(r"""null|(['"]).*\1|.*\$\{.*|choice\(.*\)|""")


def as_typed(arguments: Sequence[str]) -> list[str]:
    """In a sweep, commas part the values, unless the whole is a path that exists."""
    sweep = any(re.fullmatch(r"-m|--multirun|\+sweep=.*|hydra\.mode=MULTIRUN", one) for one in arguments)
    found = []
    for argument in arguments:
        key, _, value = argument.partition("=")
        if TEXT_KEY.fullmatch(key) and not HYDRAS_OWN.fullmatch(value):
            several = sweep and "hydra." not in key and not stamp(Path(value).expanduser())
            argument = f"{key}={','.join(map(_quoted, value.split(',') if several else [value]))}"
        found.append(argument)
    return found


def _quoted(text: str) -> str:
    plain = BARE.fullmatch(text) or HYDRAS_OWN.fullmatch(text)
    return text if plain else QuotedString(text, Quote.single).with_quotes()
