"""Taking many of Newton's steps at once, where an effect runs away.

The deviance of rows that are predicted ever better falls as exp(−t). Each step then adds 1 to t,
and promises 1/e of what the one before did, so it would take some twenty to reach a tolerance.
"""

import numpy as np

from shapleyvic.families.likelihood import Likelihood, NormalPrior, Penalised

_SLACK = 0.1  # in the log of the ratio of two promises, which is 1 on a pure tail
_SPARE = 0.5  # steps short of the goal, so that an ordinary step mends the rest and is the last
_SHORTEST = 2.0  # steps; a shorter leap saves nothing
_LEAST_FALL = 1.5  # promises; one step brings 1.26, and the whole tail 2


class Runaway:
    """Watches the fall in deviance that each step of one fit promises."""

    def __init__(self) -> None:
        self._last = np.nan

    def leap(
        self,
        problem: Likelihood | Penalised,
        params: np.ndarray,
        deviance: float,
        step: np.ndarray,
        promise: float,
        least: float,
    ) -> tuple[np.ndarray, float] | None:
        """The point where steps would promise little over `least`, and its deviance.

        None unless the steps are on a tail, and it goes on that far.
        """
        last, self._last = self._last, promise
        if not (promise > 0 and last > 0 and abs(np.log(last / promise) - 1) < _SLACK):
            return None
        if isinstance(problem, NormalPrior):  # The tail ends where the prior pulls back as hard.
            pull = step @ problem.precision
            least = max(least, abs(pull @ params) + pull @ step * np.log(promise / least))
        length = np.log(promise / least) - _SPARE
        while length >= _SHORTEST:
            trial = params + length * step
            trial_deviance = float(problem.deviances(trial[None])[0])
            if deviance - trial_deviance > _LEAST_FALL * promise:
                return trial, trial_deviance
            length /= 3
        return None
