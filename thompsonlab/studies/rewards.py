"""Studies whose rewards are real numbers, counts or categories: synthetic, or from a table."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.data.class_values import Values, class_values
from thompsonlab.data.labelled import Labelled, read_labelled, standardized
from thompsonlab.data.table import Source
from thompsonlab.environments.base import all_available
from thompsonlab.environments.rewards import MixtureArms, ModelArms, ValuedRows
from thompsonlab.errors import InputError, require_range
from thompsonlab.evaluation.comparison.study import Study
from thompsonlab.models.base import Feedback, Spec
from thompsonlab.models.outcomes import Outcome
from thompsonlab.models.regression.categorical import Categorical
from thompsonlab.models.regression.families import Poisson
from thompsonlab.models.regression.glm import GLM
from thompsonlab.models.regression.unknown_noise import UnknownNoise
from thompsonlab.registry.lineup import Lineup
from thompsonlab.registry.recipe import with_defaults
from thompsonlab.runtime.programs import program
from thompsonlab.samplers.history import History
from thompsonlab.samplers.newton import fit_posterior
from thompsonlab.studies.logistic import MOST_FEATURES, check_sizes

LINEAR = "linear-ts-unknown-noise"
AGENTS: dict[Outcome, Lineup] = {
    "real": (LINEAR, "linear-ts", "laplace-ts", "glm-ucb", "greedy", "random"),
    "count": ("laplace-ts", "laplace-ts-diagonal", LINEAR, "glm-ucb", "greedy", "random"),
    "category": {
        "pg-ts": {"steps": 10},
        **{name: name for name in ("laplace-ts", "top-category-ts", LINEAR, "greedy", "random")},
    },
}
# For each number of arms, the probability that an arm's slope is 0, 1, 2, 3 or 4.
MIXTURES: dict[int, list[list[float]]] = {
    2: [[0, 0.5, 0.5, 0, 0], [0.3, 0, 0, 0.7, 0]],
    3: [[0, 1, 0, 0, 0], [0, 0.5, 0.5, 0, 0], [0.3, 0, 0, 0.6, 0.1]],
}
MOST_FITTED = 20_000  # rows behind the fit that intervals are checked against


def linear(
    data: Source | None = None,
    reward: str | None = None,
    arms: int = 20,
    features: int | list[str] | None = None,
) -> Study:
    """Real rewards with noise of unknown size. Synthetic, or yours with --data and --reward."""
    if (rows := _read(data, reward, features, "real")) is None:
        about = (
            "Rewards follow a linear regression. Each run draws the noise's variance σ² from "
            "inverse-Gamma(3, 2), and the weights from N(0, σ² I)."
        )
        return _synthetic("linear", about, GLM(UnknownNoise(3.0, 2.0)), "real", arms, features)
    about = f"Your table, with “{reward}” as the reward, in standard deviations from its mean."
    model, values = GLM(UnknownNoise()), standardized(rows.rewards)
    return replace(_from_rows("linear", about, model, "real", arms, rows, values), model=None)


def poisson(
    data: Source | None = None,
    reward: str | None = None,
    arms: int = 20,
    features: int | list[str] | None = None,
) -> Study:
    """Rewards that are counts. Synthetic, or yours with --data and --reward."""
    if (rows := _read(data, reward, features, "count")) is None:
        about = "Counts follow a Poisson regression whose weights each run draws from N(0, I)."
        return _synthetic("poisson", about, GLM(Poisson()), "count", arms, features)
    about = f"Your table, with the counts in “{reward}” as the reward."
    study = _from_rows("poisson", about, GLM(Poisson()), "count", arms, rows, rows.rewards)
    return replace(study, model=None)


def categorical(
    data: Source | None = None,
    reward: str | None = None,
    values: Values | None = None,
    correlation: float | None = None,
    arms: int = 20,
    features: int | list[str] | None = None,
) -> Study:
    """Skip, click or buy, each with a value. Or yours, with --data, --reward and --values."""
    usual = {"correlation": 0.9 if data is None else 0.5}
    given = {} if correlation is None else {"correlation": correlation}
    tie = with_defaults("option", usual, given)["correlation"]
    if (rows := _read(data, reward, features, "category")) is not None:
        about = f"Your table, with the classes of “{reward}” as the outcome."
        return replace(_from_classes("categorical", about, rows, values, tie, arms), autoscale=True)
    skip, click, buy = class_values(("skip", "click", "buy"), values or "click=0.01,buy=1").tolist()
    family = Categorical((skip, click, buy), tie, (0.89, 0.1, 0.01))
    about = (
        f"A user skips, clicks or buys, worth {skip:g}, {click:g} and {buy:g}, by a softmax "
        "regression around base rates of 89%, 10% and 1%. Each run draws the weights of clicking "
        f"and of buying from N(0, I), with a correlation of {tie:g} between the two."
    )
    return _synthetic("categorical", about, GLM(family), "category", arms, features)


def wine(values: Values | None = None, arms: int = 5) -> Study:
    """Pick the wine of the most valued of three cultivars. Real data, with no download."""
    from sklearn.datasets import load_wine

    rows = read_labelled(load_wine(as_frame=True).frame, "target", outcome="category")
    about = (
        "The Wine data of Forina and others (UCI repository), as scikit-learn ships it: 13 "
        "chemical measurements, and the cultivar as the class. The classes' values are made up."
    )
    return _from_classes("wine", about, rows, values or {0: 0.25, 1: 1}, 0.5, arms)


def gaussian_mixture(arms: int = 2, intercept: bool = False) -> Study:
    """Two or three arms whose rewards are mixtures of linear regressions."""
    require_range("arms", arms, min(MIXTURES), max(MIXTURES))
    spelled = "; ".join(
        " + ".join(f"{share:g} [{slope}]" for slope, share in enumerate(arm) if share)
        for arm in MIXTURES[arms]
    )
    about = (
        "From Urteaga and Wiggins, “Nonparametric Gaussian Mixture Models for the Multi-Armed "
        "Contextual Bandit”. The context x is uniform on the unit square. With [c] a Gaussian of "
        f"mean c (x₁ + x₂) and variance 1, the arms pay: {spelled}. The task is the same in every "
        "run and not drawn from the prior, so intervals need not cover at their stated rate."
    )
    return Study(
        name="gaussian-mixture",
        about=about,
        environment=MixtureArms(np.array(MIXTURES[arms]), intercept),
        model=GLM(UnknownNoise(), per_arm=True),
        agents=("mixture-ts", LINEAR, "greedy", "random"),
        unit="units of reward",
    )


def _read(
    data: Source | None, reward: str | None, features: Any, outcome: Outcome
) -> Labelled | None:
    """The user's table, if one is asked for."""
    if data is None and reward is None:
        return None
    if data is None or reward is None:
        raise InputError("To play on your own table, give both --data FILE and --reward COLUMN.")
    if isinstance(features, int):
        raise InputError(f"features is {features}; for a table, give the names of its columns.")
    return read_labelled(data, reward, features=features, outcome=outcome)


