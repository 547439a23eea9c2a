"""SAGE values of any model, from its predictions on mixed rows.

A *visit* takes one row, one order of the variables and a few background rows. It swaps the row's
values into the backgrounds, a variable at a time, and credits each with the fall in the loss of
the mean prediction. Three things keep the visits few:

- Rows are taken in turn, so that drawing them adds no noise.
- The loss of a mean of R predictions is biased by about 1/R. A jackknife over halves removes that
  term, one over quarters measures what is left, and R grows until that is small.
- A stand-in with known values goes through the same visits, and only the difference is sampled.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from shapleyvic import parallel

_FIRST_BACKGROUNDS = 8  # two in each quarter
_FIRST_VISITS = 256  # A variable's credits have long tails, so fewer would understate its error.
_CELLS_PER_TASK = 1 << 22  # mixed rows × variables: 32 MB, and a model's overhead is spread thin
_MOST_PAIRS = 1 << 21  # of a row and a background; bounds the time for a tolerance out of reach
_SLOWEST_DECAY = 0.8  # of the bias as R doubles; the measured rate is too noisy to go nearer 1
_ROUNDING = 1e-9  # With every background, a visit's credits have an exact sum, but for this.
_BIN_WIDTH = 0.01  # of a log hazard ratio; the error in the gain is about its square over 24
_MARGIN = 1.15  # on the visits that seem needed, so that one more round is usually the last


@dataclass(frozen=True, eq=False)
class SampledValues:
    """Each variable's value, its Monte Carlo variance and a bound on its bias.

    `by_row` is (rows, variables), with the values as its weighted means. Its spread is that of the
    rows' credits together with the Monte Carlo noise.
    """

    values: np.ndarray
    variances: np.ndarray
    biases: np.ndarray
    by_row: np.ndarray

    @property
    def scale(self) -> float:
        """The range of the values, or the size of the only one."""
        return float(np.ptp(self.values) if len(self.values) > 1 else abs(self.values[0])) or 1.0

    def error(self, averaged: int = 1) -> float:
        """The worst variable's root mean square error over the range, in a mean of `averaged`."""
        return float(np.sqrt(self.variances / averaged + self.biases**2).max() / self.scale)


@dataclass(frozen=True, eq=False)
class StandIn:
    """A model with `known` values. It predicts `inverse_link` of the sum of a row's `terms`.

    `terms` is (rows, variables), or (rows, variables, outputs). Any intercept is among them.
    """

    terms: np.ndarray
    inverse_link: Callable[[np.ndarray], np.ndarray]
    known: SampledValues


@dataclass(frozen=True, eq=False)
class SampledGame:
    """A model, a loss and the rows that are both explained and used as the background.

    Attributes:
        predict: Takes (mixed rows, variables) numbers, of the row from which each variable's value
            comes. Gives a prediction, or a vector of them, for each mixed row.
        loss: Takes rows' numbers and one prediction for each, and gives their finite losses.
        weights: What each row counts for.
        codes: (rows, variables) numbers that are equal only where the values are. Swapping in an
            equal value needs no prediction.
        likelihood: Takes rows' numbers and predictions that are single numbers, in shapes that
            broadcast. If given, its results are averaged over the backgrounds in place of the
            predictions, and `loss` takes their mean.
    """

    predict: Callable[[np.ndarray], np.ndarray]
    loss: Callable[[np.ndarray, np.ndarray], np.ndarray]
    weights: np.ndarray
    codes: np.ndarray
    stand_in: StandIn | None = None
    likelihood: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None


@dataclass(frozen=True, eq=False)
class _Plan:
    """A game with the rows' own predictions, and the order in which the rows are visited."""

    game: SampledGame
    shares: np.ndarray
    predictions: np.ndarray
    turns: np.ndarray
    seed: int
    n_backgrounds: int

    @property
    def takes_every_background(self) -> bool:
        return self.n_backgrounds >= len(self.shares)

    def with_backgrounds(self, count: int) -> "_Plan":
        """All the rows cost under twice as much as over half of them, and leave no bias."""
        n_rows = len(self.shares)
        return replace(self, n_backgrounds=n_rows if 2 * count > n_rows else count)

    def whole_passes(self, visits: float) -> int:
        """Past one pass, every row gets equally many visits."""
        n_rows = len(self.shares)
        return ceil(visits) if visits <= n_rows else ceil(visits / n_rows) * n_rows


