"""One rank's whole run: stage 1, evaluation, stage 2, and the test of the checkpoint that validation chose."""

import gc
import logging
import math
import shlex
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import filelock
import torch

from joppo.building import build
from joppo.card import read_seen
from joppo.data.batches import chunks
from joppo.data.edits import with_edits
from joppo.data.photos import Photo
from joppo.errors import InputError
from joppo.evaluation.folder import RunFolder, merit
from joppo.evaluation.metrics import Metrics
from joppo.evaluation.report import write_run_report
from joppo.examiner import Examiner
from joppo.files import write_bytes, write_json
from joppo.judge import load_adapter, save_judge
from joppo.parts import Part, files_of, looks_of, vocabulary, without_twins
from joppo.plan import Plan, looks_cache, observer_of
from joppo.policy.hardware import Placement, keep_freed_memory
from joppo.policy.policy import Policy
from joppo.reasons.subjects import SUBJECTS
from joppo.terminal import logging_to, progress
from joppo.training import checkpoints
from joppo.training.fit import Fit
from joppo.training.interrupts import Interrupts, Stopped
from joppo.training.ranks import Ranks
from joppo.training.rl import RL
from joppo.training.sft import SFT, Observed, Supervised
from joppo.training.stage import Lesson, Stage
from joppo.training.summed import Summed
from joppo.training.tracker import Tracker, WandbTracker

log = logging.getLogger(__name__)

SAMPLE = 512  # training photos that a backbone's calibration looks at
EDITED_SHARES = 1.0, 0.25  # of a batch in each stage, the main task's being 1


def make_policy(config: dict[str, Any], device: torch.device, parts: Sequence[Part] = ()) -> Policy:
    model = config["model"]
    if model["backbone"].get("vocabulary", ()) is None:
        words: dict[str, Any] = {"vocabulary": vocabulary(parts)}
        # `small` can name subjects as the built-in teacher does, if the two see through one tower.
        if any(part.task.form.texts for part in parts) and config["observer"]["tower"] == model["backbone"]["tower"]:
            words["subjects"] = [[group, *own] for group, own in SUBJECTS.items()]
        model = model | {"backbone": model["backbone"] | words}
    gc.collect()  # the model of a sweep's previous job
    keep_freed_memory()
    torch.manual_seed(config["seed"])  # every rank starts from the same adapter
    backbone = build(model["backbone"], placement=Placement(device, model["precision"]))
    adapter = build(model["adapter"], backbone=backbone)
    policy = Policy(backbone, adapter, build(config["task"]), build(model["chunking"]), build(config["cache"]))
    policy.check()
    return policy


def work(plan: Plan, folder: RunFolder, shared: Path | None, ranks: Ranks) -> None:
    """Do what is left of a run. Runs that are given one `shared` folder train each stage 1 only once."""
    interrupts, tracker = Interrupts(), Tracker()
    with interrupts.watching(ranks.first), ExitStack() as held:
        if ranks.first:
            held.enter_context(folder.claimed(plan.config, plan.origin))
        held.enter_context(logging_to(folder.path / "run.log" if ranks.first else None))
        if ranks.first:
            photos = plan.logger.photos or all(part.splits.synthetic for part in plan.parts)
            tracker = held.enter_context(WandbTracker(folder, plan.logger, plan.config, photos))
        ranks.wait()
        try:
            Job(plan, folder, ranks, tracker, interrupts).run(shared)
        except Stopped:
            key, path = ("sweep", folder.path.parent) if shared else ("run", folder.path)
            log.info("Stopped. To go on, run the same command with hydra.%s.dir=%s", key, shlex.quote(str(path)))
            raise


