"""The A3T-GCN forecaster, its GRU baseline, and their training."""

import numpy as np

from rackwatch.models.learning import deep  # first: it says what to do if PyTorch is missing

# isort: split
import torch
from torch import Tensor, nn

from rackwatch.models.minute import Floats

_CHANNELS = 32
_BATCH = 32
_MAX_VERTICES = 1024  # in a batch: a wide subset gets fewer windows
_MAX_UPDATES = 600


class A3tGcn(nn.Module):
    """A graph convolution, a GRU over each vertex's steps, and attention over those steps."""

    def __init__(self, features: int) -> None:
        super().__init__()
        # The GRU's input weights are the convolution's: `Subset.examples` has summed the edges.
        self.gru = nn.GRU(features, _CHANNELS)
        self.attention = nn.Sequential(nn.Linear(_CHANNELS, 8), nn.Tanh(), nn.Linear(8, 1))
        self.head = nn.Linear(_CHANNELS, 1)

    def forward(self, inputs: Tensor) -> Tensor:
        states, _ = self.gru(inputs.transpose(0, 1).flatten(1, 2))
        forecasts: Tensor = (self.attention(states).softmax(dim=0) * self.head(states)).sum(dim=0)
        return forecasts.reshape(-1, inputs.shape[2])


class Gru(nn.Module):
    """One GRU over all of a node's values and masks, with no graph."""

    def __init__(self, signals: int) -> None:
        super().__init__()
        self.gru = nn.GRU(2 * signals, _CHANNELS)
        self.head = nn.Linear(_CHANNELS, signals)

    def forward(self, inputs: Tensor) -> Tensor:
        _, last = self.gru(inputs[..., :2].flatten(2).transpose(0, 1))
        forecasts: Tensor = self.head(last[0])
        return forecasts


def train_forecaster(inputs: Floats, targets: Floats, *, graph: bool, seed: int) -> bytes:
    random = np.random.default_rng(seed)
    count, _, signals, features = inputs.shape
    batch = max(1, min(_BATCH, _MAX_VERTICES // signals))

    def batch_loss() -> Tensor:
        chosen = random.integers(count, size=batch)
        wanted = torch.from_numpy(targets[chosen])
        errors = model(torch.from_numpy(inputs[chosen])) - wanted.nan_to_num()
        loss: Tensor = (errors**2 * ~wanted.isnan()).mean()
        return loss

    with deep.seeded(seed):
        model = A3tGcn(features) if graph else Gru(signals)
        deep.minimise(model, batch_loss, min(_MAX_UPDATES, 100 + count), rate=0.01)
        return deep.export(model, inputs[:batch])