def sampled_values(
    game: SampledGame, tolerance: float, seed: int, averaged: int = 1
) -> SampledValues:
    """Values that add up to the model's gain in loss, to an error of `tolerance` of their range.

    If the values of several games will be `averaged`, each may be that much noisier. The work is
    bounded, so the caller should compare the error reached with the tolerance.
    """
    n_rows, n_variables = game.codes.shape
    rows, shares = np.arange(n_rows), game.weights / game.weights.sum()
    own = game.predict(np.broadcast_to(rows[:, None], (n_rows, n_variables)))
    gain = _gain(game, shares, own)
    turns = np.random.default_rng([seed, 0]).permutation(n_rows)
    plan = _Plan(game, shares, own, turns, seed, 0).with_backgrounds(_FIRST_BACKGROUNDS)
    most_pairs = _MOST_PAIRS // averaged**2
    credits = _visit(plan, 0, plan.whole_passes(_FIRST_VISITS))
    while True:
        found = _estimate(plan, credits, gain)
        done, allowed = len(credits), (tolerance * found.scale) ** 2
        if found.error(averaged) <= tolerance:
            return found
        noise, room = found.variances / averaged, allowed - found.biases**2
        # A bias is measured with noise too, so it counts only once it stands out from that.
        if (found.biases**2 > np.maximum(allowed / 2, noise)).any():
            wider = plan.with_backgrounds(4 * plan.n_backgrounds)
            if _FIRST_VISITS * wider.n_backgrounds <= most_pairs:
                plan, credits = wider, _visit(wider, 0, wider.whole_passes(_FIRST_VISITS))
                continue
        growth = np.clip(_MARGIN * (noise / np.maximum(room, allowed / 2)).max(), 1.25, 8)
        wanted = plan.whole_passes(min(done * growth, most_pairs // plan.n_backgrounds))
        if wanted <= done:
            return found
        credits = np.concatenate([credits, _visit(plan, done, wanted)])


def _gain(game: SampledGame, shares: np.ndarray, own: np.ndarray) -> float:
    """The fall in loss from knowing no variable to knowing all."""
    rows = np.arange(len(own))
    if game.likelihood is None:
        mean = np.broadcast_to(np.tensordot(shares, own, 1), own.shape)
    else:
        # Close predictions are merged at their mean, or every row would meet every other.
        bins = np.unique((own / _BIN_WIDTH).round(), return_inverse=True)[1]
        masses = np.bincount(bins, shares)
        points = np.bincount(bins, shares * own) / masses
        mean = np.zeros(len(own))
        for mass, point in zip(masses, points, strict=True):
            mean += mass * game.likelihood(rows, point)
        own = game.likelihood(rows, own)
    return float(shares @ (game.loss(rows, mean) - game.loss(rows, own)))


def _estimate(plan: _Plan, credits: np.ndarray, gain: float) -> SampledValues:
    """From (visits, 1 or 2 models, 3 sizes of background, variables) credits."""
    n_rows, stand_in = len(plan.shares), plan.game.stand_in
    rows = np.resize(plan.turns, len(credits))
    zeros = np.zeros(credits.shape[-1])
    known, sampled = SampledValues(zeros, zeros, zeros, zeros), credits[:, 0]
    # A stand-in can be so unlike a model with sharp interactions that it only adds noise.
    if stand_in is not None:
        difference = sampled - credits[:, 1]
        if difference[:, 0].var(axis=0).max() < sampled[:, 0].var(axis=0).max():
            known, sampled = stand_in.known, difference
    whole, halves, quarters = sampled.transpose(1, 0, 2)
    scale = n_rows * plan.shares[rows, None]
    jackknifed = scale * (2 * whole - halves)
    values, deviations = known.values + jackknifed.mean(axis=0), _deviations(jackknifed, n_rows)
    # The sum is known, so its error is taken back from the variables that move with it.
    total = deviations.sum(axis=1)
    is_noisy = np.linalg.norm(total) > _ROUNDING * np.linalg.norm(deviations)
    slopes = total @ deviations / (total @ total) if is_noisy else zeros
    values = values + slopes * (gain - values.sum())
    variances = known.variances + ((deviations - np.outer(total, slopes)) ** 2).sum(axis=0)
    last, before = (scale * (whole - halves)).mean(0), (scale * (halves - quarters)).mean(0)
    # The jackknife assumes that the bias halves. A slower decay leaves a longer geometric tail.
    decay = min(float(np.linalg.norm(last) / (np.linalg.norm(before) or 1)), _SLOWEST_DECAY)
    biases = (2 * last - before) * max(1, decay / (1 - decay))
    biases = np.maximum(np.abs(biases), np.abs(biases - slopes * biases.sum()))
    by_row = np.zeros((n_rows, len(values)))
    np.add.at(by_row, rows, (2 * whole - halves) * (n_rows / len(rows)))
    by_row += known.by_row
    return SampledValues(values, variances, biases, by_row + values - plan.shares @ by_row)


def _deviations(credits: np.ndarray, n_rows: int) -> np.ndarray:
    """An array whose cross-products are the covariances of the credits' means.

    After two passes the rows' differences are no noise. Before, they cannot be told from it.
    """
    passes = credits.reshape(-1, n_rows if len(credits) > n_rows else 1, credits.shape[1])
    deviations = (passes - passes.mean(axis=0)).reshape(credits.shape)
    return deviations / (passes.shape[1] * np.sqrt(len(passes) * (len(passes) - 1)))


def _visit(plan: _Plan, first: int, stop: int) -> np.ndarray:
    cells = plan.n_backgrounds * plan.game.codes.shape[1] ** 2
    size = max(1, _CELLS_PER_TASK // cells)
    tasks = [range(start, min(start + size, stop)) for start in range(first, stop, size)]
    return np.concatenate(parallel.run(_credits, tasks, plan, "Explaining"))


def _credits(plan: _Plan, visits: range) -> np.ndarray:
    game, (n_rows, n_variables) = plan.game, plan.game.codes.shape
    rng = np.random.default_rng([plan.seed, plan.n_backgrounds, visits.start])
    rows = plan.turns[np.array(visits) % n_rows]
    orders = rng.permuted(np.tile(np.arange(n_variables), (len(rows), 1)), axis=1)
    if plan.takes_every_background:
        backgrounds = np.tile(np.arange(n_rows), (len(rows), 1))
    else:
        backgrounds = rng.choice(n_rows, (len(rows), plan.n_backgrounds), p=plan.shares)
    paths = [_model_paths(plan, rows, backgrounds, orders)]
    if game.stand_in is not None:
        paths.append(_stand_in_paths(game.stand_in, rows, backgrounds, orders))
    if game.likelihood is not None:
        paths = [game.likelihood(rows[:, None, None], each) for each in paths]
    losses = np.stack([_losses(plan, rows, each) for each in paths], axis=1)
    steps = orders.argsort(axis=1)[:, None, None]
    return np.take_along_axis(-np.diff(losses, axis=-1), steps, axis=-1)


def _model_paths(
    plan: _Plan, rows: np.ndarray, backgrounds: np.ndarray, orders: np.ndarray
) -> np.ndarray:
    """(visits, backgrounds, steps) predictions, from the background's own to the row's."""
    codes, in_order = plan.game.codes, orders[:, None]
    differs = codes[backgrounds[:, :, None], in_order] != codes[rows[:, None, None], in_order]
    swaps = differs.cumsum(axis=2)
    is_whole = swaps == swaps[:, :, -1:]
    is_new = differs & ~is_whole
    visit, background, step = np.nonzero(is_new)
    is_own = orders.argsort(axis=1).astype(np.int32)[visit] <= step.astype(np.int32)[:, None]
    sources = np.where(is_own, rows[visit, None], backgrounds[visit, background, None])
    new = plan.game.predict(sources) if len(sources) else plan.predictions[:0]
    # Each step's place among the rows' own predictions followed by the new ones.
    places = len(codes) - 1 + is_new.cumsum().reshape(is_new.shape)
    places = np.where(swaps == 0, backgrounds[:, :, None], places)
    places = np.where(is_whole, rows[:, None, None], places)
    places = np.concatenate([backgrounds[:, :, None], places], axis=2)
    return np.concatenate([plan.predictions, new])[places]


def _stand_in_paths(
    stand_in: StandIn, rows: np.ndarray, backgrounds: np.ndarray, orders: np.ndarray
) -> np.ndarray:
    terms, in_order = stand_in.terms, orders[:, None]
    leaving = terms[backgrounds[:, :, None], in_order]
    moves = terms[rows[:, None, None], in_order] - leaving
    start = leaving.sum(axis=2, keepdims=True)
    return stand_in.inverse_link(np.concatenate([start, moves], axis=2).cumsum(axis=2))


def _losses(plan: _Plan, rows: np.ndarray, paths: np.ndarray) -> np.ndarray:
    """(visits, 3, steps): the mean loss with all the backgrounds, their halves and quarters."""

    def mean_loss(means: np.ndarray) -> np.ndarray:
        shape = means.shape[:3]
        flat = means.reshape(-1, *means.shape[3:])
        return plan.game.loss(rows.repeat(shape[1] * shape[2]), flat).reshape(shape).mean(axis=1)

    def merged(paths: np.ndarray, parts: int) -> np.ndarray:
        return paths.reshape(len(rows), parts, -1, *paths.shape[2:]).mean(axis=2)

    if plan.takes_every_background:
        exact = mean_loss(np.einsum("b,vb...->v...", plan.shares, paths)[:, None])
        return np.stack([exact] * 3, axis=1)
    quarters = merged(paths, 4)
    return np.stack([mean_loss(merged(quarters, parts)) for parts in (1, 2, 4)], axis=1)
