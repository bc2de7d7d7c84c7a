"""Pre-training a sequence model on past arms, by the sequence loss."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import scipy
from jax import Array

from thompsonlab.errors import InputError, require_positive, require_range
from thompsonlab.models.sequence.layers import split_trainable
from thompsonlab.models.sequence.past_arms import PastArms
from thompsonlab.runtime.executables import Optimisation
from thompsonlab.runtime.keys import root_key
from thompsonlab.runtime.programs import forget_users_code, make_room, program, quick_program
from thompsonlab.runtime.progress import progress_bar

Network = TypeVar("Network")
Loss = Callable[[Any, Any, Array], Array]  # (network, rows, key) to each row's loss

HELD_OUT = 0.2  # the share of arms held out for early stopping, unless others are given
FEW_ARMS = 30  # with fewer validation arms, the best of many epochs is often just the luckiest
SMALL_WORK = 1e9  # epochs times rows times weights, below which compiling takes most of the time
AVERAGED_STEPS = 50  # the weights kept are a moving average over about this many steps


@dataclass(frozen=True)
class Schedule:
    """How to train, with AdamW.

    Attributes:
        epochs: The most passes over the past arms.
        patience: Stop after this many epochs without a better validation loss.
        batch: Arms to a step.
        learning_rate, weight_decay: AdamW's settings.
        length: The longest resampled sequence, for models that resample.
        seed: Seeds the split, the batches and the resamples.
    """

    epochs: int = 1000
    patience: int = 100
    batch: int = 500
    learning_rate: float = 1e-3
    weight_decay: float = 0.01
    length: int = 500
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("epochs", "patience", "batch", "length"):
            require_range(name, getattr(self, name), 1, 10**7)
        require_positive("learning_rate", self.learning_rate)
        require_range("weight_decay", self.weight_decay, 0)


@dataclass(frozen=True)
class Trained(Generic[Network]):
    """A model as it was at its best epoch, and the losses on the way.

    Attributes:
        model: The trained model.
        curve: The mean "training" and "validation" loss of an arm, by epoch. 0 is untrained.
        epoch: The epoch that was kept.
        seconds: The wall time of building and training it, with compiling, if a study trained it.
    """

    model: Network
    curve: pd.DataFrame
    epoch: int
    seconds: float = math.nan


class Trainable(Protocol):
    """A model that scores itself on one past arm, as `SequenceModel.loss` does."""

    def loss(self, key: Array, arm: PastArms, length: int) -> Array: ...


Sequential = TypeVar("Sequential", bound=Trainable)


def train(
    model: Sequential, past: PastArms, validation: PastArms | None = None, **schedule: Any
) -> Trained[Sequential]:
    """Minimise the sequence loss, and keep the epoch that does best on validation arms.

    With fewer than 30 of those, the model stays untrained unless they clearly favour training.

    Args:
        model: Any sequence model with weights.
        past: The arms to learn from.
        validation: Other arms. By default, a random fifth of `past` is held out.
        **schedule: Any of `Schedule`'s settings.

    Returns:
        The network at its best epoch, that epoch, and the curve of its losses.

    Raises:
        InputError: If a setting is out of range, or there are fewer than two past arms.

    Examples:
        >>> past = tl.PastArms.from_counts(np.arange(50), np.full(50, 100), np.arange(50))
        >>> trained = tl.train(tl.BetaBernoulliNN(past), past, epochs=50)
        >>> bool(trained.curve["validation"].min() < trained.curve["validation"][0])
        True
    """
    plan = Schedule(**schedule)
    if validation is None:
        past, validation = held_out(past, plan.seed)
    length = min(plan.length, math.ceil(past.tallies.sum(1).max()))
    loss = jax.tree_util.Partial(sequence_loss, length=length)
    trained = minimise(loss, model, past, validation, plan)
    if validation.arms < FEW_ARMS:
        given = jax.tree.map(jnp.asarray, validation), root_key(plan.seed, "few arms")
        before, after = (_losses(loss, *split_trainable(m), *given) for m in (model, trained.model))
        if not _clearly_positive(np.asarray(before) - np.asarray(after)):
            return Trained(model, trained.curve, 0)
    return trained


def as_built(model: Network, *_: Any, **__: Any) -> Trained[Network]:
    """In place of `train`, for a model that is kept as it was built."""
    return Trained(model, pd.DataFrame(columns=["training", "validation"]), 0)


def held_out(past: PastArms, seed: int) -> tuple[PastArms, PastArms]:
    """The arms to train on, and a random fifth of them set aside for validation."""
    if past.arms < 2:
        raise InputError("The history has only row 1; training needs at least two past arms.")
    order = np.random.default_rng(seed).permutation(past.arms)
    held = math.ceil(HELD_OUT * past.arms)
    return past.rows(order[held:]), past.rows(order[:held])


def sequence_loss(model: Trainable, past: PastArms, key: Array, length: int = 500) -> Array:
    """(arms,) Each arm's term of the sequence loss, in nats. Differentiable in the attributes."""
    keys = jax.random.split(key, past.arms)
    return jax.vmap(model.loss, (0, 0, None))(keys, jax.tree.map(jnp.asarray, past), length)


