"""Agents that learn their own features, and other ways than Thompson's to act on draws."""

import functools
import math

from thompsonlab.agents.base import Agent, AnyAgent
from thompsonlab.agents.boosted_trees import BoostedTreeThompson
from thompsonlab.agents.thompson import Thompson
from thompsonlab.errors import InputError, look_up, require_range
from thompsonlab.models.regression.glm import GLM
from thompsonlab.registry.problem import BanditProblem
from thompsonlab.registry.recipe import SCALES, Recipes
from thompsonlab.samplers.approximate.laplace import Laplace
from thompsonlab.samplers.base import Sampler
from thompsonlab.samplers.conjugate.discounted_beta import DiscountedBeta
from thompsonlab.samplers.gibbs.logistic import PGGibbs
from thompsonlab.samplers.nonlinear.gaussian_process import GaussianProcess
from thompsonlab.samplers.nonlinear.neural_langevin import NeuralLangevin
from thompsonlab.samplers.nonlinear.online_neural_linear import OnlineNeuralLinear
from thompsonlab.samplers.nonlinear.sampled_process import SampledProcess
from thompsonlab.samplers.streaming.assumed_density import AssumedDensity

COVARIANCE_CELLS = 620_000  # of all arms, which sets the time of a step
BASIS_SIZES = 32, 384

AGENTS = Recipes()
SAMPLERS: dict[str, type[Sampler]] = {"assumed-density": AssumedDensity}


@AGENTS.add("gp-ts", SCALES)
def _gp_ts(
    problem: BanditProblem,
    scale: float = 1.0,
    size: int = 0,
    sampler: str = "assumed-density",
    optimism: float = 0.0,
) -> Agent:
    """Thompson sampling from a Gaussian process on raw features."""
    apart, (fewest, most) = per_arm(problem), BASIS_SIZES
    room = math.isqrt(COVARIANCE_CELLS // (problem.spec.arms if apart else 1)) // fewest * fewest
    size = size or min(max(room, fewest), most)
    others = {"assumed-density": None, "laplace": Laplace(GLM()), "pg-gibbs": PGGibbs(GLM(), 5)}
    inner = look_up("sampler", sampler, others)
    if optimism and inner is not None:
        raise InputError(f"optimism needs each arm's sd, which {sampler} does not keep; drop one.")
    clicks = problem.spec.outcome == "binary"
    process = GaussianProcess(clicks, apart, size, optimism=optimism, restarts=inner is None)
    return Thompson(process if inner is None else SampledProcess(process, inner), scale)


@AGENTS.add("neural-linear-ts", SCALES)
def _neural_linear_ts(
    problem: BanditProblem, scale: float = 0.5, width: int = 64, learning_rate: float = 0.003
) -> Agent:
    """Thompson sampling on the last layer of a network that learns the features as it plays."""
    return Thompson(OnlineNeuralLinear(per_arm(problem), width, learning_rate=learning_rate), scale)


@AGENTS.add("neural-langevin-ts", {"temperature": (0.001, 0.01, 0.1, 1.0)})
def _neural_langevin_ts(
    problem: BanditProblem, temperature: float = 0.01, width: int = 64, learning_rate: float = 0.002
) -> Agent:
    """The best arm of a network that takes Langevin steps."""
    return Thompson(NeuralLangevin(per_arm(problem), width, 2, learning_rate, temperature))


@AGENTS.add("tree-ts", {"scale": (0.5, 1.0, 2.0, 4.0)}, needs="no propensities")
def _tree_ts(
    problem: BanditProblem, scale: float = 1.0, trees: int = 50, depth: int = 6
) -> AnyAgent:
    """Thompson sampling from the leaves of boosted trees."""
    require_range("scale", scale, 0)
    require_range("trees", trees, 1, 10_000)
    require_range("depth", depth, 1, 30)
    settings = {"per_arm": per_arm(problem), "scale": scale, "trees": trees, "depth": depth}
    return functools.partial(BoostedTreeThompson, **settings)  # type: ignore[arg-type]


@AGENTS.add("assumed-density-ts", SCALES)
def _assumed_density_ts(problem: BanditProblem, scale: float = 1.0) -> Agent:
    """Thompson sampling from one moment-matching update a row."""
    return Thompson(AssumedDensity(problem.regression()), scale)


@AGENTS.add("discounted-ts", {"half_life": (50.0, 200.0, 800.0, 3200.0)}, needs="fixed arms")
def _discounted_ts(problem: BanditProblem, half_life: float = 200.0) -> Agent:
    """Thompson sampling on counts that fade, for rates that drift."""
    return Thompson(DiscountedBeta(half_life))


def per_arm(problem: BanditProblem) -> bool:
    """Whether the arms are to be learned about apart. Not if they have features of their own."""
    spec = problem.spec
    alike = spec.fixed_arms and spec.context == spec.features
    return alike or getattr(problem.model, "per_arm", spec.fixed_arms)
