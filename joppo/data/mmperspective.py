"""MMPerspective (Tang et al., NeurIPS 2025): multiple-choice questions on perspective, in a folder for each topic.

Its files were not to be had, so their layout is second-hand and the names of their keys are settings.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from joppo.data.photos import Photo, locate, walk
from joppo.data.splits import Scale, Splits, data_folder, make_splits
from joppo.data.texts import read_objects
from joppo.errors import InputError

TERMS = "MMPerspective (Tang et al.): a benchmark, whose licence has not been verified."
LETTERS = "ABCDEFGH"


def read(
    root: str | None,
    attributes: Sequence[str],
    keys: Mapping[str, str],
    topics: Sequence[str],
    all_test: bool = False,
    val_size: int = 300,
    train_size: int | None = None,
) -> Splits:
    folder = data_folder(root, "MMPerspective's root_v3/")
    top = locate(folder, "root_v3") if locate(folder, "root_v3").is_dir() else folder
    labelled = []
    for topic in topics:
        files = [path for path in walk(locate(top, topic)) if path.suffix.lower() in (".json", ".jsonl")]
        if not files:
            raise InputError(
                f"{top / topic} holds no JSON file. Add it, or list the topics that you have as data.topics."
            )
        for file in files:
            for where, record in read_objects(file):
                image, question, options, answer = _fields(where, record, keys)
                places = [locate(place, image) for place in (file.parent, top, folder)]
                path = next((place for place in places if place.is_file()), places[0])
                lettered = (f"{letter}. {text}" for letter, text in zip(LETTERS, options, strict=False))
                asked = {"question": "\n".join([question, *lettered]), "options": len(options), "topic": topic}
                name = path.relative_to(top).as_posix() if path.is_relative_to(top) else image
                labelled.append(("test" if all_test else "train", Photo(name, path, right=(answer,), **asked), where))  # type: ignore[arg-type]
    return make_splits("mmperspective", TERMS, Scale(), labelled, val_size, train_size)


def _fields(where: str, record: Mapping[str, Any], keys: Mapping[str, str]) -> tuple[str, str, list[str], str]:
    """A record's image, question, options and right letter. Options are a list, or an object by letter."""
    for role, key in keys.items():
        if key.lower() not in record:
            raise InputError(f"{where} has no `{key}`, only {', '.join(record)}. Name the key as data.keys.{role}.")
    image, question, options, answer = (
        record[keys[role].lower()] for role in ("image", "question", "options", "answer")
    )
    if not (isinstance(question, str) and question.strip()):
        raise InputError(f"{where} has no text for its question.")
    if isinstance(options, dict):
        by_letter = {key.strip("(). ").upper(): text for key, text in options.items()}
        options = (
            [by_letter[key] for key in sorted(by_letter)] if set(by_letter) == set(LETTERS[: len(options)]) else []
        )
    if not (isinstance(image, str) and isinstance(options, list) and 2 <= len(options) <= len(LETTERS)):
        raise InputError(f"{where} needs one image's name, and from 2 to {len(LETTERS)} options, lettered from A.")
    texts = [
        re.sub(rf"^\(?{letter}[.):]\s+", "", str(text).strip()) for letter, text in zip(LETTERS, options, strict=False)
    ]
    if (letter := str(answer).strip("(). ").upper()) not in list(LETTERS[: len(texts)]):
        raise InputError(f"{where}: the answer is {answer!r}, which is not the letter of one of its options.")
    return image.strip(), question.strip(), texts, letter
