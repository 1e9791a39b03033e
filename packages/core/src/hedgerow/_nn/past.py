"""What a row may look at within its segment, where the data has a clock."""

from __future__ import annotations

import attrs
import numpy as np
import torch
from torch import Tensor

from .._data.past import Moments, Timeline
from .reductions import Groups, gather_sum


@attrs.frozen(eq=False)
class Past:
    """The earlier rows of each row's segment. Rows of one segment and one time are a moment, and have no order.

    Attributes:
        rows: The rows that later ones may look at.
        labels: Their labels, `[len(rows), schema.label_width]`.
        first: For every row, the first moment of its segment. Moments are numbered by segment, and then by time.
        end: For every row, the first moment of its segment that it may not look at.
    """

    rows: Tensor
    labels: Tensor
    first: Tensor
    end: Tensor
    _moments: Groups

    @classmethod
    def of(cls, index: Tensor, timeline: Timeline, labels: Tensor) -> Past:
        """For the rows of the segments in `index`. Those past the end of the timeline are virtual, and have no past."""
        moments = Moments.of(index[: len(labels)].cpu().numpy(), timeline)
        bounds = (np.pad(x, (0, len(index) - len(labels))) for x in (moments.first, moments.end))
        rows, of_rows, first, end = (
            torch.from_numpy(x).to(index.device) for x in (moments.rows, moments.of_rows, *bounds)
        )
        return cls(rows, labels.to(index.device)[rows], first, end, Groups(of_rows, len(moments.times)))

    def by_moment(self, x: Tensor) -> Tensor:
        """From a value for each of `rows`, the mean for each moment."""
        return gather_sum(x, self._moments, None, mean=True)