class Job:
    def __init__(self, plan: Plan, folder: RunFolder, ranks: Ranks, tracker: Tracker, interrupts: Interrupts) -> None:
        self.plan, self.folder, self.ranks, self.tracker, self.interrupts = (plan, folder, ranks, tracker, interrupts)
        self.shown = ranks.first and plan.trainer.enable_progress_bar
        self.seen = read_seen(plan.judge) if plan.judge else []
        self.looks = ranks.from_first(lambda: looks_of(plan.parts, looks_cache(plan.config), self.shown))
        self.parts = without_twins(plan.parts, self.looks, self.seen)
        self.trained = [part for part in self.parts if part.weight]
        for part in self.parts:
            log.info("%s", part.description)
        self.policy = make_policy(plan.config, ranks.device, self.parts)
        device = f"{ranks.size} × " * (ranks.size > 1) + str(self.policy.backbone.placement)
        log.info("Running on %s", device)
        if ranks.first:
            write_json(folder.origin, plan.origin | {"device": device})
        self.policy.vision.expected = self.looks
        self.observer = observer_of(plan.config, ranks.device)
        self.observer.share(self.policy.vision)
        if plan.judge:
            load_adapter(self.policy.adapter, plan.judge)
        self.policies = {"": self.policy} | {part.name: self.policy.for_task(part.task) for part in self.parts[1:]}
        for part in self.parts:
            asked = [photo for split in part.used for photo in part.examples(split)]
            self.policies[part.name].check_length([*asked, *part.answers])
        self.examiner = Examiner(self.parts, self.policies, self.observer, plan.reasons, ranks, tracker, self.shown)
        self.common = plan.config["seed"], ranks, plan.trainer.gradient_clip_val

    def run(self, shared: Path | None) -> None:
        found = self.train(shared) if self.trained else {}
        tests, measured = self.examiner.examine(self.parts, "test", "Test")
        skipped = self.ranks.merged(self.policy.vision.skipped)
        if self.ranks.first:
            metrics = found | self.examiner.write(self.folder, tests, self.looks, skipped) | measured
            if self.trained:
                self.save(metrics)
            write_run_report(self.folder, metrics)
            self.tracker.summarise(metrics, self.folder.judge)
            write_json(self.folder.metrics, metrics)
            for path in (self.folder.stage1, self.folder.last):
                checkpoints.spare(path).unlink(missing_ok=True)
        self.ranks.wait()

    def train(self, shared: Path | None) -> Metrics:
        """Both stages. The model is left with the weights that validation chose."""
        plan, folder = self.plan, self.folder
        if folder.stage1.exists():
            log.info("Resuming the run in %s", folder.path)
        self.stage1(folder.stage1 if shared is None or folder.stage1.exists() else shared / f"{plan.stage1_key}.ckpt")
        lessons = [self.rewarded(part) for part in self.trained]
        lessons += self.edited(EDITED_SHARES[1]) if plan.reasons.weight else []
        steps = plan.trainer.steps(plan.rl.steps_per_epoch(sum(len(lesson.photos) for lesson in lessons)))
        self.rl = (Summed if plan.rl.summed else RL)(lessons, plan.rl, steps, *self.common)
        self.best_merit = (self.ranks.first and checkpoints.latest(folder.best) or {}).get("best_merit", -math.inf)
        before = self.before()
        self.fit(self.rl, folder.last, validate=self.validate, validate_every=plan.trainer.val_check_interval)
        best = self.ranks.tensors_from_first(lambda: checkpoints.load(folder.best))
        self.rl.restore(best)
        counts = {f"train/{lesson.prefix}count": len(lesson.photos) for lesson in lessons}
        return {"steps": steps, "best_step": best["global_step"], **counts, **before, **best["metrics"]}

    def lesson(self, part: Part, photos: Sequence[Photo], weight: float, observed: bool = False) -> Lesson:
        observe = self.observer.observe if observed else None
        return Lesson(self.policies[part.name], photos, part.reward, weight, part.prefix, observe)

    def rewarded(self, part: Part) -> Lesson:
        """For stage 2. The anchor and the reward for reasons need the built-in teacher's observations."""
        reasons = self.plan.reasons.weight if part.task.names and part.task.form.texts else 0
        observed = bool(reasons or part.reward and part.reward.anchor)
        return replace(self.lesson(part, part.examples("train"), part.weight, observed), reasons=reasons)

    def taught(self) -> tuple[type[SFT], list[Lesson]]:
        """Stage 1's kind, and its lessons."""
        settings = self.plan.sft
        if settings.file:
            return SFT, [self.lesson(part, part.answers, len(part.answers)) for part in self.parts if part.answers]
        observed = not settings.labels or any(part.task.form.texts for part in self.trained)
        lessons = [self.lesson(part, part.examples("train"), part.weight, observed) for part in self.trained]
        return (Supervised, lessons) if settings.labels else (Observed, lessons + self.edited(EDITED_SHARES[0]))

    def edited(self, weight: float) -> list[Lesson]:
        """The main task's photos with an attribute spoiled, if it has reasons to learn. Their scores earn nothing."""
        main = self.parts[0]
        size = self.plan.reasons.train_size if main.task.form.texts else 0
        edit = partial(with_edits, main.examples("train"), main.task.attributes)
        if not (photos := edit("train", size) + edit("control", size // 8)):
            return []
        lesson = self.lesson(main, photos, weight, observed=True)
        return [replace(lesson, reward=None, prefix="edited/", reasons=self.plan.reasons.weight)]

    def stage1(self, path: Path) -> None:
        plan, settings, (kind, lessons) = self.plan, self.plan.sft, self.taught()
        steps = 0 if plan.judge and kind is Observed else settings.steps(sum(len(lesson.photos) for lesson in lessons))
        with ExitStack() as held:
            if self.ranks.first and path != self.folder.stage1:
                held.enter_context(filelock.FileLock(path.with_suffix(".lock")))
                log.info("Stage 1 is %s the sweep's other jobs", "taken from" if path.exists() else "trained for")
            if not self.ranks.from_first(path.exists) and self.policy.backbone.trained_whole and not plan.judge:
                self.calibrate(
                    [*{one.path: one for part in self.trained for one in part.splits.train[:SAMPLE]}.values()]
                )
            self.fit(kind(lessons, settings, steps, *self.common), path)
            if self.ranks.first and path != self.folder.stage1:
                write_bytes(self.folder.stage1, [path.read_bytes()])
                checkpoints.spare(path).unlink(missing_ok=True)

    def calibrate(self, photos: Sequence[Photo]) -> None:
        vision, own, features = self.policy.vision, self.ranks.share(photos), []
        with progress("Looking at training photos", len(own), "photo", self.shown) as bar:
            for views in vision.stream(chunks(own, self.policy.chunking.sample_rows)):
                if readable := [view for view in views if not view.error]:
                    features.append(vision.features(readable).cpu())
                bar.update(len(views))
        if not (everyone := self.ranks.joined(features)):
            raise InputError(f"None of the first {len(photos)} training photos is readable. The log names each.")
        backbone: Any = self.policy.backbone
        backbone.calibrate(torch.cat(everyone))
        if "subjects" in backbone.settings:
            backbone.learn_subjects(torch.from_numpy(self.observer.prompts["subjects"]))

    def fit(self, stage: Stage, path: Path, **validation: Any) -> None:
        every = self.plan.checkpoint.every_n_steps
        Fit(stage, path, every, self.interrupts, self.tracker.record, self.shown, **validation).run()

    def before(self) -> Metrics:
        """The validation metrics of stage 1's model, measured once."""
        known = [row for row in self.ranks.from_first(self.folder.read_history) if row.get("step") == 0]
        metrics = known[0] if known else self.examiner.validate(0)
        return {key.replace("val/", "before/", 1): value for key, value in metrics.items() if key != "step"}

    def validate(self, step: int) -> None:
        """Keep the weights if they are the best so far, or within the margin of that."""
        metrics = self.examiner.validate(step)
        if metrics and merit(metrics) >= self.best_merit - self.plan.trainer.merit_margin:
            self.best_merit = max(self.best_merit, merit(metrics))
            checkpoints.save(self.rl.weights() | {"metrics": metrics, "best_merit": self.best_merit}, self.folder.best)

    def save(self, metrics: Metrics) -> None:
        learned = files_of(photo for part in self.parts for photo in (*part.used.get("train", []), *part.answers))
        seen = [*self.seen, *(self.looks[path].digest for path in learned if path in self.looks)]
        about = {
            "data": self.plan.earlier_data | {part.splits.name: part.splits.terms for part in self.trained},
            "tests": {part.prefix: part.title + " (synthetic)" * part.splits.synthetic for part in self.parts},
            "metrics": {key: value for key, value in metrics.items() if key.startswith("test/")},
        }
        tasks = [part.task for part in self.parts]
        save_judge(self.folder.judge, self.policy.adapter, tasks, self.parts[0].splits.scale, about, seen)