def _from_classes(
    name: str, about: str, rows: Labelled, given: Values | None, correlation: float, arms: int
) -> Study:
    values = class_values(rows.classes, given)
    distinct = np.unique(values)
    paid = ", ".join(
        f"{name} pays {value:g}" for name, value in zip(rows.classes, values, strict=True)
    )
    about += f" Class {paid}."
    if len(distinct) < len(values):
        about += " Classes that pay alike count as one; set them a little apart to keep them both."
    model = GLM(Categorical(distinct.tolist(), correlation))
    return _from_rows(name, about, model, "category", arms, rows, values[rows.rewards.astype(int)])


def _synthetic(
    name: str, about: str, model: GLM, outcome: Outcome, arms: int, features: Any
) -> Study:
    given = {} if features is None else {"features": features}
    features = with_defaults("option", {"features": 10}, given)["features"]
    _check_model(model, arms, features)
    offer = f"Each round offers {arms} new arms with {features} features, the first an intercept."
    return _study(name, f"{offer} {about}", ModelArms(model, outcome, arms, features), model)


def _from_rows(
    name: str,
    about: str,
    model: GLM,
    outcome: Outcome,
    arms: int,
    rows: Labelled,
    values: np.ndarray,
) -> Study:
    _check_model(model, arms, len(rows.names))
    fitted = np.asarray(_fitted(model, outcome, rows.features, values))
    about += (
        f" Each round offers {arms} of the {len(values):,} rows at random, and regret counts "
        "against the best of them. No row's true mean is known, so intervals are checked against "
        f"the model's fit to the table (to at most {MOST_FITTED:,} evenly spaced rows)."
    )
    return _study(name, about, ValuedRows(rows.features, values, fitted, outcome, arms), model)


def _study(name: str, about: str, environment: ModelArms | ValuedRows, model: GLM) -> Study:
    return Study(
        name=name,
        about=about,
        environment=environment,
        model=model,
        agents=AGENTS[environment.outcome],
        runs=64,
        unit="counts" if environment.outcome == "count" else "units of reward",
    )


@program
def _fitted(model: GLM, outcome: Outcome, features: np.ndarray, values: np.ndarray) -> Array:
    """Each row's mean reward at the posterior's mode."""
    kept = slice(None, None, -(-len(values) // MOST_FITTED))
    ones = jnp.ones(len(values[kept]))
    rows = Feedback(0 * ones, jnp.asarray(features[kept]), jnp.asarray(values[kept]), ones)
    spec = Spec(1, features.shape[1], len(ones), len(ones), outcome=outcome, single=True)
    fit = fit_posterior(model, History.empty(spec).append(rows), model.prior_centre(spec))
    return model.mean_reward(fit.mode, all_available(jnp.asarray(features)))


def _check_model(model: GLM, arms: int, features: int) -> None:
    check_sizes(arms, features)
    parameters = len(model.family.parameter_names([""] * features))
    require_range("The number of the model's parameters", parameters, 1, MOST_FEATURES)
