"""CUDA graphs, which launch the thousand small kernels of a decoding pass as one."""

from collections.abc import Callable
from functools import cache

import torch

from joppo.policy.hardware import GIB

CAPTURE_ROOM = 3 * GIB  # torch cannot hand cached memory back during a capture, so this much is freed before one


class _Recorder:
    """A device's graphs share one pool of memory, which lives as long as the latest of them."""

    def __init__(self, device: torch.device) -> None:
        self.device, self.stream = device, torch.cuda.Stream(device)
        self.latest: torch.cuda.CUDAGraph | None = None

    def capture(self, step: Callable[[], None]) -> torch.cuda.CUDAGraph:
        """`torch.cuda.graph` would empty the allocator's cache each time, which costs more than the capture."""
        if torch.cuda.mem_get_info(self.device)[0] < CAPTURE_ROOM:
            torch.cuda.empty_cache()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(self.stream):
            graph.capture_begin(self.latest.pool() if self.latest else None, capture_error_mode="thread_local")
            try:
                step()
            finally:
                graph.capture_end()
        self.latest = graph
        return graph


_recorder = cache(_Recorder)


class Replay:
    """Runs a step once as it is, to warm it up, then captures it as a graph and replays that."""

    def __init__(self, step: Callable[[], None], device: torch.device) -> None:
        self.step, self.device, self.warm = step, device, False
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self) -> None:
        if not self.warm:
            self.warm = True
            return self.step()
        with torch.cuda.device(self.device):
            self.graph = self.graph or _recorder(self.device).capture(self.step)
            return self.graph.replay()
