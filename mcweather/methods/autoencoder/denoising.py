"""The default autoencoder, which is trained on the task that it is used for.

It is told which inputs are missing, loses further ones in training, and is scored on those alone, so that copying
earns nothing. Several members train side by side, each kept from some rows; their error on those rows chooses, for
each column, how far into the training its estimates are taken.

Each member has a linear code of `width` units and one residual layer. It is trained by AdamW, on the squared error of
the standardised numbers and the softmax cross-entropy of each categorical column.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch.nn.functional import silu

from mcweather.core.arrays import Floats, Ints, Mask
from mcweather.methods.autoencoder.encoding import Units, predict_asked, tensor
from mcweather.methods.autoencoder.options import Options

# Beyond this many encoded inputs, training takes a sample of the rows.
MAX_TRAINING_INPUTS = 20_000_000
MAX_CHECKING_ROWS = 400
FOLDS = 8
RAMPS = 8
SNAPSHOTS = 10
LARGEST_LOGIT = 30
# The running mean of the weights reaches back over about the last one in this many steps.
AVERAGING = 8

Weights = Sequence[torch.Tensor]


class Encoding:
    """What the network reads and writes."""

    def __init__(self, cells: Floats, levels: Ints, targets: Mask) -> None:
        mean, spread = np.nanmean(cells, 0), np.nanstd(cells, 0)
        self.targets = targets
        self.read = Units(levels, mean, spread)
        self.written = Units(levels[targets], mean[targets], spread[targets])
        self.continuous = np.flatnonzero(levels == 0)
        self.knots = [np.unique(np.nanquantile(cells[:, c], np.linspace(0, 1, RAMPS + 1))) for c in self.continuous]
        ramps = np.repeat(self.continuous, [len(knots) - 1 for knots in self.knots])
        self.input_column = np.concatenate([self.read.column, np.arange(len(levels)), ramps]).astype(int)
        self.membership = tensor(self.written.column[:, None] == np.arange(targets.sum()))
        self.categorical = torch.from_numpy(self.written.levels > 0)

    def inputs(self, cells: Floats) -> torch.Tensor:
        """The units, the mask, and for each number a ramp between each two of its quantiles, to follow thresholds."""
        ramps = [
            np.nan_to_num(np.clip((cells[:, [column]] - knots[:-1]) / np.diff(knots), 0, 1) - 0.5)
            for column, knots in zip(self.continuous, self.knots, strict=True)
        ]
        return tensor(np.hstack([self.read.encode(cells), np.isfinite(cells), *ramps], dtype=np.float32))

    def losses(self, output: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
        """For each target column, the squared error of a number or the cross-entropy of a category."""
        logits = output.clamp(-LARGEST_LOGIT, LARGEST_LOGIT)
        entropy = (logits.exp() @ self.membership).log() - (logits * truth) @ self.membership
        return torch.where(self.categorical, entropy, (output - truth) ** 2 @ self.membership)


def reconstruct(cells: Floats, levels: Ints, asked: Mask, groups: Ints, options: Options) -> Floats:
    """The estimates of `cells[asked]`."""
    rng = np.random.default_rng(options.seed)
    encoding = Encoding(cells, levels, np.asarray(asked.any(0)))
    rows = rng.permutation(np.flatnonzero(np.isfinite(cells[:, encoding.targets]).any(1)))
    rows = rows[: MAX_TRAINING_INPUTS // len(encoding.input_column)]
    batches = Batches(cells[rows], encoding, options.hidden_share, rng)
    training, checking = _split(groups[rows], options.members, rng)
    snapshots = list(_train(batches, training, options, rng))
    inputs, truth, scored = batches.draw(checking)
    errors = [(encoding.losses(_forward(weights, inputs), truth) * scored).sum((0, 1)) for weights in snapshots]
    best = torch.stack(errors).numpy().argmin(0)
    return predict_asked(lambda some: _predict(snapshots, best, encoding, some), cells, asked[:, encoding.targets])


class Batches:
    """Training batches: rows with some of their cells hidden: always one target, and each other cell by chance."""

    def __init__(self, cells: Floats, encoding: Encoding, hidden_share: float, rng: np.random.Generator) -> None:
        self.encoding, self.hidden_share, self.rng = encoding, hidden_share, rng
        self.inputs = encoding.inputs(cells).numpy()
        self.truth = encoding.written.encode(cells[:, encoding.targets])
        self.scorable = np.isfinite(cells) & encoding.targets

    def draw(self, rows: Ints) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The inputs, the true units, and which target cells are scored; `rows` has a row for each member."""
        scorable = self.scorable[rows]
        chance = self.rng.random(scorable.shape, np.float32)
        hidden = chance < 2 * self.hidden_share * self.rng.random((*rows.shape, 1), np.float32)
        np.put_along_axis(hidden, (chance - scorable).argmin(-1, keepdims=True), True, -1)
        inputs = self.inputs[rows] * ~hidden[..., self.encoding.input_column]
        return tensor(inputs), tensor(self.truth[rows]), tensor((hidden & scorable)[..., self.encoding.targets])


