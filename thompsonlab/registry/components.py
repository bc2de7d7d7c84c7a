"""The classes that a saved agent may name. A file can make nothing that is not listed here."""

from thompsonlab.agents.ab_test import ABTest
from thompsonlab.agents.dpt import DPT
from thompsonlab.agents.gittins import OptimisticGittins
from thompsonlab.agents.glm_ucb import GLMUCB
from thompsonlab.agents.greedy import Greedy, Random
from thompsonlab.agents.horizon_aware import HorizonAware
from thompsonlab.agents.information_directed import InformationDirected
from thompsonlab.agents.laplace_ucb import LaplaceUCB
from thompsonlab.agents.squarecb import SquareCB
from thompsonlab.agents.standardised import Standardised
from thompsonlab.agents.thompson import Thompson
from thompsonlab.agents.top_category import TopCategory
from thompsonlab.agents.top_two import TopTwo
from thompsonlab.agents.ucb import UCB
from thompsonlab.models.items.story import StoryModel
from thompsonlab.models.rates.beta_bernoulli import BetaBernoulli
from thompsonlab.models.rates.beta_mixture import BetaMixture
from thompsonlab.models.regression.categorical import Categorical
from thompsonlab.models.regression.families import Bernoulli, Gaussian, Poisson
from thompsonlab.models.regression.gaussian_mixture import GaussianMixture
from thompsonlab.models.regression.gaussian_prior import GaussianPrior
from thompsonlab.models.regression.glm import GLM
from thompsonlab.models.regression.hierarchical import Hierarchical, PooledSegments
from thompsonlab.models.regression.links import Log, Logit, Probit, Softplus
from thompsonlab.models.regression.unknown_noise import UnknownNoise
from thompsonlab.models.sequence.layers import Fixed, Perceptron, Standardiser
from thompsonlab.models.sequence.saving import KINDS as NETWORKS
from thompsonlab.models.sequence.transformer import Block
from thompsonlab.registry.names import SAMPLERS
from thompsonlab.samplers.conjugate.discounted_beta import DiscountedBeta
from thompsonlab.samplers.generative.ps_ar import IndependentDraws
from thompsonlab.samplers.nonlinear.gaussian_process import GaussianProcess
from thompsonlab.samplers.nonlinear.neural_langevin import NeuralLangevin
from thompsonlab.samplers.nonlinear.online_neural_linear import OnlineNeuralLinear
from thompsonlab.samplers.nonlinear.sampled_process import SampledProcess
from thompsonlab.samplers.streaming.period_effects import PeriodEffects
from thompsonlab.samplers.streaming.revenue import Revenue

_KINDS: list[type] = [
    *(ABTest, DPT, GLMUCB, Greedy, HorizonAware, LaplaceUCB, Random, SquareCB, Thompson),
    *(OptimisticGittins, TopCategory, UCB, IndependentDraws, *SAMPLERS.values()),
    *(BetaBernoulli, BetaMixture, GaussianMixture, GaussianPrior, GLM, StoryModel),
    *(Hierarchical, PooledSegments, InformationDirected, TopTwo, Standardised, DiscountedBeta),
    *(GaussianProcess, SampledProcess, NeuralLangevin, OnlineNeuralLinear, PeriodEffects, Revenue),
    *(Bernoulli, Categorical, Gaussian, Poisson, UnknownNoise, Log, Logit, Probit, Softplus),
    *(Block, Fixed, Perceptron, Standardiser, *NETWORKS.values()),
]
# By bare names, so that a class may move.
COMPONENTS = {kind.__name__: kind for kind in _KINDS}
# The present names of fields that stored files hold under earlier ones.
RENAMED_FIELDS = {"HMC": {"leaps": "leapfrog_steps"}}
