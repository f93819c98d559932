"""Have a teacher model write the reasons for each labelled photo, and keep the answers that fit the label."""

import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from joppo.data.answers import answer_record
from joppo.data.photos import Photo
from joppo.data.splits import lot
from joppo.ledger import Ledger
from joppo.tasks.task import Task
from joppo.terminal import progress

DISCREET = "Give the reasons from what you see, and do not mention that you were told."


@dataclass(frozen=True)
class Reply:
    text: str = ""
    cut: bool = False  # at the limit of tokens
    error: str = ""  # no answer came, so the photo is tried again next time


Done = Callable[[int, Reply], None]


class Teacher(ABC):
    name: str

    @abstractmethod
    def answer(self, task: Task, photos: Sequence[Photo], done: Done) -> None:
        """Answer for each photo, with the form shown. Call `done` with its index as soon as a reply is there."""


def teach(teacher: Teacher, lessons: Mapping[Task, Sequence[Photo]], path: Path) -> Counter[str]:
    """Add to stage 1's file what it lacks. Returns how many photos came to each end, earlier calls included."""
    with Ledger(path, {"command": "teach"}).opened() as ledger:
        ends = {record["key"]: record["end"] for record in ledger}
        counts: Counter[str] = Counter()
        for task, photos in lessons.items():
            keyed = {_key(task, photo): photo for photo in photos}
            counts.update(ends[key] for key in keyed if key in ends)
            if new := [(key, photo) for key, photo in keyed.items() if key not in ends]:
                counts.update(_ask(teacher, task, new, ledger))
    return counts


def _key(task: Task, photo: Photo) -> str:
    return (
        f"{lot(task.kind, task.form.outline, *(one.name for one in photo.shown), photo.question, task.hint(photo)):x}"
    )


def _ask(teacher: Teacher, task: Task, new: Sequence[tuple[str, Photo]], ledger: Ledger) -> list[str]:
    asked = [replace(one, wording=task.worded(task.wordings[int(key, 16) % len(task.wordings)])) for key, one in new]
    told = [replace(photo, wording=f"{photo.wording}\n{task.hint(photo)} {DISCREET}") for photo in asked]
    ends = []

    def done(index: int, reply: Reply) -> None:
        photo, values, line = asked[index], task.form.parse(reply.text), ""
        if reply.error:
            end = f"failed ({reply.error})"
        elif reply.cut or not values:
            end = "dropped (cut off)" if reply.cut else "dropped (does not parse)"
        elif not task.agrees(photo, values):
            end = "dropped (contradicts the label)"
        else:
            record = answer_record(ledger.path, task.kind, photo, task.form.render(values))
            end, line = "kept", json.dumps(record | {"origin": "model-labelled", "teacher": teacher.name}) + "\n"
        if not reply.error:
            ledger.add({"key": new[index][0], "end": end, "image": photo.name, "reply": reply.text}, line)
        ends.append(end)
        bar.update()

    with progress(f"Teaching {task.kind}", len(new), "photo", keep=True) as bar:
        teacher.answer(task, told, done)
    return ends
