"""PS-AR with users' contexts, for clicks, counts and graded or real rewards."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.errors import InputError, require_range
from thompsonlab.models.base import Arms, Feedback, Spec
from thompsonlab.models.sequence.base import attributes_of
from thompsonlab.models.sequence.contextual import CLIP_SDS
from thompsonlab.models.sequence.regression import Encoding, Memory, RegressionNN
from thompsonlab.samplers.base import Info, Sampler
from thompsonlab.samplers.generative.contextual_ps_ar import MOST_USERS

USUAL_USERS, SWEEPS = 64, 4
CUT_OFF = (
    f"rows with a feature over {CLIP_SDS:g} sds from the contexts that the model was trained on, "
    "which it cut off there; train it on users like these"
)


class SequenceMemories(NamedTuple):
    """Each sequence's attributes and outcomes so far, as the model reads them.

    `cut_off` counts the rows that had a feature beyond the model's range.
    """

    encodings: Encoding
    memories: Memory
    cut_off: Array


class RegressionPSAR(Sampler):
    """Generate each arm's outcomes for future users, and act on the regression that they complete.

    The first `users` outcomes are generated one after another. What all later ones would add to the
    regression is one Gaussian draw, by the martingale central limit theorem. So a draw needs no
    horizon, and its cost does not grow with the data.

    Attributes:
        model: A trained `RegressionNN`.
        users: How many outcomes of each arm are generated one at a time.
        shared: All arms' outcomes form one sequence, as when the arms share their weights.
        attributes: (1 or arms, any) In place of the problem's, for a model trained on a prior.

    Raises:
        InputError: If the model is not a `RegressionNN`.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> users = rng.normal(size=(40, 50, 1))
        >>> past = tl.PastArms.from_sequences(users[..., 0] > 0.5, contexts=users)
        >>> tl.RegressionPSAR(tl.RegressionNN(past), users=20).needs_horizon
        False
    """

    model: RegressionNN
    users: int = eqx.field(static=True, default=USUAL_USERS)
    shared: bool = eqx.field(static=True, default=False)
    attributes: np.ndarray | None = None

    quick_draws = 32
    needs_shuffling = True

    def __check_init__(self) -> None:
        if not isinstance(self.model, RegressionNN):
            raise InputError("RegressionPSAR needs a RegressionNN; use PSAR for other models.")
        require_range("users", self.users, 0, MOST_USERS)

    @property
    def uses_attributes(self) -> bool:
        return self.attributes is None

    def init(self, key: Array, spec: Spec) -> SequenceMemories:
        self.model.prior.check(spec)
        if not self.shared:
            spec.require_fixed_arms("A model of one arm's outcomes")
        attributes = attributes_of(spec, self.attributes)[: 1 if self.shared else None]
        memories = jax.vmap(self.model.blank, axis_size=len(attributes))()
        return SequenceMemories(jax.vmap(self.model.encode)(attributes), memories, jnp.int32(0))

    def observe(self, state: SequenceMemories, feedback: Feedback) -> SequenceMemories:
        model, rows = self.model, feedback.cleaned()
        gaussian = model.prior.likelihood.noise_for_each_arm

        def read(memories: Memory, given: tuple[Feedback, Array]) -> tuple[Memory, Array]:
            (row, site), place = given, given[0].arm.astype(int) * (not self.shared)
            encoding, before = jax.tree.map(lambda part: part[place], (state.encodings, memories))
            design, trials = model.prior.design(row.features), None if rows.single else row.trials
            if gaussian:
                after = model.remembered(encoding, before, design, row.rewards, trials)
                after = model.reweighted(after, before.dispersion)
            else:
                after, site = model.revisited(encoding, before, design, row.rewards, trials, site)

            def write(whole: Array, new: Array) -> Array:
                return whole.at[place].set(jnp.where(row.trials > 0, new, whole[place]))

            return jax.tree.map(write, memories, after), site

        def sweep(_: Array, carried: tuple[Memory, Array]) -> tuple[Memory, Array]:
            return jax.lax.scan(read, carried[0], (rows, carried[1]))

        # Rows that come together are read again, so that their order leaves no trace.
        sweeps = 1 if gaussian or len(rows.arm) == 1 else SWEEPS
        start = state.memories, jnp.zeros((len(rows.arm), 2))
        memories = jax.lax.fori_loop(0, sweeps, sweep, start)[0]
        far = jax.vmap(model.prior.is_cut_off)(rows.features) & (rows.trials > 0)
        return state._replace(memories=memories, cut_off=state.cut_off + far.sum(dtype=jnp.int32))

    def draw(self, key: Array, state: SequenceMemories, arms: Arms) -> Array:
        model, (user_key, outcome_key) = self.model, jax.random.split(key)
        designs = jax.random.choice(user_key, model.prior.pool.value, (self.users,))

        def completed(key: Array, encoding: Encoding, memory: Memory) -> Array:
            def extend(memory: Memory, user: tuple[Array, Array]) -> tuple[Memory, None]:
                outcome = model.generated(user[0], encoding, memory, user[1])
                return model.remembered(encoding, memory, user[1], outcome), None

            keys = jax.random.split(key, 1 + self.users)
            memory = jax.lax.scan(extend, memory, (keys[1:], designs))[0]
            later = jax.random.normal(keys[0], memory.shift.shape) @ memory.root
            return model.weights(encoding, memory) + later

        keys = jax.random.split(outcome_key, len(state.memories.shift))
        weights = jax.vmap(completed)(keys, state.encodings, state.memories)
        offered = jax.vmap(model.prior.design)(arms.features)
        predictors = model.prior.level.value + (offered * weights).sum(1)
        return model.prior.likelihood.expected(predictors, jnp.zeros(()))

    def estimate(self, state: SequenceMemories, arms: Arms) -> Array:
        designs, own = jax.vmap(self.model.prior.design)(arms.features), 0
        known = state.encodings, state.memories
        if self.shared:
            known, own = jax.tree.map(lambda part: part[0], known), None  # type: ignore[assignment]
        moments = jax.vmap(self.model.predictor, (own, own, 0))(*known, designs)
        return self.model.prior.likelihood.expected(*moments)

    def predicted_draw(self, state: SequenceMemories, arms: Arms) -> Array:
        return self.estimate(state, arms)

    def diagnostics(self, state: SequenceMemories) -> Info:
        return {CUT_OFF: state.cut_off}
