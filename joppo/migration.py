"""Run folders that were made before the built-in teacher. Their settings lack `reasons` and `observer`."""

from collections.abc import Callable
from typing import Any

Node = dict[str, Any]
MARK = "migrated"  # a key of such a run's settings from then on
TABLE = "joppo.data.table.read"
RENDERED = ("joppo.data.scenes.read", "joppo.data.layouts.read")


def migrated(stored: Node) -> Node:
    """A run's settings in today's terms. An old run has no reward for reasons, and loads no tower to observe with."""
    if "reasons" in stored:
        return stored
    sizes = dict.fromkeys(("train_size", "val_size", "test_size"), 0)
    found = stored | {
        MARK: True,
        **{stage: stored[stage] | {"guess_lr": 0, "dropout": 0} for stage in ("sft", "rl")},
        "reasons": {"_target_": "joppo.training.settings.ReasonsSettings", "weight": 0, **sizes},
        "observer": {"_target_": "joppo.teaching.observer.Observer", "tower": None, "revision": None},
    }

    # Its splits were carved without regard to bursts, and must stay as they are.
    def ungrouped(node: Node) -> Node:
        return node | {"data": node["data"] | {"keep_groups": False}} if node["data"]["_target_"] == TABLE else node

    found = ungrouped(found) | {"mix": {name: ungrouped(node) for name, node in stored["mix"].items()}}
    # The last bit of a scene's rating depended on Python's version. Rendered data follows from its settings anyway.
    if all(node["data"]["_target_"] in RENDERED for node in (stored, *stored["mix"].values())):
        found["fingerprint of"] = stored["fingerprint of"] | {"data": None}
    return found


def overlaid(stored: Node, now: Node, chosen: Callable[[str], bool], start: str = "") -> Node:
    """`stored`, with the values from `now` of the dotted keys that are `chosen`."""
    found = dict(stored)
    for key, value in now.items():
        if chosen(start + key):
            found[key] = value
        elif isinstance(value, dict) and isinstance(stored.get(key), dict):
            found[key] = overlaid(stored[key], value, chosen, f"{start}{key}.")
    return found
