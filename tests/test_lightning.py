"""What a Lightning user expects to work: the Trainer's arguments, callbacks, loggers, optimizers and plain Python."""

import logging
import signal

import pytest
import pytorch_lightning as pl
import torch
from helpers import (
    PIXELS,
    QUICK,
    assert_same_result,
    during,
    make_policy,
    metrics_of,
    picture,
    rows_of,
    stage1,
    stage2,
    steps_taken,
    train,
)

import joppo
from joppo.config import compose
from joppo.config.plan import Plan
from joppo.errors import InputError
from joppo.evaluation.folder import RunFolder
from joppo.policy.policy import Chunking
from joppo.rewards import JointReward
from joppo.tasks.scoring import Scoring
from joppo.tasks.task_data import TaskData
from joppo.training import checkpoints
from joppo.training.datamodule import PhotoDataModule
from joppo.training.interrupts import Stopped
from joppo.training.schedules import Constant, Cosine, schedule

SHORT = [*QUICK, "task.attributes=[color]", "sft.warm_steps=1"]
STOP = "+callbacks.stop={_target_:pytorch_lightning.callbacks.EarlyStopping,monitor:val/srcc,mode:max,min_delta:9}"


@pytest.mark.slow
def test_a_stock_trainer_fits_resumes_tests_and_saves_a_judge(splits, tmp_path):
    def fit(epochs, folder, checkpoint=None):
        policy = make_policy(task=Scoring(["color"], "levels"), chunking=Chunking(4, 16))
        data = PhotoDataModule([TaskData(policy.task, splits, JointReward())], PIXELS)
        module = stage2(policy, batch_size=16, group=2)
        module.make_scheduler = Constant
        trainer = pl.Trainer(accelerator="cpu", max_epochs=epochs, default_root_dir=folder, limit_test_batches=2)
        trainer.validate(module, data)  # under inference mode, which must leave nothing in the policy's caches
        trainer.fit(module, data, ckpt_path=checkpoint)
        return trainer, module

    whole, half = fit(2, tmp_path / "whole")[1], fit(1, tmp_path / "half")[0]
    trainer, module = fit(2, tmp_path / "rest", half.checkpoint_callback.best_model_path)
    assert (half.global_step, trainer.global_step) == (2, 4)
    torch.testing.assert_close(module.state_dict(), whole.state_dict(), atol=0, rtol=0)
    assert trainer.test(module, trainer.datamodule)[0]["test/count"] == 8
    module.save_judge(tmp_path / "judge")
    assert 1 < joppo.Judge.load(tmp_path / "judge", "cpu").score(picture((64, 48)))[0].overall < 5


@pytest.mark.parametrize(("kind", "rates"), [(Cosine, [0.5, 1, 1, 0.75, 0.25]), (Constant, [0.5, 1, 1, 1, 1])])
def test_a_schedule_warms_up_and_then_decays(kind, rates):
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1)
    scheduler = schedule(kind, optimizer, 5, 0.4)
    for rate in rates:
        assert optimizer.param_groups[0]["lr"] == pytest.approx(rate)
        optimizer.step()
        scheduler.step()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("+trainer.profilr=simple", "Did you mean trainer.profiler"),
        ("+trainer.profiler=simpel", "trainer are refused.*simple"),
        ("+trainer.accumulate_grad_batches=2", "rl.batch_size"),
        ("+trainer.precision=bf16", "model.precision"),
        ("+callbacks.stop.monitor=val/srcc", "callbacks.stop._target_ is missing"),
        ("+callbacks.stop._target_=my_callbacks.Stop", "cannot be imported"),
        (STOP.replace("max", "up"), "callbacks.stop are refused.*mode"),
        ("optimizer.weight_decay=-1", "optimizer are refused.*weight_decay"),
        ("+scheduler.gamma=0.5", "no setting scheduler.gamma"),
    ],
)
def test_what_lightning_or_torch_would_refuse_is_named_before_the_run(override, message):
    with pytest.raises(InputError, match=message):
        Plan.of(compose.plain(compose.composed(["+experiment=smoke", override]))).check_trainer()


def test_muon_is_refused_before_the_run_for_small_which_trains_vectors():
    with pytest.raises(InputError, match="optimizer are refused.*2D"):
        Plan.of(compose.plain(compose.composed(["+experiment=smoke", "model=small", "optimizer=muon"]))).check_trainer()


@pytest.mark.slow
def test_muon_trains_every_matrix_of_an_adapter(tmp_path):
    run = train(tmp_path, "task.style=levels", "optimizer=muon")
    last, first = checkpoints.load(run.last), checkpoints.load(run.last.with_name("stage1.ckpt"))
    assert set(last["optimizer_states"][0]["state"][0]) == {"momentum_buffer"}
    assert not any(torch.equal(value, first["state_dict"][name]) for name, value in last["state_dict"].items())


