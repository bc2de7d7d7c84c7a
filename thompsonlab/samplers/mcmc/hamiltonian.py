"""NumPyro's Hamiltonian kernels, carried on from round to round."""

import abc
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.errors import require_range
from thompsonlab.models.base import Spec
from thompsonlab.samplers.base import Info
from thompsonlab.samplers.history import log_posterior
from thompsonlab.samplers.markov import Chain
from thompsonlab.samplers.mcmc.self_tuning import SelfTuningSampler, Tuning


class Moments(NamedTuple):
    """Running means and variances, each (2, parameters): of positions, and of gradients."""

    mean: Array
    variance: Array

    def inverse_mass(self) -> Array:
        """A position's spread over its gradient's size: for independent Gaussians, the variance."""
        tiny = jnp.finfo(self.variance.dtype).tiny
        # On a long, even slope the gradient is large but never varies, so its mean must count.
        gradient_size = jnp.sqrt(self.variance[1] + self.mean[1] ** 2 + tiny)
        return jnp.sqrt(self.variance[0] + tiny) / gradient_size

    def including(self, point: Array, weight: Array) -> "Moments":
        """The moments with this weight on a new point, unless it overflows."""
        gap = point - self.mean
        variance = (1 - weight) * (self.variance + weight * gap**2)
        finite = jnp.isfinite(variance).all(0)
        mean = jnp.where(finite, self.mean + weight * gap, self.mean)
        return Moments(mean, jnp.where(finite, variance, self.variance))


class Hamiltonian(SelfTuningSampler):
    """A NumPyro kernel with a diagonal mass matrix that follows a posterior as it narrows."""

    steps: int = eqx.field(static=True, default=2)
    tuning: int = eqx.field(static=True, default=300)

    @abc.abstractmethod
    def _settings(self, key: Array, step_size: Array) -> tuple[str, dict[str, Any]]:
        """NumPyro's name for the algorithm, and its arguments for one transition."""

    def init(self, key: Array, spec: Spec) -> Chain:
        chain = super().init(key, spec)
        start = jnp.stack([chain.position.ravel(), jnp.zeros(chain.position.size)])
        return chain._replace(kernel=Tuning.start(0.5, Moments(start, jnp.ones_like(start))))

    def transition(self, key: Array, chain: Chain) -> tuple[Chain, Info]:
        from numpyro.infer.hmc import hmc
        from numpyro.infer.util import ParamInfo

        def potential(flat: Array) -> Array:
            return -log_posterior(self.model, chain.history, flat.reshape(chain.position.shape))

        kernel, here = chain.kernel, chain.position.ravel()
        energy, gradient = jax.value_and_grad(potential)(here)  # afresh: data may have arrived
        inverse_mass = kernel.own.inverse_mass()
        # Far out in a tail, where a warm-up may start, only short steps are stable. They say
        # nothing of the step that will suit the posterior, so tuning ignores them.
        stable = 2 / jnp.sqrt(jnp.abs(jnp.sqrt(inverse_mass) * gradient).max(initial=0))
        held_back = self._warming(kernel) & (stable < jnp.exp(kernel.log_step))
        step_size = jnp.where(held_back, stable, jnp.exp(kernel.log_step))
        settings_key, move_key = jax.random.split(key)
        algorithm, settings = self._settings(settings_key, step_size)
        begin, move = hmc(potential, algo=algorithm)
        fixed = {"adapt_step_size": False, "adapt_mass_matrix": False, "trajectory_length": None}
        start = ParamInfo(here, energy, gradient)
        moved = move(
            begin(start, 0, inverse_mass_matrix=inverse_mass, rng_key=move_key, **fixed, **settings)
        )
        weight = (kernel.age < self.tuning) * 6 / (kernel.age + 8)
        moments = kernel.own.including(jnp.stack([moved.z, moved.z_grad]), weight)
        acceptance = jnp.where(held_back, self.acceptance, moved.accept_prob)
        chain = chain._replace(
            position=moved.z.reshape(chain.position.shape),
            kernel=self._tuned(kernel._replace(own=moments), acceptance, eagerness=1.5),
        )
        info = {"diverged": moved.diverging, "gradients": moved.num_steps + 1}
        return chain, info | {"energy": moved.energy}


class NUTS(Hamiltonian):
    """The No-U-Turn sampler (Hoffman and Gelman 2014), by NumPyro's kernel.

    Attributes:
        model: Any differentiable model.
        steps: Trajectories before each draw.
        tuning: The length of a warm-up.
        acceptance: The mean acceptance that tuning aims for. Raise it if transitions diverge.
        depth: A trajectory takes fewer than 2 ** depth leapfrog steps.
    """

    depth: int = eqx.field(static=True, default=10)

    def __check_init__(self) -> None:
        require_range("depth", self.depth, 1, 20)

    def _settings(self, key: Array, step_size: Array) -> tuple[str, dict[str, Any]]:
        return "NUTS", {"step_size": step_size, "max_tree_depth": self.depth}


class HMC(Hamiltonian):
    """Hamiltonian Monte Carlo with a fixed number of leapfrog steps, by NumPyro's kernel.

    Attributes:
        model: Any differentiable model.
        steps: Trajectories before each draw.
        tuning: The length of a warm-up.
        acceptance: The mean acceptance that tuning aims for. Raise it if transitions diverge.
        leapfrog_steps: Their number in a trajectory.
    """

    acceptance: float = 0.9
    leapfrog_steps: int = eqx.field(static=True, default=12)

    def __check_init__(self) -> None:
        require_range("leapfrog_steps", self.leapfrog_steps, 1, 10_000)

    def _settings(self, key: Array, step_size: Array) -> tuple[str, dict[str, Any]]:
        # A trajectory of fixed length can be a whole orbit in some direction, and never move in it.
        jitter = jax.random.uniform(key, minval=0.4)
        return "HMC", {"step_size": step_size * jitter, "num_steps": self.leapfrog_steps}
