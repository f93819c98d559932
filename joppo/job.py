"""One rank's whole run: stage 1, evaluation, stage 2, and the test of the checkpoint that validation chose."""

import gc
import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import filelock
import torch
from tqdm import tqdm

from joppo.data.batches import chunks
from joppo.data.photos import Photo
from joppo.errors import InputError
from joppo.evaluation.folder import RunFolder
from joppo.evaluation.metrics import Metrics
from joppo.evaluation.report import write_run_report
from joppo.evaluation.results import Results
from joppo.files import write_bytes, write_json
from joppo.judge import Judge
from joppo.plan import Plan, build
from joppo.policy.hardware import Placement, keep_freed_memory
from joppo.policy.policy import Policy
from joppo.progress import progress
from joppo.training import checkpoints
from joppo.training.fit import Fit
from joppo.training.interrupts import Interrupts, Stopped
from joppo.training.ranks import Ranks
from joppo.training.rl import RL
from joppo.training.sft import SFT, WarmStart
from joppo.training.stage import Stage
from joppo.training.tracker import Tracker, WandbTracker

log = logging.getLogger(__name__)

SAMPLE = 512  # training photos that the warm start, and a backbone's calibration, look at


def make_policy(config: dict[str, Any], device: torch.device) -> Policy:
    model = config["model"]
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
        held.enter_context(_logging(folder, ranks))
        if ranks.first:
            held.enter_context(folder.claimed(plan.config))
            photos = plan.logger.photos or plan.splits.synthetic
            tracker = held.enter_context(WandbTracker(folder, plan.logger, plan.config, photos))
        ranks.wait()
        try:
            Job(plan, folder, ranks, tracker, interrupts).run(shared)
        except Stopped:
            log.info("Stopped. To go on, run the same command with hydra.run.dir=%s", folder.path)
            raise


@contextmanager
def _logging(folder: RunFolder, ranks: Ranks) -> Iterator[None]:
    own = logging.getLogger("joppo")
    own.setLevel(logging.INFO if ranks.first else logging.WARNING)
    handlers: list[logging.Handler] = [logging.StreamHandler(_AboveBars())]
    if ranks.first:
        handlers.append(logging.FileHandler(folder.path / "run.log", encoding="utf-8", errors="backslashreplace"))
    own.handlers, own.propagate = handlers, False
    try:
        yield
    finally:
        own.handlers, own.propagate = [], True
        for handler in handlers:
            handler.close()


class _AboveBars:
    def write(self, text: str) -> None:
        tqdm.write(text, end="")


