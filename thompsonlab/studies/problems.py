"""The built-in problems, and the problem that a labelled table poses."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import scipy

from thompsonlab.data.labelled import Labelled
from thompsonlab.errors import look_up
from thompsonlab.evaluation.quality import own_models
from thompsonlab.evaluation.quality.problem import Problem
from thompsonlab.models.base import Arms, Feedback, Spec
from thompsonlab.models.rates.beta_bernoulli import BetaBernoulli
from thompsonlab.models.rates.beta_mixture import BetaMixture
from thompsonlab.models.regression.gaussian_prior import GaussianPrior
from thompsonlab.models.regression.glm import GLM
from thompsonlab.registry.models import FAMILIES

SLATES, SLATE_SIZE = 40, 20


def regression(
    name: str, about: str, table: Labelled, prior_sd: float = 1.0, family: str = "bernoulli"
) -> Problem:
    """A GLM on these rows. The arms to choose among are slates of them, picked at random."""
    named = look_up("family", family, FAMILIES)
    model = GLM(named.build(range(len(table.classes))), GaussianPrior(sd=prior_sd))
    count, features = table.features.shape
    single, arms = bool((table.trials <= 1).all()), min(SLATE_SIZE, count)
    columns = [np.asarray(part, float) for part in (table.features, table.rewards, table.trials)]
    rng = np.random.default_rng(0)
    offered = np.array([rng.choice(count, arms, replace=False) for _ in range(SLATES)])
    about += f" The family is {family}, and each weight's prior sd is {prior_sd:g}."
    if table.classes:
        values = ", ".join(f"{place} for {label}" for place, label in enumerate(table.classes))
        about += f" The categories are numbered, and valued, {values}."
    return Problem(
        name=name,
        about=about,
        model=model,
        spec=Spec(arms, features, count, count, None, named.outcome, single, fixed_arms=False),
        rows=Feedback(*jax.device_put([np.zeros(count, np.int32), *columns]), single=single),  # type: ignore[misc]
        names=(names := model.family.parameter_names(table.names)),
        labels={"feature": names},
        slates=Arms(*jax.device_put([table.features[offered], np.ones(offered.shape, bool)])),
    )


def well_behaved(prior_sd: float = 1.0) -> Problem:
    """1,000 rows, 10 weights and clicks about half of the time: nearly a Gaussian posterior."""
    return _simulated("well-behaved", well_behaved, _normal(1000, 9), 0.4, 0.0, prior_sd)


def rare_clicks(prior_sd: float = 1.0) -> Problem:
    """1,000 rows, 25 weights and about 3% clicks: a skewed posterior, slow for PG Gibbs."""
    return _simulated("rare-clicks", rare_clicks, _normal(1000, 24), 0.2, -4.0, prior_sd)


def separation(prior_sd: float = 5.0) -> Problem:
    """40 rows that one feature splits perfectly, so that only the prior bounds its weight."""
    features = _normal(40, 1)
    return _logistic("separation", separation, features, features[:, 0] > 0, prior_sd)


def correlated(prior_sd: float = 1.0) -> Problem:
    """1,000 rows of 9 features with a correlation of 0.99: a long, thin posterior."""
    common, own = np.split(_normal(1000, 10), [1], axis=1)
    features = np.sqrt(0.99) * common + np.sqrt(0.01) * own
    return _simulated("correlated", correlated, features, 0.4, 0.0, prior_sd)


def wide(prior_sd: float = 1.0) -> Problem:
    """500 rows and 100 weights, where approximations that look fine in two dimensions drift."""
    return _simulated("wide", wide, _normal(500, 99), 0.2, 0.0, prior_sd)


def two_peaked() -> Problem:
    """Four arms whose rates are either low or high, with too few outcomes to tell which."""
    clicks, trials = jnp.array([0.0, 1, 2, 2]), jnp.array([0.0, 2, 4, 5])
    about = (
        f"{two_peaked.__doc__} Each rate's prior is ½ Beta(4.125, 22.875) + ½ Beta(22.875, 4.125). "
        "The explicit samplers draw the rates' logits. PS-AR generates the rest of each arm's 500 "
        "outcomes from the same prior's predictive distribution."
    )
    return Problem(
        name="two-peaked",
        about=about,
        model=BetaBernoulli(BetaMixture.of([4.125, 22.875], [22.875, 4.125])),
        spec=Spec(arms=4, features=0, horizon=500, capacity=4),
        rows=Feedback(jnp.arange(4), jnp.zeros((4, 0)), clicks, trials),
        names=[f"rate[{arm}]" for arm in range(4)],
        view=jax.nn.sigmoid,
        arms=range(4),
    )


def funnel() -> Problem:
    """Neal's funnel: nine parameters whose sd is set by a tenth. It tests the centring."""

    def exact(rng: np.random.Generator, count: int) -> np.ndarray:
        """With no data, the fitted centring is the non-centred form: v, and x over its sd."""
        return rng.normal(size=(count, 10)) * np.r_[3, np.ones(9)]

    about = f"{funnel.__doc__} v is N(0, 3²), and each x is N(0, exp v). There are no data."
    problem = own_models.from_numpyro(_funnel)
    return dataclasses.replace(problem, name="funnel", about=about, exact=exact)


def _funnel() -> None:
    import numpyro
    from numpyro.distributions import Normal

    v = numpyro.sample("v", Normal(0, 3))
    numpyro.sample("x", Normal(0, jnp.exp(v / 2)).expand([9]))


def _normal(rows: int, columns: int) -> np.ndarray:
    return np.random.default_rng(1).normal(size=(rows, columns))


def _simulated(
    name: str, maker: object, features: np.ndarray, sd: float, intercept: float, prior_sd: float
) -> Problem:
    rng = np.random.default_rng(2)
    rates = scipy.special.expit(features @ rng.normal(0, sd, features.shape[1]) + intercept)
    return _logistic(name, maker, features, rng.random(len(rates)) < rates, prior_sd)


def _logistic(
    name: str, maker: object, features: np.ndarray, clicked: np.ndarray, prior_sd: float
) -> Problem:
    ones = np.ones(len(features))
    names = (*(f"x{column + 1}" for column in range(features.shape[1])), "intercept")
    table = Labelled(np.column_stack([features, ones]), names, clicked * ones, ones)
    return regression(name, f"Simulated: {maker.__doc__}", table, prior_sd)


PROBLEMS: dict[str, Callable[..., Problem]] = {
    "well-behaved": well_behaved,
    "rare-clicks": rare_clicks,
    "separation": separation,
    "correlated": correlated,
    "wide": wide,
    "two-peaked": two_peaked,
    "funnel": funnel,
}
