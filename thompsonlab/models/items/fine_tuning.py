"""Training a text encoder and its head together, through the sequence loss."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import equinox as eqx
import jax
import numpy as np
import optax
import pandas as pd
from jax import Array

from thompsonlab.errors import require_positive, require_range
from thompsonlab.models.items.text_encoder import BATCH_SIZE, POOLINGS, TextEncoder, by_length
from thompsonlab.models.sequence.base import SequenceModel
from thompsonlab.models.sequence.layers import split_trainable
from thompsonlab.models.sequence.past_arms import PastArms
from thompsonlab.models.sequence.training import Trained, sequence_loss
from thompsonlab.runtime.keys import root_key
from thompsonlab.runtime.progress import progress_bar

BATCH = 32
SORTED_BATCHES = 16  # shuffled items are sorted by length this many batches at a time


@dataclass(frozen=True)
class FineTuning:
    """How to fine-tune.

    Attributes:
        epochs: Passes over the items. The one that does best on held-out items is kept.
        learning_rate: The encoder's, at the peak of a schedule that rises and then falls to zero.
        head_learning_rate: The head's learning rate.
    """

    epochs: int = 1
    learning_rate: float = 3e-5
    head_learning_rate: float = 1e-4

    def __post_init__(self) -> None:
        require_range("The number of epochs", self.epochs, 1, 1000)
        require_positive("learning_rate", self.learning_rate)


def fine_tune(
    encoder: TextEncoder,
    head: SequenceModel,
    past: PastArms,
    texts: Sequence[str],
    split: Sequence[np.ndarray],
    plan: FineTuning,
    seed: int = 0,
    length: int = 500,
) -> tuple[TextEncoder, Trained[SequenceModel]]:
    """A tuned copy of the encoder, and its head. JAX's gradient is handed back to torch.

    Args:
        encoder, head: Where to start: best with the head trained on the frozen encoder.
        past: Items whose attributes begin with their text's embedding, which is made afresh.
        texts: Their texts.
        split: The positions of the items to learn from, and of those held out.
        plan: The epochs and learning rates.
        seed: Seeds the batches and resamples.
        length: The longest resampled sequence, for heads that resample.
    """
    torch, (training, held_out) = encoder.torch, split
    encoder = copy.copy(encoder)
    network = encoder.network = copy.deepcopy(encoder.network)  # dropout stays off, as in use
    steps = plan.epochs * math.ceil(len(training) / BATCH)
    encoder_optimiser = torch.optim.AdamW(network.parameters(), plan.learning_rate, fused=True)
    scheduler = torch.optim.lr_scheduler.LambdaLR(
        encoder_optimiser, lambda i: min(10 * (i + 1), steps - i) / steps
    )
    weights, rest = split_trainable(head)
    head_optimiser = optax.adamw(plan.head_learning_rate)
    head_state = head_optimiser.init(weights)
    key, generator = root_key(seed, "tuning"), np.random.default_rng(seed)

    def embedded(rows: np.ndarray) -> Any:
        return encoder.pooled([texts[row] for row in rows])[:, POOLINGS.index(encoder.pooling)]

    def held_out_loss() -> float:
        batches = by_length([texts[row] for row in held_out], BATCH_SIZE)
        with torch.inference_mode():
            vectors = torch.cat([embedded(held_out[batch]) for batch in batches]).cpu().numpy()
        rows = past.rows(held_out[np.concatenate(batches)])
        return float(_loss((weights, vectors), rest, rows, key, length))

    curve = [(math.nan, held_out_loss())]
    best_epoch, best = 0, (weights, copy.deepcopy(network.state_dict()))
    with progress_bar("Fine-tuning the encoder", steps) as advance:
        for epoch in range(1, plan.epochs + 1):
            total = 0.0
            for rows in _batches(generator, training, texts):
                vectors = embedded(rows)
                at = weights, vectors.detach().cpu().numpy()
                resample = jax.random.fold_in(key, scheduler.last_epoch)
                loss, (head_gradient, embedding_gradient) = _loss_and_gradients(
                    at, rest, past.rows(rows), resample, length
                )
                encoder_optimiser.zero_grad()
                vectors.backward(torch.tensor(np.array(embedding_gradient), device=vectors.device))
                torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
                encoder_optimiser.step()
                scheduler.step()
                updates, head_state = head_optimiser.update(head_gradient, head_state, weights)
                weights = optax.apply_updates(weights, updates)
                total += float(loss) * len(rows)
                advance(1)
            curve.append((total / len(training), held_out_loss()))
            if curve[-1][1] < curve[best_epoch][1]:
                best_epoch, best = epoch, (weights, copy.deepcopy(network.state_dict()))
    encoder_optimiser.zero_grad()
    network.load_state_dict(best[1])
    table = pd.DataFrame(curve, columns=["training", "validation"]).rename_axis("epoch")
    return encoder, Trained(eqx.combine(best[0], rest), table, best_epoch)


def _batches(
    generator: np.random.Generator, rows: np.ndarray, texts: Sequence[str]
) -> list[np.ndarray]:
    size = SORTED_BATCHES * BATCH
    pools = np.split(generator.permutation(rows), range(size, len(rows), size))
    batches = [pool[part] for pool in pools for part in by_length([texts[r] for r in pool], BATCH)]
    return [batches[place] for place in generator.permutation(len(batches))]


@eqx.filter_jit
def _loss(at: tuple[Any, Array], rest: Any, rows: PastArms, key: Array, length: int) -> Array:
    weights, vectors = at
    attributes = jax.numpy.concat([vectors, rows.attributes[:, vectors.shape[1] :]], axis=1)
    rows = rows._replace(attributes=attributes)
    return sequence_loss(eqx.combine(weights, rest), rows, key, length).mean()


_loss_and_gradients = eqx.filter_jit(jax.value_and_grad(_loss))
