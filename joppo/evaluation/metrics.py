"""How well scores agree with ratings, and how far the attributes are mere copies of the overall score."""

import itertools
import logging
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import stats

log = logging.getLogger(__name__)

Array = NDArray[np.float64]
Metrics = dict[str, float | None]  # None where a figure is undefined
RESAMPLES = 1000


def plcc(x: Array, y: Array) -> Array:
    """Pearson's correlation along the last axis, which is NaN if either side is constant."""
    flat = (np.ptp(x, -1) < 1e-9) | (np.ptp(y, -1) < 1e-9)
    x, y = x - x.mean(-1, keepdims=True), y - y.mean(-1, keepdims=True)
    return (x * y).sum(-1) / np.where(flat, np.nan, np.sqrt((x * x).sum(-1) * (y * y).sum(-1)))


def srcc(x: Array, y: Array) -> Array:
    return plcc(stats.rankdata(x, axis=-1), stats.rankdata(y, axis=-1))


def mae(x: Array, y: Array) -> Array:
    return np.abs(x - y).mean(-1)


def partial_srcc(x: Array, y: Array, given: list[Array]) -> Array:
    """The correlation of ranks that is left when the ranks of `given` are regressed out of both."""
    known = np.column_stack([np.ones(len(x)), *map(stats.rankdata, given)])
    ranks = stats.rankdata([x, y], axis=1).T
    left = (ranks - known @ np.linalg.lstsq(known, ranks)[0]).round(6)
    return plcc(left[:, 0], left[:, 1])


def halo(attributes: Mapping[str, Array]) -> float:
    """The mean Pearson correlation between two attributes, over the photos that have both."""
    found = []
    for x, y in itertools.combinations(attributes.values(), 2):
        if (both := np.isfinite(x + y)).sum() > 2:
            found.append(plcc(x[both], y[both]))
    return float(np.mean(found)) if found else np.nan


def _interval(x: Array, y: Array, statistic: Callable[[Array, Array], Array]) -> tuple[float, float]:
    """A 95% percentile interval, from resampling photos."""
    rng, draws = np.random.default_rng(0), []
    for _ in range(RESAMPLES // 20):
        picks = rng.integers(len(x), size=(20, len(x)))
        draws.append(statistic(x[picks], y[picks]))
    values = np.concatenate(draws)
    values = values[np.isfinite(values)]
    low, high = np.percentile(values, [2.5, 97.5]) if len(values) else (np.nan, np.nan)
    return low, high


def measure(scores: Mapping[str, Array], ratings: Mapping[str, Array]) -> Metrics:
    """Compare `scores` with `ratings`, each by name. Both have `overall`; a missing attribute is NaN."""
    predicted, rated = scores["overall"], ratings["overall"]
    found: dict[str, object] = {"std": predicted.std()}
    for statistic in (srcc, plcc, mae):
        name = statistic.__name__
        found[name] = statistic(predicted, rated)
        found[f"{name}_low"], found[f"{name}_high"] = _interval(predicted, rated, statistic)

    attributes = {name: values for name, values in scores.items() if name != "overall"}
    both = {name: np.isfinite(values + ratings.get(name, np.nan)) for name, values in attributes.items()}
    labelled = {name: ratings[name] for name, has in both.items() if has.sum() > 2}
    each: dict[str, list[Array]] = {"srcc": [], "partial_srcc": []}
    for name, values in labelled.items():
        has = both[name]
        pair = attributes[name][has], values[has]
        # Given both overall scores, an attribute that only copies either one is left with nothing.
        for key, value in (("srcc", srcc(*pair)), ("partial_srcc", partial_srcc(*pair, [predicted[has], rated[has]]))):
            found[f"{name}/{key}"] = value
            each[key].append(value)
    found["halo"] = halo(attributes)
    if labelled:
        found |= {f"attribute_{key}": np.mean(values) for key, values in each.items()} | {"halo_rated": halo(labelled)}

    distinct = len(np.unique(predicted))
    if distinct == 1:
        log.warning("Every photo got the overall score %.2f, so its correlations are undefined.", predicted[0])
    return defined({"count": len(predicted), "distinct": distinct, **found})


def share(name: str, hits: Sequence[bool]) -> dict[str, object]:
    """The share of hits, with Wilson's 95% interval."""
    low, high = stats.binomtest(sum(hits), len(hits)).proportion_ci(method="wilson")
    return {"count": len(hits), name: np.mean(hits), f"{name}_low": low, f"{name}_high": high}


def defined(figures: Mapping[str, object]) -> Metrics:
    numbers = {name: np.asarray(value).item() for name, value in figures.items()}
    return {name: value if np.isfinite(value) else None for name, value in numbers.items()}
