"""What it would cost a judge to have people's halo: python experiments/halo_bound.py RUN_FOLDER

The run is one of `para_cpu`. Each attribute is made of its overall score plus a deviation, which is scaled until the
halo is the ratings' own. One deviation is fitted to the test's attribute ratings, so this is a bound and not a judge.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from scipy.optimize import brentq

from joppo.data.batches import chunks
from joppo.evaluation.folder import RunFolder
from joppo.evaluation.metrics import Array, halo, partial_srcc, srcc
from joppo.evaluation.score_files import ScoreFile
from joppo.files import read_json
from joppo.job import make_policy
from joppo.mix import read_parts


def cross_fitted(features: Array, targets: Array) -> Array:
    """Each fifth's targets, from a ridge on the rest."""
    standard = (features - features.mean(0)) / features.std(0)
    kernel, fitted = standard @ standard.T / features.shape[1], np.zeros_like(targets)
    for fold in range(5):
        held = np.arange(len(targets)) % 5 == fold
        weights = np.linalg.solve(kernel[~held][:, ~held] + 3 * np.eye((~held).sum()), targets[~held])
        fitted[held] = kernel[held][:, ~held] @ weights
    return fitted


def at_peoples_halo(overall: Array, deviations: Array, rated: Array) -> tuple[float, float]:
    """The attributes' mean SRCC and partial SRCC."""

    def excess(scale: float) -> float:
        own, theirs = (dict(zip("abcde", x, strict=True)) for x in (overall + scale * deviations.T, rated.T[:5]))
        return halo(own) - halo(theirs)

    pairs = list(zip(overall + brentq(excess, 0, 100) * deviations.T, rated.T[:5], strict=True))
    partial = [partial_srcc(x, y, [overall, rated[:, 5]]) for x, y in pairs]
    return float(np.mean([srcc(*pair) for pair in pairs])), float(np.mean(partial))


if __name__ == "__main__":
    run = RunFolder(Path(sys.argv[1]))
    config = read_json(run.config)
    vision, photos = make_policy(config, torch.device("cpu")).vision, read_parts(config)[0].splits.test
    features = torch.cat([vision.features(views) for views in vision.stream(chunks(photos, 64))]).view(len(photos), -1)
    files = [ScoreFile.read(path) for path in (run.predictions, run.sheet("test_labels", ""))]
    scores, rated = (np.column_stack([*file.columns(file.rows).values()]) for file in files)
    own, true = (table[:, :5] - table[:, :5].mean(1, keepdims=True) for table in (scores, rated))
    for name, deviations in (
        ("its own", own),
        ("fitted", cross_fitted(features.double().numpy(), true - true.mean(0))),
    ):
        print(
            "{}: attribute SRCC {:.3f}, partial {:.3f}".format(name, *at_peoples_halo(scores[:, 5], deviations, rated))
        )