class Job:
    def __init__(self, plan: Plan, folder: RunFolder, ranks: Ranks, tracker: Tracker, interrupts: Interrupts) -> None:
        self.plan, self.folder, self.ranks, self.tracker, self.interrupts = (plan, folder, ranks, tracker, interrupts)
        self.splits = splits = plan.splits
        sizes = f"{len(splits.train):,} training, {len(splits.val):,} validation and {len(splits.test):,} test photos"
        twins = f"; {len(splits.twins)} copies of held-out photos are left out" if splits.twins else ""
        log.info("%s%s: %s%s", splits.name, " (synthetic)" * splits.synthetic, sizes, twins)
        self.policy = make_policy(plan.config, ranks.device)
        self.common = plan.config["seed"], ranks, plan.trainer.gradient_clip_val

    def run(self, shared: Path | None) -> None:
        plan, folder = self.plan, self.folder
        if folder.stage1.exists():
            log.info("Resuming the run in %s", folder.path)
        self.stage1(folder.stage1 if shared is None or folder.stage1.exists() else shared / f"{plan.stage1_key}.ckpt")
        steps = plan.trainer.steps(plan.rl.steps_per_epoch(len(self.splits.train)))
        self.rl = RL(self.policy, self.splits.train, plan.rl, steps, *self.common, plan.reward)
        before = self.before()
        self.fit(self.rl, folder.last, validate=self.validate, validate_every=plan.trainer.val_check_interval)
        best = self.ranks.from_first(lambda: checkpoints.load(folder.best))
        self.rl.restore(best)
        test = self.score(self.splits.test, f"Test, with step {best['global_step']}")
        skipped = self.rl.skipped()
        if self.ranks.first:
            counts = {"train/count": len(self.splits.train), "skipped": len(skipped), "twins": len(self.splits.twins)}
            found = {"steps": steps, "best_step": best["global_step"], **counts, **before, **best["metrics"]}
            self.finish(test, found | test.metrics("test"), skipped)
        self.ranks.wait()

    def stage1(self, path: Path) -> None:
        plan, sample = self.plan, [Photo(photo.name, photo.path) for photo in self.splits.train[:SAMPLE]]
        kind, photos = (SFT, plan.answers) if plan.answers else (WarmStart, sample)
        stage = kind(self.policy, photos, plan.sft, plan.sft.steps(len(photos)), *self.common)
        with ExitStack() as held:
            if self.ranks.first and path != self.folder.stage1:
                held.enter_context(filelock.FileLock(path.with_suffix(".lock")))
                log.info("Stage 1 is %s the sweep's other jobs", "taken from" if path.exists() else "trained for")
            if not self.ranks.from_first(path.exists) and self.policy.backbone.trained_whole:
                self.calibrate(sample)
            self.fit(stage, path)
            if self.ranks.first and path != self.folder.stage1:
                write_bytes(self.folder.stage1, path.read_bytes())

    def calibrate(self, photos: Sequence[Photo]) -> None:
        vision, own, features = self.policy.vision, self.ranks.share(photos), []
        with self.bar("Looking at training photos", len(own)) as bar:
            for views in vision.stream(chunks(own, self.policy.chunking.sample_rows)):
                if readable := [view for view in views if not view.error]:
                    features.append(vision.features(readable).cpu())
                bar.update(len(views))
        if not (everyone := self.ranks.joined(features)):
            raise InputError(f"None of the first {len(photos)} training photos is readable. The log names each.")
        self.policy.backbone.calibrate(torch.cat(everyone))

    def fit(self, stage: Stage, path: Path, **validation: Any) -> None:
        every, shown = self.plan.checkpoint.every_n_steps, self.plan.trainer.enable_progress_bar
        Fit(stage, path, every, self.interrupts, self.tracker.record, shown, **validation).run()

    def before(self) -> Metrics:
        """The validation metrics of stage 1's model, measured once."""
        known = [row for row in self.ranks.from_first(self.folder.read_history) if row.get("step") == 0]
        metrics = known[0] if known else self.evaluate(0)
        return {key.replace("val/", "before/", 1): value for key, value in metrics.items() if key != "step"}

    def evaluate(self, step: int) -> Metrics:
        results = self.score(self.splits.val, f"Validation at step {step}")
        metrics = results.metrics("val")
        if self.ranks.first:
            self.tracker.record({"step": step, **metrics})
            self.tracker.show(results.across_the_range(8), step)
            rank_order = "undefined" if metrics["val/srcc"] is None else f"{metrics['val/srcc']:.3f}"
            log.info("Step %d: validation SRCC %s, MAE %.3f", step, rank_order, metrics["val/mae"])
        return metrics

    def validate(self, step: int) -> None:
        """Keep the weights if their SRCC is the best so far. The file holds the figures that it is judged by."""
        metrics, path = self.evaluate(step), self.folder.best
        if self.ranks.first and not (path.exists() and _merit(checkpoints.load(path)["metrics"]) > _merit(metrics)):
            checkpoints.save(self.rl.weights() | {"global_step": step, "metrics": metrics}, path)

    def score(self, photos: Sequence[Photo], title: str) -> Results:
        own, scale = self.ranks.share(photos), self.splits.scale
        verdicts = []
        with self.bar(title, len(own)) as bar:
            for chunk in chunks(self.policy.score(own), self.policy.chunking.sample_rows):
                verdicts += [verdict.on(scale) for verdict in chunk]
                bar.update(len(chunk))
        return Results(photos, self.ranks.joined(verdicts), self.policy.task.names, scale)

    def bar(self, title: str, photos: int) -> tqdm:
        return progress(title, photos, "photo", self.ranks.first and self.plan.trainer.enable_progress_bar)

    def finish(self, test: Results, metrics: Metrics, skipped: dict[str, str]) -> None:
        folder, splits = self.folder, self.splits
        test.write(folder.predictions)
        Judge(self.policy, splits.scale).save(folder.judge)
        shown = {"range": test.across_the_range(8), "worst": test.worst(4)}
        samples = {name: [asdict(sample) for sample in group] for name, group in shown.items()}
        about = {"data": splits.name, "synthetic": splits.synthetic, "skipped": skipped, "points": test.points()}
        write_json(folder.samples, about | samples)
        write_run_report(folder, metrics)
        self.tracker.summarise(metrics, folder.judge)
        write_json(folder.metrics, metrics)


def _merit(metrics: Metrics) -> float:
    return -2 if metrics["val/srcc"] is None else metrics["val/srcc"]
