"""One training step by joppo's own LightningModule, and by TRL's GRPOTrainer. Each runs in a process of its own."""

import multiprocessing
import random
import resource
import sys
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

import psutil
import pytorch_lightning as pl
import torch
import transformers
from torch import Tensor, nn
from workloads import DEVICE, Workload, now, ours, stock

from joppo.building import build
from joppo.policy.grammar import Rule, Words
from joppo.policy.hardware import GIB
from joppo.policy.kernels import linear
from joppo.policy.policy import Policy
from joppo.rewards import JointReward
from joppo.training.fit import make_trainer
from joppo.training.ranks import Ranks
from joppo.training.rl import RL
from joppo.training.stage import Lesson

Figures = dict[str, Any]


def _peak_gib() -> float:
    if DEVICE.type == "cuda":
        return torch.cuda.max_memory_allocated() / GIB
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / GIB


class _Clock(pl.Callback):
    """Times steps from one end to the next, so that reading photos counts, and splits them by phase."""

    def __init__(self, policy: Policy) -> None:
        self.steps: list[dict[str, float]] = []
        self.memory: list[float] = []
        self.spent: Counter[str] = Counter()
        self._time(policy.backbone, "encode", lambda: "vision")
        self._time(policy, "sample", lambda: "sampling")
        self._time(policy, "log_probs", lambda: "update" if torch.is_grad_enabled() else "reference")

    def _time(self, owner: object, method: str, phase: Callable[[], str]) -> None:
        inner = getattr(owner, method)

        def timed(*arguments: Any) -> Any:
            start, nested = now(), self.spent.total()
            result = inner(*arguments)
            self.spent.update({phase(): now() - start - (self.spent.total() - nested)})
            return result

        setattr(owner, method, timed)

    def on_train_start(self, *_: Any) -> None:
        self.start = now()

    def on_train_batch_end(self, *_: Any) -> None:
        self.spent.update({"update": now() - self.start - self.spent.total()})  # backward, reward and optimizer
        self.steps.append(dict(self.spent))
        self.memory.append(
            (torch.cuda.memory_allocated() if DEVICE.type == "cuda" else psutil.Process().memory_info().rss) / GIB
        )
        self.start, self.spent = now(), Counter()


class _Noisy(JointReward):
    """Nothing parses, so noise stands in for differences between rollouts."""

    def __call__(self, attributes: Tensor, overall: Tensor, *rest: Any, **options: Any) -> Tensor:
        return super().__call__(attributes, overall, *rest, **options) + torch.rand(overall.shape)


def _write_exactly(policy: Policy, tokens: int) -> None:
    """Have free generation draw from the whole vocabulary, bar the special tokens, and never stop early."""
    grammar, bias = policy.grammar, torch.zeros(policy.backbone.head.out_features, device=DEVICE)
    bias[[*grammar.tokenizer.added_tokens_decoder]] = -torch.inf
    grammar.rules.append(Rule(bias=bias))
    rule = len(grammar.rules) - 1
    grammar.free = [Words.of([([], tokens)], rule, rule, torch.zeros_like(bias, dtype=torch.bool), None)]


def _operations(policy: Policy, workload: Workload, folder: Path) -> float:
    """The floating-point operations of a step's products with base weights. Attention and LoRA are left out."""
    tower: list[int] = []
    layers = [layer for part in policy.backbone.tower for layer in part.modules() if isinstance(layer, nn.Linear)]
    hooks = [
        layer.register_forward_hook(lambda m, x, _: tower.append(x[0].numel() * m.out_features)) for layer in layers
    ]
    with torch.no_grad():
        prompt = sum(policy.prompts([policy.vision.read(photo) for photo in workload.files(folder)]).lengths)
    for hook in hooks:
        hook.remove()
    text = [m for name, m in policy.backbone.text.layers.named_modules() if name.endswith("base_layer")]
    weights, written = (
        sum(m.in_features * m.out_features for m in text),
        workload.photos * workload.group * workload.tokens,
    )
    passes = 4  # sampling, reference, forward, and the backward pass to the inputs
    return 2 * (sum(tower) + passes * (weights * (prompt + written) + policy.backbone.head.weight.numel() * written))


def _throughput(dtype: torch.dtype) -> float:
    """The best rate of one large product on this machine, in operations a second."""
    side = 8192 if DEVICE.type == "cuda" else 2048
    square, times = torch.randn(side, side, dtype=dtype, device=DEVICE), []
    for _ in range(5):
        start = now()
        linear(square, square)
        times.append(now() - start)
    return 2 * side**3 / min(times)


