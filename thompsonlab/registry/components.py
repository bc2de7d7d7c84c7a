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
from thompsonlab.agents.thompson import Thompson
from thompsonlab.agents.top_category import TopCategory
from thompsonlab.agents.top_two import TopTwo
from thompsonlab.agents.ucb import UCB
from thompsonlab.models.beta_bernoulli import BetaBernoulli
from thompsonlab.models.beta_mixture import BetaMixture
from thompsonlab.models.categorical import Categorical
from thompsonlab.models.families import Bernoulli, Gaussian, Poisson
from thompsonlab.models.gaussian_mixture import GaussianMixture
from thompsonlab.models.gaussian_prior import GaussianPrior
from thompsonlab.models.glm import GLM
from thompsonlab.models.hierarchical import Hierarchical, PooledSegments
from thompsonlab.models.links import Log, Logit, Probit, Softplus
from thompsonlab.models.sequence.layers import Fixed, Perceptron, Standardiser
from thompsonlab.models.sequence.saving import KINDS as NETWORKS
from thompsonlab.models.sequence.transformer import Block
from thompsonlab.models.story import StoryModel
from thompsonlab.models.unknown_noise import UnknownNoise
from thompsonlab.registry.names import SAMPLERS
from thompsonlab.samplers.discounted_beta import DiscountedBeta
from thompsonlab.samplers.gaussian_process import GaussianProcess
from thompsonlab.samplers.neural_langevin import NeuralLangevin
from thompsonlab.samplers.online_neural_linear import OnlineNeuralLinear
from thompsonlab.samplers.period_effects import PeriodEffects
from thompsonlab.samplers.ps_ar import IndependentDraws
from thompsonlab.samplers.revenue import Revenue
from thompsonlab.samplers.sampled_process import SampledProcess

_KINDS: list[type] = [
    *(ABTest, DPT, GLMUCB, Greedy, HorizonAware, LaplaceUCB, Random, SquareCB, Thompson),
    *(OptimisticGittins, TopCategory, UCB, IndependentDraws, *SAMPLERS.values()),
    *(BetaBernoulli, BetaMixture, GaussianMixture, GaussianPrior, GLM, StoryModel),
    *(Hierarchical, PooledSegments, InformationDirected, TopTwo, DiscountedBeta),
    *(GaussianProcess, SampledProcess, NeuralLangevin, OnlineNeuralLinear, PeriodEffects, Revenue),
    *(Bernoulli, Categorical, Gaussian, Poisson, UnknownNoise, Log, Logit, Probit, Softplus),
    *(Block, Fixed, Perceptron, Standardiser, *NETWORKS.values()),
]
# By bare names, so that a class may move.
COMPONENTS = {kind.__name__: kind for kind in _KINDS}
# The field that a newer one is read from, in files from before it.
EARLIER_FIELDS = {"HMC": {"leapfrog_steps": "leaps"}}