def minimise(
    loss: Loss, network: Network, rows: Any, validation: Any, schedule: Schedule
) -> Trained[Network]:
    """Train any network on any pytree of rows, stopping early on the validation rows."""
    make_room()
    forget_users_code()
    weights, rest = split_trainable(network)
    rows, validation = jax.device_put((rows, validation))
    key, validation_key = (root_key(schedule.seed, use) for use in ("training", "validation"))
    rates = np.array([schedule.learning_rate, schedule.weight_decay], float)
    carried = _initial_state(weights)
    best, best_epoch = weights, 0
    sizes = len(jax.tree.leaves(rows)[0]), sum(part.size for part in jax.tree.leaves(weights))
    level: Optimisation = "light" if schedule.epochs * math.prod(sizes) < SMALL_WORK else "full"
    checking = rest, validation, validation_key
    losses = _losses.compiled(loss, weights, *checking, level=level)
    one_epoch = _epoch.compiled(loss, carried, rest, rows, key, rates, schedule.batch, level=level)

    def validated(weights: Any) -> float:
        # The same resamples every time, so that their noise cancels between epochs.
        return float(np.asarray(losses(loss, weights, *checking)).mean())

    curve = [(math.nan, validated(weights))]
    with progress_bar(f"Training {type(network).__name__}", schedule.epochs) as advance:
        for epoch in range(1, schedule.epochs + 1):
            carried, key, trained = one_epoch(loss, carried, rest, rows, key, rates, schedule.batch)
            checked = validated(carried[1])
            curve.append((float(trained), checked))
            if checked < curve[best_epoch][1]:
                best, best_epoch = carried[1], epoch
            advance(1)
            if epoch - best_epoch >= schedule.patience:
                break
        advance(schedule.epochs - epoch)
    if not best_epoch and not math.isfinite(curve[-1][1]):
        raise InputError("Training diverged before it improved anything; lower learning_rate.")
    table = pd.DataFrame(curve, columns=["training", "validation"]).rename_axis("epoch")
    return Trained(eqx.combine(best, rest), table, best_epoch)


def _clearly_positive(gains: np.ndarray) -> bool:
    """Whether the mean is above 0, by a one-sided t-test at 2.5%."""
    dof = len(gains) - 1
    return dof > 0 and gains.mean() * dof**0.5 > scipy.special.stdtrit(dof, 0.975) * gains.std()


@quick_program
def _initial_state(weights: Any) -> Any:
    import optax

    return weights, weights, optax.adamw(1.0).init(weights)


@program
def _losses(loss: Loss, weights: Any, rest: Any, rows: Any, key: Array) -> Array:
    return loss(eqx.combine(weights, rest), rows, key)


@program
def _epoch(
    loss: Loss, carried: Any, rest: Any, rows: Any, key: Array, rates: Array, batch: int
) -> tuple[Any, Array, Array]:
    """One pass in a random order. Gives `carried`, the next epoch's key and the mean loss.

    `carried` is the weights, their average and AdamW's state.
    """
    import optax

    count = len(jax.tree.leaves(rows)[0])
    steps, batch = max(count // batch, 1), min(batch, count)
    order_key, loss_key, next_key = jax.random.split(key, 3)
    batches = jax.random.permutation(order_key, count)[: steps * batch].reshape(steps, batch)
    optimiser = optax.adamw(rates[0], weight_decay=rates[1])

    def step(carried: Any, given: tuple[Array, Array]) -> tuple[Any, Array]:
        (weights, average, optimiser_state), (chosen, key) = carried, given
        minibatch = jax.tree.map(lambda part: part[chosen], rows)
        value, gradients = jax.value_and_grad(
            lambda at: _losses(loss, at, rest, minibatch, key).mean()
        )(weights)
        updates, optimiser_state = optimiser.update(gradients, optimiser_state, weights)
        weights = optax.apply_updates(weights, updates)
        average = optax.incremental_update(weights, average, 1 / AVERAGED_STEPS)
        return (weights, average, optimiser_state), value

    carried, values = jax.lax.scan(step, carried, (batches, jax.random.split(loss_key, steps)))
    return carried, next_key, values.mean()
