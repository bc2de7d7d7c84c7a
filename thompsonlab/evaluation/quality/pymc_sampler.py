"""PyMC's NUTS on PyMC's own statement of each model. It shares no arithmetic with the rest."""

import dataclasses
import logging
import warnings
from typing import Any

import numpy as np

from thompsonlab.errors import InputError, import_extra
from thompsonlab.evaluation.quality.chains import Effort, Stopwatch
from thompsonlab.evaluation.quality.own_draws import read_draws
from thompsonlab.evaluation.quality.problem import Draws, Problem
from thompsonlab.models.base import Feedback
from thompsonlab.models.rates.beta_bernoulli import BetaBernoulli
from thompsonlab.models.regression import links
from thompsonlab.models.regression.categorical import Categorical
from thompsonlab.models.regression.families import Bernoulli, Gaussian, Poisson
from thompsonlab.models.regression.glm import GLM
from thompsonlab.models.regression.unknown_noise import UnknownNoise

ABOUT = "PyMC's NUTS, on its own statement of the model: an independent check, for `audit`."
TUNING = 1000


def pymc_model(problem: Problem) -> Any:
    """The problem as a `pymc.Model`. Refuses a model that has no statement here."""
    pm = import_extra("pymc", "pymc")
    if problem.pymc_model is not None:
        return problem.pymc_model
    with pm.Model() as stated:
        if isinstance(problem.model, BetaBernoulli):
            _rates(pm, problem.model, problem.rows, problem.spec.arms)
        elif isinstance(problem.model, GLM) and not problem.model.per_arm:
            _regression(pm, problem.model, problem.rows)
        else:
            raise InputError("PyMC has no statement of this model; use nuts, or write it in PyMC.")
    return stated


def run_pymc(stated: Any, problem: Problem, seed: int, effort: Effort) -> Draws:
    """Sample in this process: JAX is not safe to fork."""
    pm, logger = import_extra("pymc", "pymc"), logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.CRITICAL)  # the verdict says what its warnings would
    try:
        with Stopwatch() as whole, warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore", RuntimeWarning)
            found = pm.sample(
                effort.length,
                tune=TUNING,
                chains=effort.chains,
                cores=1,
                nuts_sampler="pymc",
                target_accept=0.9,
                random_seed=seed,
                progressbar=False,
                compute_convergence_checks=False,
                model=stated,
            )
    finally:
        logger.setLevel(level)
    seconds = float(found.posterior.attrs["sampling_time"])
    if "audited" in stated.named_vars and problem.pymc_model is None:
        draws = read_draws(found.posterior["audited"].to_numpy(), problem)
    else:
        draws = read_draws(found, problem)
    diverged, compiling = float(found.sample_stats["diverging"].mean()), whole.seconds - seconds
    return dataclasses.replace(draws, diverged=diverged, seconds=seconds, compile_seconds=compiling)


def _observed(rows: Feedback) -> tuple[np.ndarray, ...]:
    real = np.asarray(rows.trials) > 0
    parts = rows.arm, rows.features, rows.rewards, rows.trials
    return tuple(np.asarray(part)[real] for part in parts)


def _rates(pm: Any, model: BetaBernoulli, rows: Feedback, arms: int) -> None:
    arm, _, clicks, trials = _observed(rows)
    log_weights, alpha, beta = (np.asarray(part, float) for part in model.prior)
    weights = np.exp(log_weights) / np.exp(log_weights).sum()
    rate = pm.Mixture("rate", weights, pm.Beta.dist(alpha, beta), shape=arms)
    pm.Binomial("clicks", trials, rate[arm], observed=clicks)


def _regression(pm: Any, model: GLM, rows: Feedback) -> None:
    _, x, y, trials = _observed(rows)
    family, size, spread = model.family, x.shape[1], np.asarray(model.prior.spread)
    mean = np.broadcast_to(model.prior.location, size)
    root = spread if spread.ndim == 2 else np.diag(np.broadcast_to(spread, size))

    def weights(*sets: int) -> Any:
        """Zero-mean draws of the prior."""
        white = pm.Normal("white", shape=(*sets, size))
        return white @ root.T if spread.ndim == 2 else white * np.diag(root)

    if isinstance(family, Categorical):
        others = len(family.values) - 1
        between = family.correlation + (1 - family.correlation) * np.eye(others)
        sets = mean + pm.math.dot(np.linalg.cholesky(between), weights(others))
        logits = pm.math.concatenate([np.zeros((len(x), 1)), pm.math.dot(x, sets.T)], axis=1)
        offsets = np.log(family.base_rates or np.ones(others + 1))
        category = (y[:, None] == np.array(family.values)).argmax(1)
        pm.Categorical("y", logit_p=logits + offsets, observed=category)
        pm.Deterministic("audited", sets.flatten())
        return
    if isinstance(family, UnknownNoise):
        sd = pm.math.sqrt(pm.InverseGamma("variance", family.shape, family.scale))
        w = mean + sd * weights()
        pm.Normal("y", pm.math.dot(x, w), sd / np.sqrt(trials), observed=y / trials)
        pm.Deterministic("audited", pm.math.concatenate([w, pm.math.log(sd)[None]]))
        return

    predictor = pm.math.dot(x, pm.Deterministic("audited", mean + weights()))
    link = type(getattr(family, "link", None))
    if isinstance(family, Gaussian):
        pm.Normal("y", predictor, family.noise_sd / np.sqrt(trials), observed=y / trials)
    elif isinstance(family, Bernoulli) and link is links.Logit and rows.single:
        pm.Bernoulli("y", logit_p=predictor, observed=y)
    elif isinstance(family, Bernoulli) and link is links.Logit:
        pm.Binomial("y", trials, logit_p=predictor, observed=y)
    elif isinstance(family, Bernoulli) and link is links.Probit:
        pm.Binomial("y", trials, pm.math.invprobit(predictor), observed=y)
    elif isinstance(family, Poisson) and link in (links.Log, links.Softplus):
        rate = pm.math.exp(predictor) if link is links.Log else pm.math.log1pexp(predictor)
        pm.Poisson("y", trials * rate, observed=y)
    else:
        raise InputError("PyMC has no statement of this family; use nuts, or write it in PyMC.")