def time_joppo(workload: Workload, config: dict[str, Any], folder: Path, steps: int) -> Figures:
    policy = ours(config)
    _write_exactly(policy, workload.tokens)
    if policy.vision.cache:
        policy.vision.features([policy.vision.read(photo) for photo in workload.files(folder)])

    clock = _Clock(policy)
    stage = RL(
        [Lesson(policy, workload.files(folder), _Noisy())], build(config["rl"]), steps, 0, Ranks(device=DEVICE), 1.0
    )
    make_trainer(stage.ranks, steps, [clock]).fit(stage)
    phases = min(clock.steps, key=lambda step: sum(step.values()))
    seconds, peak = sum(phases.values()), _peak_gib()
    found: Figures = {"seconds_per_step": seconds, "phases": phases, "peak_gib": peak}
    if steps >= 20:
        found["gib_at_each_tenth"] = clock.memory[steps // 10 - 1 :: steps // 10]
    if not policy.vision.cache:
        rate = _throughput(policy.backbone.placement.dtype)
        found |= {"matrix_gflops": rate / 1e9, "share_of_it": _operations(policy, workload, folder) / seconds / rate}
    return found


def time_trl(
    workload: Workload, config: dict[str, Any], folder: Path, steps: int, micro_batch: int, checkpointing: bool
) -> Figures:
    import datasets
    import peft
    import trl

    ends: list[float] = []

    class Clock(transformers.TrainerCallback):
        def on_train_begin(self, *_: Any, **__: Any) -> None:
            ends.append(now())

        def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
            ends.append(now())
            if DEVICE.type == "cpu" and ends[-1] - ends[-2] > 100:  # too long a step for warming up to matter
                control.should_training_stop = True

    def reward(completion_ids: list[list[int]], **_: Any) -> list[float]:
        assert [len(ids) for ids in completion_ids] == [workload.tokens] * workload.photos * workload.group
        return [random.random() for _ in completion_ids]

    model, processor = stock(config)
    prompt = [{"role": "user", "content": config["task"]["question"]}]
    rows = [{"prompt": prompt, "image": str(photo.path)} for photo in workload.files(folder)]
    settings = trl.GRPOConfig(
        str(folder / "trl"),
        max_steps=steps,
        per_device_train_batch_size=micro_batch,
        gradient_accumulation_steps=workload.photos * workload.group // micro_batch,
        gradient_checkpointing=checkpointing,
        num_generations=workload.group,
        max_completion_length=workload.tokens,
        generation_kwargs={"suppress_tokens": [*processor.tokenizer.added_tokens_decoder]},
        beta=config["rl"]["kl"],
        loss_type="grpo",
        bf16=model.dtype == torch.bfloat16,
        use_cpu=DEVICE.type == "cpu",
        report_to=[],
        save_strategy="no",
        logging_strategy="no",
        disable_tqdm=True,
    )
    layers = r".*(text_model|language_model)\.layers\..*_proj"
    trl.GRPOTrainer(
        model,
        reward,
        settings,
        datasets.Dataset.from_list(rows).cast_column("image", datasets.Image()),
        processing_class=processor,
        callbacks=[Clock()],
        peft_config=peft.LoraConfig(r=workload.rank, lora_alpha=workload.rank, target_modules=layers),
    ).train()
    seconds = min(end - start for start, end in zip(ends, ends[1:], strict=False))
    return {
        "seconds_per_step": seconds,
        "peak_gib": _peak_gib(),
        "micro_batch": micro_batch,
        "checkpointing": checkpointing,
    }


def _apart(function: Callable[..., Figures], *arguments: Any) -> Figures:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def time_steps(workload: Workload, folder: Path, steps: int, peer: bool, micro_batches: list[int] | None) -> Figures:
    config = workload.prepare(folder)
    found = _apart(time_joppo, workload, config, folder, steps)
    if not peer:
        return found
    cached = config | {"cache": config["cache"] | {"gigabytes": 10}}
    found["seconds_with_a_warm_cache"] = _apart(time_joppo, workload, cached, folder, 2)["seconds_per_step"]

    rollouts, tried = workload.photos * workload.group, []
    sizes = {2, workload.group, 4 * workload.group, rollouts}
    for size in micro_batches or sorted(size for size in sizes if rollouts % size == 0):
        for checkpointing in (False, True):  # which is slower, so it is tried only where it is needed
            try:
                tried.append(_apart(time_trl, workload, config, folder, steps, size, checkpointing))
                break
            except (torch.OutOfMemoryError, BrokenProcessPool):
                print(f"TRL does not fit with a micro-batch of {size} and checkpointing={checkpointing}")
    if not tried:
        sys.exit("TRL fits at none of these settings: pass a smaller --micro-batches.")
    best = min(tried, key=lambda figures: figures["seconds_per_step"])
    return found | {
        "trl": best,
        "trl_seconds_by_micro_batch": {figures["micro_batch"]: figures["seconds_per_step"] for figures in tried},
        "times_as_fast": best["seconds_per_step"] / found["seconds_per_step"],
        "share_of_trls_memory": found["peak_gib"] / best["peak_gib"],
    }
