"""What a Cox model's baseline hazard adds to the linear predictor of each row to explain."""

import numpy as np

from shapleyvic.data.sample import Sample
from shapleyvic.families.cox import PartialLikelihood
from shapleyvic.importance.layout import Layout

_MOST_KEPT = 16_000_000  # models × rows: 64 MB. More are found afresh by each task.
_BLOCK_CELLS = 65_536  # a block of hazards stays in the processor's cache


class Offsets:
    """Indexed by a slice of the models, it gives (models, rows) in the order of the `layout`.

    One model's cost as much as several steps, so they are kept where there is room.
    """

    def __init__(
        self, baseline: PartialLikelihood, sample: Sample, layout: Layout, slopes: np.ndarray
    ) -> None:
        self._baseline, self._sample, self._layout, self._slopes = baseline, sample, layout, slopes
        self._kept = self._found(slopes) if len(slopes) * len(layout.source) <= _MOST_KEPT else None

    def __getitem__(self, models: slice) -> np.ndarray:
        return self._found(self._slopes[models]) if self._kept is None else self._kept[models]

    def _found(self, slopes: np.ndarray) -> np.ndarray:
        layout = self._layout
        found = np.empty((len(slopes), len(layout.source)), layout.packed.x.dtype)
        size = max(32, _BLOCK_CELLS // len(layout.source))
        for first in range(0, len(slopes), size):
            some = slopes[first : first + size]
            logs = self._baseline.log_exposure(some, self._sample)
            logs += (some @ layout.centre)[:, None]
            found[first : first + size] = logs.take(layout.source, axis=1)
        return found
