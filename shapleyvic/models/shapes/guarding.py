"""Fuller forms for numbers that other columns follow, once the outcome has had its say."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from shapleyvic.data.blocks import Block, Choice
from shapleyvic.models.shapes.allowance import PRICE
from shapleyvic.models.shapes.followers import Followers
from shapleyvic.models.shapes.forms import with_step
from shapleyvic.models.shapes.search import Changes, Search
from shapleyvic.models.shapes.trials import Key, Trial, first_best

# A form may miss a χ² of about its price. A column with this share of its variance in the missed
# part is then biased by √(7 × 0.02), about a third of a standard error.
_FOLLOWING = 0.02
# A column whose variance a curve would inflate more than this is the number in another form, such
# as its square. Beside the curve, each would hide the other's effect.
_SAME_MEASUREMENT = 5
_TWO_TESTS = 2.0  # A line that is bent for a follower's sake was not picked for its own p-value.


class Guard:
    """Changes a search's model. `bent` are the lines that it bent only for a follower's sake."""

    def __init__(self, search: Search, barred: Collection[str]) -> None:
        self.search, self.barred, self.bent = search, barred, list[str]()
        # Columns go together by chance too, and far more so among few clusters.
        count = search.empty.sample.n_units
        self.by_chance, self.per_term = 4 * np.log(len(search.blocks)) / count, PRICE / count
        self._known: tuple[Trial, Followers] | None = None
        self._unfollowed: dict[str, Changes] = {}  # the blocks, when nothing followed a number

    @property
    def followers(self) -> Followers:
        """Those of the model as it now stands."""
        trial = self.search.trial
        if self._known is None or self._known[0] is not trial:
            count = self.search.empty.sample.n_units
            self._known = trial, Followers(trial.terms, self.search.share, count)
        return self._known[1]

    def allow_steps(self) -> None:
        """Give numbers their steps. This comes before the pairs, which could stand in for them."""
        for name in self._numbers():
            # A line that paid for no curve misses little. A curve may miss much of a step.
            if self.search.blocks[name,].choice or self._is_followed(name):
                self._allow_step(name)

    def allow_curves(self) -> None:
        """Give each number a fuller curve, if a column follows what its present form misses."""
        for name in self._numbers():
            if self._is_followed(name):
                self._allow_curve(name)

    def _numbers(self) -> list[str]:
        """Those that may change: curves first, then the strongest, which can mislead most.

        One change can make another needless, so the table's order must not decide.
        """
        search = self.search
        names = [name for name in search.unpaired_numbers() if name not in self.barred]
        names.sort(key=lambda name: (search.blocks[name,].choice is None, -search.strength(name)))
        return names if len(search.blocks) > 1 else []

    def _fullest(self, name: str) -> np.ndarray:
        search = self.search
        return search.columns((name,), search.main(name, search.forms[name].wide[-1]))

    def _is_followed(self, name: str) -> bool:
        if self._unfollowed.get(name) is self.search.blocks:
            return False
        falls = self.followers.explained((name,), [self._fullest(name)])
        if falls.max() > max(_FOLLOWING, self.by_chance + self.per_term):
            return True
        self._unfollowed[name] = self.search.blocks
        return False

    def _allow_step(self, name: str) -> None:
        """Let the effect jump where another column does, as a treatment does at its threshold.

        The outcome has no say in the place, so there is no search for a best cut to allow for.
        """
        search, key = self.search, (name,)
        smooth = self.followers.replaced(key, self._fullest(name))
        step, falls = smooth.sharpest_step(key, search.values[name], search.forms[name].middle)
        least = self.by_chance + 2 * self.per_term  # for its height and its place
        if not falls.max() > least:
            return
        present, forms = search.blocks[key], search.forms[name].stepped(step)
        part = with_step(present.parts[0], step) if present.choice else forms.curves[0]
        block = search.main(name, part)
        in_all = self.followers.explained(key, [search.columns(key, block)])
        if in_all.max() > np.log(_SAME_MEASUREMENT):
            return
        # A column that follows the step faintly is misled only by a large one.
        led = smooth.beyond(falls, max(least, _FOLLOWING))
        least = PRICE * _FOLLOWING / falls.max()
        simpler = [search.main(name, part) for part in forms.curves]
        pays = self._step_pays(key, block, simpler, least)
        if pays or self._adopt(key, block, led, must_explain=True):
            search.forms[name] = forms

    def _step_pays(self, key: Key, block: Block, simpler: list[Block], least: float) -> bool:
        """Take a step that gains some least, and pays for its place as well as for its height.

        Some number often shows a faint jump, and a sawtooth curve needs more reason than that.
        """
        search = self.search
        before, blocks = search.trial, search.blocks
        if not search.attempt({key: block}, least):
            return False
        # The curve's bends may only have stood in for the step.
        search.improve([{key: each} for each in simpler])
        added = len(search.trial.terms[key]) - len(before.terms[key])
        if search.trial.gains_more(search.price * added + PRICE, before, [key]):
            return True
        search.trial, search.blocks = before, blocks
        return False

    def _allow_curve(self, name: str) -> None:
        """Take the form that other columns follow best. A line must explain their effect away."""
        search, key = self.search, (name,)
        forms = search.forms[name]
        blocks = [search.main(name, part) for part in (*forms.curves, *forms.wide)]
        options = [search.columns(key, block) for block in blocks]
        falls = self.followers.explained(key, options)
        if falls.max() > np.log(_SAME_MEASUREMENT):
            return
        added = np.array([len(columns) - len(search.trial.terms[key]) for columns in options])
        worth = falls.max(axis=1) - added * max(_FOLLOWING, self.per_term)
        best = first_best(np.where(added >= 0, worth, -np.inf))
        least = max(_FOLLOWING, self.by_chance + self.per_term * max(added[best], 1))
        led = self.followers.beyond(falls[best], least)
        self._adopt(key, blocks[best], led, must_explain=search.blocks[key].choice is None)

    def _adopt(self, key: Key, block: Block, led: list[Key], must_explain: bool) -> bool:
        """Take a form for the sake of the blocks that it leads, unless it clearly fits worse."""
        search, before = self.search, self.search.trial
        if must_explain:
            led = [other for other in led if before.is_significant(other)]
        terms = {key: search.columns(key, block)}
        if not led or np.isinf(search.cost({key: block}, terms)):
            return False
        trial = search.trial_of({key: block})
        if trial.loses_more(search.price, before) or trial.separates(before, [key]):
            return False
        if must_explain and all(map(trial.is_significant, led)):
            return False
        if search.blocks[key].choice is None:
            self.bent.append(key[0])
        if key[0] in self.bent:
            block = replace(block, choice=Choice(_TWO_TESTS))
        search.trial, search.blocks = trial, search.blocks | {key: block}
        return True
