import torch

import hedgerow


class MeanExchanger(hedgerow.Exchanger):
    """Hands every row a linear map of its segment's mean."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear = torch.nn.Linear(width, width)

    def forward(self, x: torch.Tensor, segments: hedgerow.Segments) -> torch.Tensor:
        out: torch.Tensor = self.linear(segments.broadcast(segments.mean(x)))
        return out
