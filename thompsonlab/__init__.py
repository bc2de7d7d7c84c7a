"""Thompson sampling you can check.

The names here are the public interface. Each is imported on first use, so that importing the
package is quick and loads no JAX.
"""

import importlib
from typing import Any

_MODULES = {
    # The commands.
    "commands.allocate": ["allocate"],
    "commands.audit": ["audit"],
    "commands.backtest": ["backtest"],
    "commands.compare": ["compare"],
    "commands.demo": ["demo"],
    "commands.pretrain": ["pretrain"],
    "commands.replay": ["replay"],
    "commands.catalogue": ["catalogue"],
    "errors": ["InputError"],
    # Live use.
    "serving.agent": ["LiveAgent"],
    "commands.live": ["live"],
    # What is believed.
    "models.beta_bernoulli": ["BetaBernoulli"],
    "models.beta_mixture": ["BetaMixture"],
    "models.empirical_bayes": ["fit_beta_mixture"],
    "models.categorical": ["Categorical"],
    "models.families": ["Bernoulli", "Family", "Gaussian", "Poisson"],
    "models.gaussian_mixture": ["GaussianMixture"],
    "models.gaussian_prior": ["GaussianPrior"],
    "models.glm": ["GLM"],
    "models.item_prior": ["ItemPrior"],
    "models.links": ["Log", "Logit", "Probit", "Softplus"],
    "models.unknown_noise": ["UnknownNoise"],
    # Sequence models.
    "models.sequence.contextual": ["ContextualNN"],
    "models.sequence.graded": ["GradedNN"],
    "models.sequence.transformer": ["Transformer"],
    "models.sequence.networks": ["BetaBernoulliNN", "BetaMixtureNN", "FlexibleNN"],
    "models.sequence.past_arms": ["PastArms"],
    "models.sequence.saving": ["load_model", "save_model"],
    "models.sequence.training": ["train"],
    # How a belief becomes draws.
    "samplers.categorical_gibbs": ["CategoricalPGGibbs"],
    "samplers.conjugate_beta": ["ConjugateBeta"],
    "samplers.conjugate_linear": ["ConjugateLinear"],
    "samplers.conjugate_noise": ["ConjugateNoise"],
    "samplers.contextual_ps_ar": ["ContextualPSAR"],
    "samplers.hamiltonian": ["HMC", "NUTS"],
    "samplers.langevin": ["Langevin"],
    "samplers.laplace": ["Laplace"],
    "samplers.laplace_hmc": ["LaplaceHMC"],
    "samplers.mixture_gibbs": ["MixtureGibbs"],
    "samplers.pg_gibbs": ["PGGibbs"],
    "samplers.ps_ar": ["PSAR"],
    "samplers.streaming_laplace": ["StreamingLaplace"],
    "samplers.svgd": ["SVGD"],
    # How draws become decisions.
    "agents.greedy": ["Greedy"],
    "agents.thompson": ["Thompson"],
    # The protocols, for parts of your own.
    "agents.base": ["Agent", "PlainAgent"],
    "environments.base": ["Environment", "Round"],
    "evaluation.comparison.study": ["Study"],
    "models.base": ["Arms", "Feedback", "Model", "Spec"],
    "models.sequence.base": ["SequenceModel"],
    "samplers.base": ["ParameterSampler", "Sampler"],
    "samplers.markov": ["MarkovSampler"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
