"""The model that one pattern's segments share, and its training."""

from collections.abc import Sequence

import numpy as np

from rackwatch.models.learning import deep  # first: it says what to do if PyTorch is missing

# isort: split
import torch
from torch import Tensor, nn

from rackwatch.models.detectors.nodesentry.tokens import TOKENS, Stream
from rackwatch.models.minute import Floats

_WIDTH, _HEADS, _LAYERS = 24, 3, 3
_BATCH = 32


class SparseExperts(nn.Module):
    """Each token passes through the one expert that the gate rates highest."""

    def __init__(self, experts: int) -> None:
        super().__init__()
        self.gate = nn.Linear(_WIDTH, experts, bias=False)
        self.experts = nn.ModuleList(_feed_forward() for _ in range(experts))

    def forward(self, inputs: Tensor) -> Tensor:
        tokens = inputs.reshape(-1, _WIDTH)
        rating, choice = self.gate(tokens).softmax(dim=1).max(dim=1, keepdim=True)
        outputs = torch.zeros_like(tokens)
        for number, expert in enumerate(self.experts):
            own = (choice[:, 0] == number).nonzero()
            answers = expert(tokens.index_select(0, own[:, 0]))
            outputs = outputs.scatter(0, own.expand(-1, _WIDTH), answers)
        result: Tensor = (rating * outputs).reshape(inputs.shape)
        return result


def _feed_forward() -> nn.Module:
    return nn.Sequential(nn.Linear(_WIDTH, 2 * _WIDTH), nn.ReLU(), nn.Linear(2 * _WIDTH, _WIDTH))


class _Block(nn.Module):
    def __init__(self, experts: int) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, 3 * _WIDTH))
        self.merge = nn.Linear(_WIDTH, _WIDTH)
        mixer = SparseExperts(experts) if experts > 1 else _feed_forward()
        self.mix = nn.Sequential(nn.LayerNorm(_WIDTH), mixer)
        self.future = torch.full((TOKENS, TOKENS), -1e9).triu(1)

    def forward(self, tokens: Tensor) -> Tensor:
        heads = self.project(tokens).reshape(-1, TOKENS, 3 * _HEADS, _WIDTH // _HEADS)
        query, key, value = heads.transpose(1, 2).split(_HEADS, dim=1)
        affinity = query @ key.transpose(2, 3) * (_WIDTH // _HEADS) ** -0.5 + self.future
        attended = (affinity.softmax(dim=3) @ value).transpose(1, 2).reshape(-1, TOKENS, _WIDTH)
        tokens = tokens + self.merge(attended)
        result: Tensor = tokens + self.mix(tokens)
        return result


class Transformer(nn.Module):
    """Rebuilds each token of `[window, token, metric]` from it and those before it."""

    def __init__(self, metrics: int, experts: int) -> None:
        super().__init__()
        self.embed = nn.Linear(metrics, _WIDTH)
        self.blocks = nn.Sequential(*(_Block(experts) for _ in range(_LAYERS)))
        self.decode = nn.Linear(_WIDTH, metrics)
        angles = torch.arange(TOKENS)[:, None] / 100 ** torch.linspace(0, 1, _WIDTH // 4)
        self.waves = torch.cat([angles.sin(), angles.cos()], dim=1)

    def forward(self, values: Tensor, places: Tensor) -> Tensor:
        tokens = self.embed(values) + self.waves[places].flatten(2)
        rebuilt: Tensor = self.decode(self.blocks(tokens))
        return rebuilt


def train_transformer(
    segments: Sequence[Floats],
    weights: Floats,
    *,
    experts: int,
    updates: int,
    seed: int,
    start: Floats | None = None,
) -> tuple[bytes, Floats]:
    """Train on segments laid end to end, from `start` if given. Returns ONNX and the parameters."""
    stream = Stream(segments, seed)

    def batch_loss() -> Tensor:
        tokens, places, readings = stream.draw(_BATCH)
        rebuilt = model(torch.from_numpy(tokens), torch.tensor(places))
        errors = (rebuilt - torch.from_numpy(tokens)) ** 2
        loss: Tensor = (errors * torch.from_numpy(weights * ~np.isnan(readings))).mean()
        return loss

    with deep.seeded(seed):
        model = Transformer(len(weights), experts)
        if start is not None:
            nn.utils.vector_to_parameters(torch.tensor(start), model.parameters())
        deep.minimise(model, batch_loss, updates, rate=0.005 if start is None else 0.001)
        parameters = nn.utils.parameters_to_vector(model.parameters()).detach().numpy()
        return deep.export(model, *stream.draw(_BATCH)[:2]), parameters
