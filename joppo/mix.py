"""From a config to a run's parts: each task with its data, its lines of stage 1's file and its reward."""

import json
import re
import sys
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from joppo.building import Node, build, check_keys, checked, unknown_setting
from joppo.data.answers import read_answers
from joppo.data.splits import Splits
from joppo.errors import InputError, check_range
from joppo.parts import Part
from joppo.tasks.scoring import ATTRIBUTES

if TYPE_CHECKING:
    from joppo.rewards import Reward


def nodes_of(config: Node) -> dict[str, Node]:
    """Each part's task and data, by the start of their keys."""
    return {"": config, **{f"mix.{name}.": node for name, node in config["mix"].items()}}


def read_parts(config: Node, trains: bool = True, read: dict[str, Splits] | None = None) -> list[Part]:
    """`read` keeps the data sets for further calls, as a sweep's jobs mostly share theirs."""
    parts: list[Part] = []
    nodes, read = nodes_of(config), {} if read is None else read
    for start, node in nodes.items():
        if not (isinstance(node, dict) and {"task", "data"} <= set(node)):
            raise InputError(f"{start[:-1]} has no task and data. Add it to the list, as in mix=[{start[4:-1]}].")
    tasks = {start: checked(node, "task", start) for start, node in nodes.items()}
    for start, node in nodes.items():
        name, weight = start[4:-1], node.get("weight", 1)
        if name:
            check_keys(start, node, ("task", "data", "weight"))
            check_range(f"{start}weight", 1 if weight is None else weight, 0)
            if not re.fullmatch(r"[a-z]\w*", name) or name in (
                *tasks[""].attributes,
                "ridge",
                "slope",
                "reasons",
                "edited",
            ):
                raise InputError(f"mix.{name} needs another name: a lower_case word that no metric or attribute has.")
            if tasks[start].idle:
                continue
        check_keys(f"{start}data.", node["data"])
        key = json.dumps([node["data"], tasks[start].attributes])
        try:
            splits = read[key] = read.get(key) or build(node["data"], attributes=tasks[start].attributes)
        except InputError as error:
            raise InputError(re.sub(r"(?<![\w/.])data\.(?=\w{4})", f"{start}data.", str(error))) from error
        if weight is None:  # as if the data sets were shuffled together
            weight = len(splits.train) / max(1, len(parts[0].splits.train))
        parts.append(Part(name, tasks[start], splits, weight * trains))
        parts[-1].check()
    return parts


def with_answers(parts: list[Part], file: Path) -> list[Part]:
    """The lines of each kind of task go to the first part of that kind."""
    if not file.exists():
        raise InputError(f"sft.file is {file}, which does not exist. `joppo teach` with the same settings writes it.")
    first: dict[str, Part] = {}
    for part in parts:
        first.setdefault(part.task.kind, part)
    found = read_answers(file, {kind: part.task.read_target for kind, part in first.items()})
    for kind in found.keys() - first.keys():
        print(f"{file}: {len(found[kind]):,} lines are left out, as this run has no task `{kind}`.", file=sys.stderr)
    return [
        replace(part, answers=found.get(part.task.kind, [])) if first[part.task.kind] is part else part
        for part in parts
    ]


def with_rewards(parts: list[Part], reward: Node) -> list[Part]:
    """The reward's weights are set by name. An attribute that is not named has 1."""
    check_keys("reward.", reward)
    weights, known = reward.get("weights"), [name for part in parts for name in part.task.attributes]
    for name, weight in weights.items() if isinstance(weights, dict) else ():
        check_range(f"reward.weights.{name}", weight, 0, 1)
        if name not in known and (weight != 1 or name not in ATTRIBUTES):
            raise unknown_setting(f"reward.weights.{name}", [f"reward.weights.{one}" for one in known])

    def built(attributes: Collection[str]) -> "Reward":
        listed = {"weights": [weights.get(name, 1.0) for name in attributes]} if isinstance(weights, dict) else {}
        return build(reward | listed)

    return [replace(part, reward=built(part.task.attributes)) if part.task.names else part for part in parts]
