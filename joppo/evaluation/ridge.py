"""The supplement's table 1: how well a system's own attributes predict its own overall score."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from joppo.evaluation.metrics import Array, Metrics, defined

FEWEST = 13  # so that each of the five folds has two photos


@dataclass(frozen=True)
class Fit:
    metrics: Metrics
    overall: Array  # of the held-out fifth
    fitted: Array


def ridge(scores: Mapping[str, Array]) -> Fit | None:
    """The paper gives no protocol. This one gives its figures for PARA's own ratings, in their file's order.

    The split is that of scikit-learn's `train_test_split(test_size=0.2, random_state=42)`, and so are the figures.
    Importing that library would slow every run's start, for these few lines.
    """
    table = np.column_stack([*(scores[name] for name in scores if name != "overall"), scores["overall"]])
    table = table[np.isfinite(table).all(1)]
    if len(table) < FEWEST or len(scores) < 2:
        return None
    held, rest = np.split(table[np.random.RandomState(42).permutation(len(table))], [-(-len(table) // 5)])
    fitted = _fit(rest, held)
    mse = np.mean((fitted - held[:, -1]) ** 2)
    folds = np.array_split(np.arange(len(rest)), 5)
    crossed = np.mean([_r2(rest[fold, -1], _fit(np.delete(rest, fold, 0), rest[fold])) for fold in folds])
    figures = {"mse": mse, "rmse": mse**0.5, "r2": _r2(held[:, -1], fitted), "cv_r2": crossed}
    return Fit(defined(figures), held[:, -1], fitted)


def _fit(known: Array, asked: Array) -> Array:
    """The last column of `asked`, predicted from its others by a ridge with α = 1 on standardised inputs."""
    x, new = ((rows - known.mean(0))[:, :-1] / known.std(0)[:-1].clip(1e-9) for rows in (known, asked))
    return known[:, -1].mean() + new @ np.linalg.solve(x.T @ x + np.eye(x.shape[1]), x.T @ known[:, -1])


def _r2(overall: Array, fitted: Array) -> float:
    return 1 - np.mean((overall - fitted) ** 2) / overall.var() if np.ptp(overall) > 1e-9 else np.nan
