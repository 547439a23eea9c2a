"""The search: curves first, then pairs, each kept if it lowers the deviance by its price."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations, islice, product

import numpy as np
import pandas as pd

from shapleyvic.data.blocks import Block, Choice, Part
from shapleyvic.data.design import Design
from shapleyvic.data.encoder import Encoder
from shapleyvic.families import family_of
from shapleyvic.models.shapes.allowance import CURVE_MULTIPLICITY, PRICE
from shapleyvic.models.shapes.bases import Bases
from shapleyvic.models.shapes.forms import curve_part, forms_of
from shapleyvic.models.shapes.trials import Key, Terms, Trial, best_first, first_best

# On a large table anything is significant, so a shape must also add a share of the lines' gain.
_CURVE_SHARE, _PAIR_SHARE = 0.001, 0.005
_LENIENCE = 0.6  # A score test that promises this share of the price earns a full fit.
_EVENTS_PER_COEFFICIENT = 4  # With fewer, the likelihood ratio is far from a χ².
_SEPARATING = 4  # times the price, for a shape that predicts some rows perfectly, as luck can
_MOST_PAIRS = 10
_MOST_PAIRED_COLUMNS = 60
_MOST_PAIR_TERMS = 16
_SHORTLIST = 4
_SMALLEST_CELL = 10

Changes = dict[Key, Block]


class Search:
    """The model so far, as `blocks` and as a `trial`."""

    def __init__(self, encoder: Encoder, design: Design, values: Mapping[str, np.ndarray]) -> None:
        """Start from lines. `values` are the table's columns in the design's rows."""
        self.values, self.empty = values, design.keep(())
        self.share = design.weights / design.weights.sum()
        self.lines = {_key(block): block for block in encoder.blocks}
        self.blocks = dict(self.lines)
        self.filled = {key: design.x.T[x] for key, x in zip(self.lines, encoder.spans, strict=True)}
        self.forms = {
            block.sources[0]: forms_of(key[0], values[key[0]], design.sample.frequencies)
            for key, block in self.lines.items()
            if not block.is_flag and block.parts[0].levels is None
        }
        self.bases = Bases(values, self.filled, self.share)
        self.trial = Trial.of(self.empty, dict(self.filled))
        self.stake = min(self.trial.limit.gain or 0.0, self.trial.limit.residual_deviance)
        count = design.n_events or family_of(design.outcome).effective_size(design.sample)
        if design.time is None and design.n_events is not None:
            count = min(count, design.n_rows - count)
        size = design.outcome.n_linear  # coefficients for each term
        self.most_terms = count / (_EVENTS_PER_COEFFICIENT * size)
        # Few events a coefficient inflate the likelihood ratio (Hurvich and Tsai 1989).
        self.price = PRICE * size * count / max(count - design.n_slopes - size, count / 2)
        self.n_pairings = 1
        self._has_full_cells: dict[Key, bool] = {}
        self._too_steep: list[Changes] = []
        self._latest: tuple[Trial, Changes, Trial] | None = None

    def bend(self, passes: int = 2) -> None:
        """Give each number its best form, the clearest first, so that no correlate takes it."""
        options: dict[Key, list[Changes]] = {
            (name,): [{(name,): self.main(name, part)} for part in (None, *forms.curves)]
            for name, forms in self.forms.items()
            if forms.curves and not forms.has_step and not self._pairs_with(name)
        }
        for _ in range(passes):
            start = self.trial
            offers = {key: self._best(each) for key, each in options.items()}
            for key in best_first({key: offer[0] for key, offer in offers.items()}):
                promise, changes = offers[key]
                if promise > 0:
                    self.improve(options[key], changes if self.trial is start else None)
            if self.trial is start:
                break

    def pair(self, barred: Mapping[str, str]) -> None:
        """Add products of two columns, one at a time."""
        names = [key[0] for key, x in self.lines.items() if not x.is_flag and key[0] not in barred]
        names = [name for name in names if (name,) not in self.trial.perfect_predictors]
        names.sort(key=lambda name: -self.strength(name))
        names = [key[0] for key in self.lines if key[0] in names[:_MOST_PAIRED_COLUMNS]]
        untried = self._possible_pairs(names)
        self.n_pairings = max(len(untried), 1)
        # A factor of many levels can join no pair, and would take most of the screen's time.
        widths = {name: self.bases.width(self.lines[name,].parts[0]) for name in names}
        names = [name for name in names if widths[name] <= _MOST_PAIR_TERMS]
        if not (untried := [key for key in untried if set(key).issubset(names)]):
            return
        sides = {name: self._screening_side(name) for name in names}
        for _ in range(_MOST_PAIRS):
            shortlist = self._screen(sides, untried)
            offers = {key: self._best(self._pairings(key)) for key in shortlist}
            for key in best_first({key: offer[0] for key, offer in offers.items()}):
                untried.remove(key)
                if offers[key][0] > 0 and self.attempt(offers[key][1]):
                    self.improve(self._pairings(key))  # Score tests are sharper from close by.
                    break
            else:
                break
        if any(map(self._pairs_with, names)):
            self.bend(1)  # A curve may only have stood in for a pair.

    def strength(self, name: str) -> float:
        """The variance of a column's own part of the linear predictors."""
        return float(sum(self.trial.contribution([(name,)]) ** 2 @ self.share))

    def unpaired_numbers(self) -> list[str]:
        """The numbers that can bend and are in no pair."""
        return [x for x, forms in self.forms.items() if forms.wide and not self._pairs_with(x)]

    def hold(self, directions: Mapping[str, str]) -> None:
        """Replace curves by the closest that run one way. A column that stays flat goes."""
        from scipy.optimize import nnls

        signs = {(name,): 1 if way == "up" else -1 for name, way in directions.items()}
        ramps: Terms = {}
        corners = {key: self.forms[key[0]].corners for key in signs if self.blocks[key].choice}
        for key, state in corners.items():
            steps = np.triu(np.ones((len(state["knots"]),) * 2))[1:]
            parts = [curve_part(key[0], state | {"heights": step}) for step in steps]
            ramps[key] = np.vstack([self.bases.side(part) for part in parts])
        free = self.trial.changed(ramps)
        keys = [key for key in free.terms if key in signs]
        places, widths = free.places(keys), [len(free.terms[key]) for key in keys]
        sign = np.repeat([signs[key] for key in keys], widths)
        root = np.linalg.inv(np.linalg.cholesky(free.fit.covariance[np.ix_(places, places)]))
        rises = nnls(root * sign, root @ free.fit.params[places])[0]
        for key, own in zip(keys, np.split(rises, np.cumsum(widths)), strict=False):
            if not own.any():
                del self.blocks[key]
            elif key in corners:
                heights = np.cumsum([0, *own]) / own.sum()
                part = curve_part(key[0], corners[key] | {"heights": heights.tolist()})
                choice = Choice(CURVE_MULTIPLICITY, int(np.count_nonzero(own)) - 1)
                self.blocks[key] = replace(self.main(key[0], part), choice=choice)

    def main(self, name: str, curve: Part | None) -> Block:
        """A number's own block: a curve, or its line."""
        line = self.lines[name,]
        if curve is None:
            return line
        return Block(line.variable, (curve,), choice=Choice(CURVE_MULTIPLICITY))

    def columns(self, key: Key, block: Block) -> np.ndarray:
        """A block's centred (columns, rows)."""
        if block is self.blocks.get(key):
            return self.trial.terms[key]
        if block.choice is None:
            return self.filled[key]
        return self.bases.product(block.parts)

    def _price(self, key: Key, block: Block, width: int) -> float:
        if block.choice is None:
            return 0.0
        if len(key) > 1:
            return max(self.price * width + 2 * np.log(self.n_pairings), _PAIR_SHARE * self.stake)
        # A curve of one coefficient, such as a logarithm, is a choice too.
        return max(self.price, _CURVE_SHARE * self.stake) * max(width - 1, 0.5)

    def cost(self, changes: Changes, terms: Terms) -> float:
        """What a change adds to the model's price; infinite if the rows cannot carry it."""
        sizes = self.trial.widths
        added = sum(len(terms[key]) - sizes.get(key, 0) for key in changes)
        if added > 0 and sum(sizes.values()) + added > self.most_terms:
            return np.inf
        if added >= 0 and not self.trial.knows_limit:
            return np.inf  # The model so far might gain as much, given more digits.
        if added > 0 and self.trial.perfect_predictors & changes.keys():
            return np.inf  # More terms would only draw the border of its perfect rows more finely.
        old = sum(self._price(key, self.blocks[key], sizes[key]) for key in changes if key in sizes)
        return sum(self._price(key, x, len(terms[key])) for key, x in changes.items()) - old

    def _best(self, options: list[Changes]) -> tuple[float, Changes]:
        """The most promising change, and by how much it passes the mark for a full fit."""
        options = [x for x in options if any(x[key] != self.blocks.get(key) for key in x)]
        if not (options := [x for x in options if x not in self._too_steep]):
            return 0.0, {}
        terms = [{key: self.columns(key, block) for key, block in x.items()} for x in options]
        costs = np.array([self.cost(*each) for each in zip(options, terms, strict=True)])
        if np.isinf(costs).all():
            return 0.0, {}
        gains = self.trial.promises(list(options[0]), [[*x.values()] for x in terms])
        worth = gains - costs * np.where(costs > 0, _LENIENCE, 1)
        best = first_best(np.where(worth > 0, gains - costs, -np.inf))
        return float(worth[best]), options[best]

    def improve(self, options: list[Changes], best: Changes | None = None) -> None:
        """Attempt the most promising of some changes, or the next if it is too steep to fit."""
        if best is None:
            promise, best = self._best(options)
            if promise <= 0:
                return
        if not self.attempt(best) and best in self._too_steep:
            self.improve(options)

    def _pairs_with(self, name: str) -> set[Key]:
        return {key for key, block in self.blocks.items() if len(block.parts) > 1 and name in key}

    def trial_of(self, changes: Changes) -> Trial:
        """The fit with a change. The last is remembered, for a guard may take what did not pay."""
        if self._latest is None or self._latest[:2] != (self.trial, changes):
            terms = {key: self.columns(key, block) for key, block in changes.items()}
            self._latest = self.trial, changes, self.trial.changed(terms)
        return self._latest[2]

    def attempt(self, changes: Changes, least: float = -np.inf) -> bool:
        """Fit a change, and keep it if it pays, and gains more than some least."""
        terms = {key: self.columns(key, block) for key, block in changes.items()}
        if np.isinf(cost := self.cost(changes, terms)):
            return False
        trial = self.trial_of(changes)
        keys = [key for key in changes if len(key) > 1] or [*changes]
        if not trial.gains_more(max(cost, least), self.trial, keys):
            return False
        if not trial.knows_limit:  # No penalty would keep the final fit within range either.
            self._too_steep.append(changes)
            return False
        if trial.separates(self.trial, keys):
            mark = max(_SEPARATING * max(cost, self.price), least)
            if not trial.gains_more(mark, self.trial, keys):
                return False
        self.trial, self.blocks = trial, self.blocks | changes
        return True

    def _possible_pairs(self, names: list[str]) -> list[Key]:
        """Those that join two variables, under a name that is still free."""
        taken = {*self.values, *(block.variable for block in self.lines.values())}
        owner = {name: self.lines[name,].variable for name in names}
        return [
            (first, second)
            for first, second in combinations(names, 2)
            if owner[first] != owner[second] and f"{owner[first]}:{owner[second]}" not in taken
        ]

    def _screening_side(self, name: str) -> np.ndarray:
        """A factor's dummies; or a number's line and then, if it can bend, one bend."""
        forms = self.forms.get(name)
        if forms is None or forms.straight is None:
            return self.filled[name,]
        line = self.bases.side(forms.straight)[0]
        line = (line - self.share @ line) / line.std()
        return np.array([line, line**2])

    def _screen(self, sides: dict[str, np.ndarray], keys: list[Key]) -> list[Key]:
        """The pairs whose products go best with the residuals: two matrix products for all."""
        weights, residuals = self.empty.weights, self.trial.residuals()
        residuals = _whitened(residuals / (residuals.std() or 1), weights)
        variances = weights * (residuals**2).mean(axis=0)
        z = np.vstack([_whitened(side, variances) for side in sides.values()])
        squares = z**2 * np.sqrt(variances)
        squared_scores = np.mean([((z * (weights * each)) @ z.T) ** 2 for each in residuals], 0)
        statistics = squared_scores / np.maximum(squares @ squares.T, 1e-150)
        # A side enters whole, or a number's as its line alone.
        owners = np.repeat(np.arange(len(sides)), [len(side) for side in sides.values()])
        whole = owners == np.arange(len(sides))[:, None]
        is_bend = (np.diff(owners, prepend=-1) == 0) & np.isin([*sides], [*self.forms])[owners]
        ways, surplus = (whole, whole & ~is_bend), statistics - _LENIENCE * PRICE
        most = len(residuals) * np.max([a @ surplus @ b.T for a, b in product(ways, ways)], axis=0)
        place = {name: at for at, name in enumerate(sides)}
        excesses = {key: most[place[key[0]], place[key[1]]] for key in keys}
        best = best_first(
            {key: x for key, x in excesses.items() if x > np.log(self.n_pairings) / 2}
        )
        # Pairs that cannot be fitted must not crowd out those that can.
        return list(islice(filter(self._pairings, best), _SHORTLIST))

    def _ways(self, name: str, pair: Key) -> list[tuple[Block, Part]]:
        """A column's main effects, each with a side of a product that lies within it."""
        main, forms = self.blocks[name,], self.forms.get(name)
        if forms is None:
            return [(main, main.parts[0])]
        line = [(self.lines[name,], forms.centred)]
        if forms.straight is None or not forms.curves:
            return line
        is_free = self._pairs_with(name) <= {pair}
        if main.choice is None and not is_free:
            return line
        bent = main if main.choice else self.main(name, forms.curves[0])
        sides = [forms.straight] + [bent.parts[0]] * (bent.parts[0] != forms.straight)
        # The product of a skewed number as it stands would rest on its few largest values.
        may_straighten = is_free and not forms.is_skewed and not forms.has_step
        return line * may_straighten + [(bent, side) for side in sides]

    def _pairings(self, key: Key) -> list[Changes]:
        if key not in self._has_full_cells:
            self._has_full_cells[key] = self._fills_cells(key)
        if not self._has_full_cells[key]:
            return []
        ways = list(product(*(self._ways(name, key) for name in key)))
        choice = Choice(float(self.n_pairings * len(ways)))
        options = []
        for (first, left), (second, right) in ways:
            pair = Block(f"{first.variable}:{second.variable}", (left, right), choice=choice)
            if self.bases.width(left) * self.bases.width(right) <= _MOST_PAIR_TERMS:
                options.append({key[:1]: first, key[1:]: second, key: pair})
        return options

    def _fills_cells(self, key: Key) -> bool:
        """Whether every combination of the levels of a pair's factors and flags has some rows."""
        seen = ~np.isnan(self.values[key[0]] + self.values[key[1]])
        cells, size = np.zeros(seen.sum(), dtype=int), 1
        for name in key:
            codes, levels = pd.factorize(self.values[name][seen])
            if name not in self.forms or len(levels) <= 2:
                cells, size = cells * len(levels) + codes, size * len(levels)
        counts = np.bincount(cells, self.empty.sample.frequencies[seen], size or 1)
        return bool(counts.min() >= _SMALLEST_CELL)


def _key(block: Block) -> Key:
    return ("", *block.sources) if block.is_flag else tuple(block.sources)


def _whitened(columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Centred and uncorrelated under some weights, each column net of those before it."""
    centred = columns - (columns @ weights / weights.sum())[:, None]
    gram = (centred * weights) @ centred.T / weights.sum()
    return np.linalg.inv(np.linalg.cholesky(gram + 1e-9 * np.eye(len(gram)))) @ centred
