"""The processes that share a run, and what passes between them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    size: int = 1
    per_node: int = 1
    device: torch.device = torch.device("cpu")
    host: Any = None  # a gloo group that may wait for days, as it does while another job trains stage 1

    @property
    def first(self) -> bool:
        return self.rank == 0

    def share[Value](self, items: Sequence[Value]) -> Sequence[Value]:
        """This rank's part. The ranks' parts, joined in order, are the whole."""
        return items[len(items) * self.rank // self.size : len(items) * (self.rank + 1) // self.size]

    def gather[Value](self, value: Value) -> list[Value]:
        """Every rank's value, on every rank."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value, self.host)
        return values

    def joined[Value](self, items: Iterable[Value]) -> list[Value]:
        """Every rank's items in one list, on every rank. It undoes `share`."""
        return [item for part in self.gather(list(items)) for item in part]

    def merged[Value](self, entries: dict[str, Value]) -> dict[str, Value]:
        return dict(self.joined(entries.copy().items()))  # a copy, as other threads may be adding to it

    def from_first[Value](self, work: Callable[[], Value]) -> Value:
        """What the first rank finds, on every rank: another node may not see a new file yet."""
        found: list[Any] = [work() if self.first else None]
        if self.size > 1:
            dist.broadcast_object_list(found, 0, self.host)
        return found[0]

    def tensors_from_first[Value](self, work: Callable[[], Value]) -> Value:
        """`from_first` for a checkpoint. Its tensors are sent one by one, as a pickle would copy them all twice."""
        leaves, structure = tree_flatten(work() if self.first else None)
        outline = [leaf.to("meta") if isinstance(leaf, Tensor) else leaf for leaf in leaves]
        outline, structure = tree_flatten(self.from_first(lambda: tree_unflatten(outline, structure)))
        if not self.first:
            leaves = [torch.empty_like(leaf, device="cpu") if isinstance(leaf, Tensor) else leaf for leaf in outline]
        for leaf in leaves:
            if isinstance(leaf, Tensor) and self.size > 1:
                dist.broadcast(leaf, 0, self.host)
        return tree_unflatten(leaves, structure)

    def wait(self) -> None:
        self.gather(None)

    def sum_gradients(self, parameters: Sequence[Tensor]) -> None:
        """One all-reduce for the step. A rank that had no photos adds zeros, so none waits for another."""
        slopes = [torch.zeros_like(value) if value.grad is None else value.grad for value in parameters]
        if self.size > 1:
            flat = torch.cat([slope.flatten() for slope in slopes])
            dist.all_reduce(flat)
            slopes = list(flat.split([value.numel() for value in parameters]))
        for value, slope in zip(parameters, slopes, strict=True):
            value.grad = slope.view_as(value)