@pytest.mark.slow
def test_the_trainers_arguments_an_optimizer_a_scheduler_and_the_csv_logger_take_effect(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("pytorch_lightning"), "propagate", True)
    settings = ["logger=csv", "optimizer=sgd", "scheduler._target_=torch.optim.lr_scheduler.ExponentialLR"]
    settings += ["+scheduler.gamma=0.5", "+trainer.profiler=simple", "+trainer.limit_test_batches=1"]
    settings += ["+callbacks.keep={_target_:pytorch_lightning.callbacks.ModelCheckpoint,monitor:val/mae}"]
    run = train(tmp_path, "task.style=levels", "model.chunking.sample_rows=5", *settings)
    rows = rows_of(tmp_path / "csv/version_0/metrics.csv")
    assert [float(row["train/lr"]) for row in rows if row["train/lr"]] == pytest.approx([1e-3, 5e-4, 2.5e-4, 1.25e-4])
    assert [row["step"] for row in rows if row["val/srcc"]] == ["0", "2", "4"] and not (tmp_path / "wandb").exists()
    assert metrics_of(run)["test/count"] == len(rows_of(run.predictions)) == 5 and "Profiler Report" in caplog.text
    assert set(checkpoints.load(run.last)["optimizer_states"][0]["state"][0]) == {"momentum_buffer"}
    (kept,) = tmp_path.glob("csv/version_0/checkpoints/*.ckpt")
    errors = {row["step"]: row["val/mae"] for row in run.read_history() if row.get("step") in (2, 4)}
    assert checkpoints.load(kept)["global_step"] == min(errors, key=errors.get)


@pytest.mark.slow
def test_tensorboard_gets_the_curves(tmp_path):
    train(tmp_path, "task.style=levels", "logger=tensorboard", "trainer.max_steps=1")
    events = b"".join(path.read_bytes() for path in tmp_path.glob("tensorboard/version_0/events.*"))
    assert all(key in events for key in (b"sft/loss", b"train/reward", b"val/srcc", b"test/srcc"))


@pytest.mark.slow
@pytest.mark.parametrize("step", [2, 3, 7])
def test_early_stopping_ends_stage_2_at_the_same_step_in_a_resumed_run(tmp_path, step):
    settings = [*SHORT, STOP, "trainer.max_steps=40", "rl.batch_size=8"]
    unbroken = train(tmp_path / "unbroken", *settings)
    with during(2, step, lambda _: signal.raise_signal(signal.SIGINT)), pytest.raises(Stopped):
        train(tmp_path / "run", *settings)
    run = train(tmp_path / "run", *settings)
    assert metrics_of(run)["steps"] == 8 and steps_taken(run) == 1 + 8 and metrics_of(run) == metrics_of(unbroken)
    assert_same_result(run, unbroken)


@pytest.mark.slow
def test_fast_dev_run_takes_one_batch_of_each_kind_and_leaves_the_folder_free(tmp_path, monkeypatch):
    steps = []
    monkeypatch.setattr(pl.Callback, "on_train_batch_start", lambda _, __, module, *___: steps.append(module.stage))
    train(tmp_path, "task.style=levels", "+trainer.fast_dev_run=true")
    assert steps == [1, 2] and not RunFolder(tmp_path).has_work and not (tmp_path / "wandb").exists()
    assert metrics_of(train(tmp_path, *SHORT))["steps"] == 4


@pytest.mark.slow
def test_a_run_without_validation_or_a_test_still_gives_its_judge(tmp_path):
    run = train(tmp_path, *SHORT, "+trainer.limit_val_batches=0", "+trainer.limit_test_batches=0")
    assert not any(key.startswith(("val/", "test/")) for key in metrics_of(run))
    last = checkpoints.load(run.last)["state_dict"]
    torch.testing.assert_close(joppo.Judge.load(run.path, "cpu").policy.adapter.state(), last)


def test_stage_2_alone_trains_on_garbage(policy, tmp_path):
    overrides = ["+experiment=smoke", "garbage.share=0.5", f"garbage.folder={tmp_path}"]
    data = PhotoDataModule(Plan.of(compose.plain(compose.composed(overrides))).tasks, PIXELS)
    first, second = (module.training_data(data)[0].examples("train") for module in (stage1(policy, 2), stage2(policy)))
    assert [photo.mos for photo in second[len(first) :]] == [1] * 16 and second[: len(first)] == first
