"""The autoencoder as published.

Continuous columns are scaled to 0–1, categories are one-hot, and missing entries are 0. The n units pass through
sigmoid layers n → n/2 → n/4 → n/2 → n. Gradient descent minimises the squared error of the continuous units plus the
binary cross-entropy of the categorical ones, summed over the observed entries.
"""

from itertools import pairwise

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from mcweather.core.arrays import Floats, Ints, Mask
from mcweather.methods.autoencoder.encoding import Units, predict_asked, tensor
from mcweather.methods.autoencoder.options import Options

Layers = list[tuple[torch.Tensor, torch.Tensor]]


def reconstruct(cells: Floats, levels: Ints, asked: Mask, options: Options) -> Floats:
    """The estimates of `cells[asked]`."""
    rng = np.random.default_rng(options.seed)
    lowest = np.nanmin(cells, 0)
    units = Units(levels, lowest, np.nanmax(cells, 0) - lowest)
    layers = initial_layers(len(units.column), rng)
    parameters = [parameter for layer in layers for parameter in layer]
    categorical = torch.from_numpy(levels[units.column] > 0)
    for _ in range(options.steps):
        batch = cells[rng.integers(len(cells), size=options.batch)]
        encoded, observed = tensor(units.encode(batch)), tensor(np.isfinite(batch)[:, units.column])
        gradients = torch.autograd.grad(cost(_logits(layers, encoded), encoded, observed, categorical), parameters)
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.detach().sub_(gradient, alpha=options.learning_rate)

    def predict(some: Floats) -> Floats:
        return units.decode(_logits(layers, tensor(units.encode(some))).sigmoid().detach().numpy())

    return predict_asked(predict, cells, asked)


def initial_layers(size: int, rng: np.random.Generator) -> Layers:
    """Weights and biases. The paper does not give the start; this is Glorot's, with his gain for the sigmoid."""
    half, quarter = max(size // 2, 1), max(size // 4, 1)
    return [
        (
            tensor(4 * rng.normal(size=(before, after)) * np.sqrt(2 / (before + after))).requires_grad_(),
            tensor(np.zeros(after)).requires_grad_(),
        )
        for before, after in pairwise([size, half, quarter, half, size])
    ]


def cost(
    logits: torch.Tensor, encoded: torch.Tensor, observed: torch.Tensor, categorical: torch.Tensor
) -> torch.Tensor:
    entropy = binary_cross_entropy_with_logits(logits, encoded, reduction="none")
    return (torch.where(categorical, entropy, (logits.sigmoid() - encoded) ** 2) * observed).sum()


def _logits(layers: Layers, signal: torch.Tensor) -> torch.Tensor:
    for weight, bias in layers[:-1]:
        signal = torch.addmm(bias, signal, weight).sigmoid()
    weight, bias = layers[-1]
    return torch.addmm(bias, signal, weight)
