"""One training step by TRL's GRPOTrainer, on rollouts as long as joppo's were."""

import random
from pathlib import Path
from typing import Any

import torch
import transformers
from workloads import DEVICE, Figures, Workload, now, peak_gib, stock


def time_trl(
    workload: Workload,
    config: dict[str, Any],
    folder: Path,
    steps: int,
    lengths: list[int],
    micro_batch: int,
    checkpointing: bool,
    generate: bool,
) -> Figures:
    """Without `generate` it is handed its rollouts at no cost. No engine, such as vLLM, can do better."""
    import datasets
    import peft
    import trl

    ends: list[float] = []
    model, processor = stock(config)
    special = processor.tokenizer.added_tokens_decoder
    ordinary = [token for token in range(len(processor.tokenizer)) if token not in special]

    class Clock(transformers.TrainerCallback):
        def on_train_begin(self, *_: Any, **__: Any) -> None:
            ends.append(now())

        def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
            ends.append(now())
            if DEVICE.type == "cpu" and ends[-1] - ends[-2] > 100:  # too long a step for warming up to matter
                control.should_training_stop = True

    class Trainer(trl.GRPOTrainer):
        def _generate_single_turn(self, *arguments: Any) -> tuple[list[list[int]], None, None]:
            if not generate:
                return [random.choices(ordinary, k=length) for length in lengths], None, None
            written, *_ = super()._generate_single_turn(*arguments)
            return [ids[:length] for ids, length in zip(written, lengths, strict=True)], None, None

    def reward(completion_ids: list[list[int]], **_: Any) -> list[float]:
        assert [len(ids) for ids in completion_ids] == lengths
        return [random.random() for _ in completion_ids]

    prompt = [{"role": "user", "content": config["task"]["question"]}]
    rows = [{"prompt": prompt, "image": str(photo.path)} for photo in workload.files(folder)]
    settings = trl.GRPOConfig(
        str(folder / "trl"),
        max_steps=steps,
        per_device_train_batch_size=micro_batch,
        gradient_accumulation_steps=len(lengths) // micro_batch,
        gradient_checkpointing=checkpointing,
        num_generations=workload.group,
        max_completion_length=max(lengths),
        generation_kwargs={"suppress_tokens": [*special]},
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
    Trainer(
        model,
        reward,
        settings,
        datasets.Dataset.from_list(rows).cast_column("image", datasets.Image()),
        processing_class=processor,
        callbacks=[Clock()],
        peft_config=peft.LoraConfig(r=workload.rank, lora_alpha=workload.rank, target_modules=layers),
    ).train()
    return {
        "seconds_per_step": min(end - start for start, end in zip(ends, ends[1:], strict=False)),
        "peak_gib": peak_gib(),
        "micro_batch": micro_batch,
        "checkpointing": checkpointing,
    }
