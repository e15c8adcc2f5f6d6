"""The structure loss (the paper's equations 6 to 8). Tensors are (N, 1, H, W)."""

from __future__ import annotations

from collections.abc import Sequence

from torch import Tensor
from torch.nn import functional

HEAD_WEIGHTS = (0.5, 0.3, 0.2)
EDGE_WINDOW_PX = 31
PAPER_EDGE_GAIN = 5


def pixel_weights(road: Tensor, labelled: Tensor, gain: float = PAPER_EDGE_GAIN) -> Tensor:
    """w = 1 + gain |mean31x31(m) - m|, which stresses edges and thin roads; 0 where unlabelled."""
    road = road * labelled
    reach, local = EDGE_WINDOW_PX // 2, road
    for _ in range(2):  # running sums along rows, then columns: far quicker than pooling
        sums = functional.pad(local, (reach + 1, reach)).cumsum(3)
        local = (sums[..., EDGE_WINDOW_PX:] - sums[..., :-EDGE_WINDOW_PX]).mT / EDGE_WINDOW_PX
    return (1 + gain * (local - road).abs()) * labelled


def structure_loss(logits: Tensor, road: Tensor, weights: Tensor) -> Tensor:
    """Weighted cross-entropy plus weighted IoU loss.

    Equation 8 adds the intersection in the union, which would leave a perfect prediction a loss
    of 2/3: it is subtracted here. Sums run over the whole batch, as our scores do, so that a crop
    with a sliver of road does not outweigh a crop full of streets.
    """
    logits = logits.float()
    entropy = functional.binary_cross_entropy_with_logits(logits, road, weights, reduction="sum")
    weighted = logits.sigmoid() * weights
    intersection = (weighted * road).sum()
    union = weighted.sum() + (road * weights).sum() - intersection
    return entropy / weights.sum().clamp(min=1) + 1 - (intersection + 1) / (union + 1)


def supervised_loss(
    heads: Sequence[Tensor], road: Tensor, labelled: Tensor, edge_gain: float = PAPER_EDGE_GAIN
) -> Tensor:
    """The weighted sum over the final, transformer and coarse heads."""
    weights = pixel_weights(road, labelled, edge_gain)
    final, *others = (
        share * structure_loss(logits, road, weights)
        for share, logits in zip(HEAD_WEIGHTS, heads, strict=False)
    )
    return sum(others, final)