def _split(groups: Ints, members: int, rng: np.random.Generator) -> tuple[list[Ints], Ints]:
    """The rows that each member trains on, and a sample of those that it is kept from."""
    names, group = np.unique(groups, return_inverse=True)
    if len(names) < FOLDS:
        group = np.arange(len(groups))
    folds = min(FOLDS, int(group.max()) + 1)
    fold = rng.permutation(group.max() + 1)[group] % folds
    kept_from = [fold == member % folds for member in range(members)]
    checking = [np.resize(np.flatnonzero(rows), MAX_CHECKING_ROWS) for rows in kept_from]
    return [np.flatnonzero(~rows) for rows in kept_from], np.array(checking)


def _train(batches: Batches, training: list[Ints], options: Options, rng: np.random.Generator) -> Iterator[Weights]:
    """Snapshots of a running mean of the weights, closer together early on, when small tables are at their best."""
    weights = _initial_weights(batches.inputs.shape[1], batches.truth.shape[1], options, rng)
    optimiser = torch.optim.AdamW(weights, options.learning_rate, weight_decay=options.weight_decay, fused=True)
    mean = [weight.detach().clone() for weight in weights]
    stops = set(np.ceil(options.steps * np.linspace(0, 1, SNAPSHOTS + 1) ** 2))
    schedule = np.stack([rng.choice(rows, (options.steps, options.batch)) for rows in training], axis=1)
    for step, rows in enumerate(schedule, start=1):
        inputs, truth, scored = batches.draw(rows)
        optimiser.zero_grad()
        (batches.encoding.losses(_forward(weights, inputs), truth) * scored).mean().backward()
        optimiser.step()
        for average, weight in zip(mean, weights, strict=True):
            average.lerp_(weight.detach(), AVERAGING / (step + AVERAGING - 1))
        if step in stops:
            yield [average.clone() for average in mean]


def _initial_weights(inputs: int, outputs: int, options: Options, rng: np.random.Generator) -> list[torch.Tensor]:
    """The output starts at 0, which is each column's mean."""
    width = options.width
    spreads = [
        ((inputs, width), 0.6 * inputs**-0.5),
        ((1, width), 0.5),
        ((width, width), width**-0.5),
        ((1, width), 0),
        ((width, outputs), 0),
        ((1, outputs), 0),
    ]
    return [tensor(rng.normal(0, spread, (options.members, *shape))).requires_grad_() for shape, spread in spreads]


def _forward(weights: Weights, inputs: torch.Tensor) -> torch.Tensor:
    """All members at once: the first axis is the member."""
    first, first_bias, second, second_bias, last, last_bias = weights
    code = torch.baddbmm(first_bias, inputs, first)
    code = code + silu(torch.baddbmm(second_bias, silu(code), second))
    return torch.baddbmm(last_bias, code, last)


def _predict(snapshots: Sequence[Weights], best: Ints, encoding: Encoding, cells: Floats) -> Floats:
    """The members' mean, with each target column taken from its `best` snapshot."""
    inputs = encoding.inputs(cells).expand(len(snapshots[0][0]), -1, -1)
    output = np.empty((len(cells), len(encoding.membership)))
    for snapshot in np.unique(best):
        units = best[encoding.written.column] == snapshot
        output[:, units] = _forward(snapshots[snapshot], inputs).mean(0).numpy()[:, units]
    return encoding.written.decode(output)
