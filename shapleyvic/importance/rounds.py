"""One game's polynomials (`polynomial.py`), fitted to more and more coalitions.

Coalitions come in independent streams, each shared by some of the models, so that one fit serves
them all. Near-optimal models resemble their mean model, whose worth is therefore a term of the
polynomial. Its own values come from streams of its own, and their error is shared by all.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from shapleyvic import parallel
from shapleyvic.importance.coalitions import LayOut
from shapleyvic.importance.polynomial import Fitted, draw_coalitions, fit_values
from shapleyvic.importance.precision import Estimate
from shapleyvic.importance.walks import enumerate_all, exact_coalitions, worths

_FIRST_FOR_MEAN = 4  # times as many coalitions
_MOST_IN_A_FIT = 20_000  # bounds the memory
_MOST_FOR_MEAN, _STREAMS_APART = 8, 100  # fits of that size, each on another stream
_MOST_OF_ALL = 0.6  # past this share of all coalitions, it is quicker to step through them all
_LEAST_LIKENESS = 0.1  # a pattern that a stream lacks misleads all its models, and shows in none


class Rounds:
    """Some models' latest fits. Those that are `active` have all had `count` coalitions."""

    def __init__(
        self,
        lay_out: LayOut,
        params: np.ndarray,
        noise: np.ndarray,
        products: np.ndarray,
        seed: int,
        streams: Sequence[int],
        mean_stream: int | None = None,
    ) -> None:
        self.lay_out, self.params, self.noise, self.products = lay_out, params, noise, products
        self.seed, self._mean_stream = seed, mean_stream
        self._streams = np.resize(streams, len(params))
        self.count, self.spent, self.active = -1, 0, np.ones(len(params), dtype=bool)
        self._of_mean: list[Rounds] = []  # the mean model's fits, all of one count
        # The values are held less the mean model's part, which may yet be refined.
        self._values, self.variances, self._likeness = np.zeros((3, len(params), len(noise)))
        self._loadings = np.zeros((len(params), 1))
        # For each stream, the models that it last served, and their worths after the mean model's.
        self._worths: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def found(self) -> Estimate:
        """As far as they are alike, the errors of a stream's models count as one."""
        n_streams, likeness = len(set(self._streams)), self._likeness.clip(_LEAST_LIKENESS, 1)
        values, variances = self._values.copy(), self.variances.copy()
        if self._of_mean:
            noise = sum(each.variances for each in self._of_mean) / len(self._of_mean) ** 2
            shared = self._loadings**2 * noise
            values += self._loadings * self._mean_values()
            variances += shared
        else:
            shared = variances * likeness / n_streams
        scatter = variances * np.sqrt(likeness / n_streams + (1 - likeness) / len(values))
        return Estimate(values, variances, shared=shared, scatter=scatter)

    @property
    def can_grow(self) -> bool:
        return bool(self.active.any()) and self.count < _MOST_IN_A_FIT

    def grow(self, count: int) -> None:
        """Take the active models to `count` coalitions, or to all where that is nearly as many."""
        active = np.flatnonzero(self.active)
        if count > _MOST_OF_ALL * exact_coalitions(len(self.noise)):
            exact = enumerate_all(self.lay_out(self.params[active]), range(len(active)))
            self._finish(exact)
            return
        count = min(count, _MOST_IN_A_FIT)
        self._start_mean_model(count)
        members = self._drawn(count)
        new = {stream: each[self.count + 1 :] for stream, each in members.items()}
        for stream, more in self._played(self.lay_out, new).items():
            known = self._known(stream) if self.count > 0 else more[:, :0]
            self._worths[stream] = self._served(stream), np.hstack([known, more])
        self._fit(members)
        self.count, self.spent = count, self.spent + len(active) * (count - self.count)

    @property
    def mean_count(self) -> int:
        """The mean model's coalitions, or 0 if it can take no more."""
        has_room = len(self._of_mean) < _MOST_FOR_MEAN
        return has_room * sum(each.count for each in self._of_mean if each.active.any())

    def grow_mean_model(self) -> None:
        """Double its coalitions. Past those that one fit can hold, it takes several."""
        if (first := self._of_mean[0]).can_grow:
            first.products = self.products
            first.grow(2 * first.count)
            return
        for _ in range(len(self._of_mean)):
            self._fit_mean_model(first.count)

    def for_game(
        self, lay_out: LayOut, streams: Sequence[int], mean_stream: int | None = None
    ) -> "Rounds":
        """A start on another game of the active models. The others' values in it are zero."""
        about = self.params, self.noise, self.products, self.seed
        other = Rounds(lay_out, *about, streams, mean_stream)
        other.active &= self.active
        return other

    def hand_over(self, part: LayOut, rest: LayOut) -> "Rounds":
        """Leave the active models to the `rest` of the game, with the coalitions played so far."""
        other = self.for_game(rest, self._streams.tolist(), self._mean_stream)
        members = self._drawn(self.count)
        for stream, worth in self._played(part, members).items():
            other._worths[stream] = self._served(stream), self._known(stream) - worth
        other._start_mean_model(self.count)
        other._fit(members)
        other.count = self.count
        self._finish(0)
        return other

    def _finish(self, values: np.ndarray | float) -> None:
        """Give the active models `values` that have no error."""
        active, self._worths = np.flatnonzero(self.active), {}
        self._values[active], self.variances[active], self._loadings[active] = values, 0, 0
        self.active[active] = False

    def _start_mean_model(self, count: int) -> None:
        if self._mean_stream is not None and not self._of_mean:
            self._fit_mean_model(_FIRST_FOR_MEAN * count)

    def _fit_mean_model(self, count: int) -> None:
        assert self._mean_stream is not None
        mean, about = self.params.mean(axis=0)[None], (self.noise, self.products, self.seed)
        stream = self._mean_stream + _STREAMS_APART * len(self._of_mean)
        self._of_mean.append(Rounds(self.lay_out, mean, *about, [stream]))
        self._of_mean[-1].grow(count)

    def _mean_values(self) -> np.ndarray:
        return np.mean([each._values[0] for each in self._of_mean], axis=0)

    def _served(self, stream: int) -> np.ndarray:
        return np.flatnonzero(self.active & (self._streams == stream))

    def _drawn(self, count: int) -> dict[int, np.ndarray]:
        """The coalitions of each stream that still serves a model."""
        streams = np.unique(self._streams[self.active]).tolist()
        return {each: draw_coalitions(self.noise, count, self.seed, each) for each in streams}

    def _known(self, stream: int) -> np.ndarray:
        """Its worths so far, without those of the models that are done."""
        served, worth = self._worths[stream]
        return worth[np.append(np.ones(len(worth) - len(served), bool), self.active[served])]

    def _played(self, lay_out: LayOut, members: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
        """For each stream, the mean model's worths and then those of its active models."""
        mean = self._of_mean[0].params if self._of_mean else self.params[:0]
        blocks = [np.vstack([mean, self.params[self._served(stream)]]) for stream in members]
        runs = [slice(*ends) for ends in pairwise(np.cumsum([0, *map(len, blocks)]).tolist())]
        game, coalitions = lay_out(np.vstack(blocks)), list(members.values())
        count = self.count + len(coalitions[0])
        parallel.expect(2 * count * len(game.slopes) * game.step_cost)  # more rounds may follow
        return dict(zip(members, worths(game, runs, coalitions), strict=True))

    def _fit(self, members: dict[int, np.ndarray]) -> None:
        tasks = [(each, self._worths[stream][1]) for stream, each in members.items()]
        of_mean = self._mean_values() if self._of_mean else None
        fits = parallel.run(_fit, tasks, (self.products, self.noise, of_mean), local=True)
        for stream, fitted in zip(members, fits, strict=True):
            served = self._served(stream)
            self._values[served], self._loadings[served] = fitted.values, fitted.loadings
            self.variances[served], self._likeness[served] = fitted.variances, fitted.likeness


def _fit(
    shared: tuple[np.ndarray, np.ndarray, np.ndarray | None], task: tuple[np.ndarray, np.ndarray]
) -> Fitted:
    (products, noise, of_mean), (members, worth) = shared, task
    if of_mean is None:
        return fit_values(members, worth, products, noise)
    fitted = fit_values(members, worth[1:], products, noise, (worth[0], of_mean))
    return replace(fitted, values=fitted.values - fitted.loadings * of_mean)
