"""The supplement's table 1: how well a system's own attributes predict its own overall score."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from joppo.evaluation.metrics import Array, Metrics, defined

FEWEST = 13  # so that each of the five folds has two photos


@dataclass(frozen=True)
class Fit:
    metrics: Metrics
    overall: Array  # of the held-out fifth
    fitted: Array


def ridge(scores: Mapping[str, Array]) -> Fit | None:
    """The paper gives no protocol. This one gives its figures for PARA's own ratings, in their file's order."""
    table = np.column_stack([*(scores[name] for name in scores if name != "overall"), scores["overall"]])
    table = table[np.isfinite(table).all(1)]
    if len(table) < FEWEST or len(scores) < 2:
        return None
    x, held_x, y, held_y = train_test_split(table[:, :-1], table[:, -1], test_size=0.2, random_state=42)
    model = make_pipeline(StandardScaler(), Ridge(alpha=1))
    fitted = model.fit(x, y).predict(held_x)
    mse = np.mean((fitted - held_y) ** 2)
    folds = cross_val_score(model, x, y, cv=5, scoring=lambda fit, x, y: _r2(y, fit.predict(x)))
    return Fit(
        defined({"mse": mse, "rmse": mse**0.5, "r2": _r2(held_y, fitted), "cv_r2": folds.mean()}), held_y, fitted
    )


def _r2(overall: Array, fitted: Array) -> float:
    """Undefined for constant scores, which scikit-learn would call a perfect fit."""
    return r2_score(overall, fitted) if np.ptp(overall) > 1e-9 else np.nan
