"""Train a vision-language model into a photography judge from overall ratings alone."""

from typing import Any


def __getattr__(name: str) -> Any:
    # Imported on first use, so that bad input is refused before torch has loaded.
    if name == "Judge":
        from joppo.judge import Judge

        return Judge
    if name == "rewards":
        import joppo.rewards

        return joppo.rewards
    raise AttributeError(f"module 'joppo' has no attribute {name!r}")
