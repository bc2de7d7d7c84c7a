"""The centring, against Gaussian models in which it must be exact at every scale."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import sample
from scipy import special

import thompsonlab as tl
from benchmarks.posteriordb_hard_models import SCHOOLS, eight_schools
from tests.pooled import centred, exact_intervals
from thompsonlab.evaluation.quality.own_models import from_numpyro
from thompsonlab.models.programs import non_centred, pymc_graphs
from thompsonlab.models.programs.density import recentring
from thompsonlab.models.programs.hierarchy import Hierarchy, split_up
from thompsonlab.models.programs.numpyro_joint import Joint
from thompsonlab.runtime.traced import Traced
from thompsonlab.samplers.base import settled

PROGRAM, SPEC = tl.Program(centred), tl.Spec(6, 1, 10**6, 8)
RNG = np.random.default_rng(0)
FIRST, SECOND, Y = np.arange(40) % 5, np.arange(40) // 5, RNG.normal(size=40)
NOISE = np.where(FIRST == 0, 0.01, 1.0)  # one group has most of the information


def crossed():
    a = sample("a", dist.Normal(0, sample("sd_a", dist.HalfNormal())).expand([5]))
    b = sample("b", dist.Normal(0, sample("sd_b", dist.HalfNormal())).expand([8]))
    sample("y", dist.Normal(sample("level", dist.Normal()) + a[FIRST] + b[SECOND], NOISE), obs=Y)


def offsets():
    effects = sample("tau", dist.HalfNormal()) * sample("z", dist.Normal().expand([5]))[FIRST]
    sample("y", dist.Normal(sample("level", dist.Normal()) + effects, NOISE), obs=Y)


def nested():
    schools = sample("schools", dist.Normal(0, sample("sd", dist.HalfNormal())).expand([40]))
    pupils = sample("pupils", dist.Normal(schools, 1e-3))
    sample("y", dist.Normal(pupils, NOISE), obs=Y)


def correlated():
    root = sample("sd", dist.HalfNormal().expand([2]))[:, None] * sample("L", dist.LKJCholesky(2))
    pairs = sample("pairs", dist.MultivariateNormal(jnp.zeros(2), scale_tril=root).expand([5]))
    sample("y", dist.Normal(pairs[FIRST, 0] + SECOND * pairs[FIRST, 1], NOISE), obs=Y)


def in_numpyro(model):
    joint = Joint(model)
    structure = joint.structure(lambda: model, joint.terms)
    return lambda at: joint.log_density(model, split_up(at, joint.shapes), joint.terms), structure


def crossed_in_pymc():
    pm = pytest.importorskip("pymc")
    with pm.Model() as model:
        a = pm.Normal("a", pm.Flat("level"), pm.HalfNormal("sd_a"), shape=5)
        b = pm.ZeroSumNormal("b", pm.HalfNormal("sd_b"), shape=4)
        pm.Normal("y", a[FIRST] + b[SECOND % 4], NOISE, observed=Y)
    shapes = {name: part.shape for name, part in model.initial_point(0).items()}
    joint = pymc_graphs.in_jax(model, [model.logp()])
    structure = pymc_graphs.pymc_structure(model, shapes, model.observed_RVs)
    return lambda at: joint(split_up(at, shapes))[0], structure


@pytest.mark.parametrize(
    "model",
    [crossed, offsets, nested, correlated, None],
    ids=lambda m: getattr(m, "__name__", "pymc"),
)
def test_given_any_scales_a_gaussian_posterior_becomes_standard_normal(model):
    with jax.enable_x64():
        log_density, structure = in_numpyro(model) if model else crossed_in_pymc()
        moved = Hierarchy.find(non_centred.centred(structure).structure).moved
        recentred, own, _, inverse = recentring(log_density, structure, np.zeros(len(moved)))

        @jax.jit
        def measured(white):
            at, jacobian = own(white[None])[0], jax.jacfwd(lambda z: own(z[None])[0])(white)
            value, slope = jax.value_and_grad(recentred)(white)
            return slope, value - log_density(at) - jnp.linalg.slogdet(jacobian)[1], at

        for log_scale in (-6, -2, 1):
            white = np.where(moved, RNG.normal(size=len(moved)), log_scale)
            slope, jacobian_error, at = jax.device_get(measured(white))
            np.testing.assert_allclose(slope[moved], -white[moved], atol=0.01)
            assert abs(jacobian_error) < 1e-6
            np.testing.assert_allclose(inverse(at[None])[0], white, atol=1e-6)


def test_pooled_beta_and_gamma_variables_have_no_funnel_either():
    def rates():
        mean, size = sample("mean", dist.Beta(2, 2)), sample("size", dist.HalfCauchy(100))
        sample("rate", dist.Beta(mean * size, (1 - mean) * size).expand([3]))
        sample("intensity", dist.Gamma(size, size / mean).expand([3]))

    with jax.enable_x64():
        log_density, structure = in_numpyro(rates)
        slope = jax.jit(jax.grad(recentring(log_density, structure, np.zeros(8))[0]))
        for log_size in (8, 14):
            white = np.r_[0.3, log_size, np.linspace(-1, 1, 6)]
            np.testing.assert_allclose(slope(white)[2:], -white[2:], atol=0.05)


def test_a_centring_is_found_again_only_for_the_same_model():
    def digest(y, misread):
        def pooled():
            a = sample("a", dist.Normal(0, sample("sd", dist.HalfNormal())).expand([5]))
            sample("y", dist.Normal(a[FIRST]), obs=y)

        log_density, structure = in_numpyro(pooled)
        traced = Traced(log_density, np.zeros(6), twice_differentiated=True)
        own = structure._replace(
            priors=lambda at: {"a": structure.priors(at)["a"]._replace(**misread)}
        )
        return recentring(traced, own, np.zeros(6)).log_density.digest

    with jax.enable_x64():
        found = [digest(Y, {}), digest(Y, {}), digest(Y + 1, {}), digest(Y, {"location": 1.0})]
    assert found[0] == found[1]
    assert len(set(found) - {None}) == 3


def test_a_program_with_no_unknown_scale_is_left_as_it_is():
    def plain():
        levels = sample("levels", dist.Normal().expand([5]))
        sample("y", dist.Normal(levels[FIRST], sample("sd", dist.HalfNormal())), obs=Y)

    assert recentring(*in_numpyro(plain), np.zeros(6)) is None


@pytest.mark.parametrize(("rows", "recentred"), [(4, False), (40, True)])
def test_a_regression_with_more_weights_than_rows_stays_non_centred(rows, recentred):
    x = np.random.default_rng(1).normal(size=(rows, 6))

    def shrunk():
        weights = sample("tau", dist.HalfNormal()) * sample("z", dist.Normal().expand([6]))
        sample("y", dist.Normal(x @ weights), obs=Y[:rows])

    with jax.enable_x64():
        assert ("centring was fitted" in from_numpyro(shrunk).about) == recentred


@pytest.mark.thorough
def test_centred_eight_schools_has_a_reference_a_passing_sampler_and_predictions():
    result, (y, sd) = tl.audit(eight_schools, samplers=["dense-nuts"]), SCHOOLS
    assert result.recommended == "dense-nuts"
    taus = np.linspace(0.005, 100, 10_000)
    covariances = 25 + (sd**2 + taus[:, None] ** 2)[..., None] * np.eye(8)
    fits = np.linalg.inv(covariances) @ y @ y + np.linalg.slogdet(covariances)[1]
    tau = np.average(taus, weights=np.exp(-fits / 2) / (25 + taus**2))
    draws = result.to_arviz()
    assert float(draws.posterior["tau"].mean()) == pytest.approx(tau, abs=0.32)  # 0.1 sd
    np.testing.assert_array_equal(draws.observed_data["y"], y)
    errors = (draws.posterior_predictive["y"].to_numpy() - draws.posterior["theta"].to_numpy()) / sd
    assert errors.std() == pytest.approx(1, abs=0.03)


@pytest.mark.thorough
def test_a_live_agent_has_the_exact_widths_as_one_arm_takes_most_of_the_rows():
    agent = tl.live(list("abcdef"), model=centred, seed=0)
    clicks, trials = np.zeros(6), np.zeros(6)
    for paid, shown in [([10, 11, 9, 10, 8, 12], [50] * 6), ([20_000] + [0] * 5, [1e5] + [1] * 5)]:
        agent.record(list("abcdef"), paid, trials=shown)
        clicks, trials, beliefs = clicks + paid, trials + shown, agent.beliefs()
        exact = np.diff(exact_intervals(clicks, trials))[:, 0]
        np.testing.assert_allclose(beliefs["high"] - beliefs["low"], exact, rtol=0.2)


@pytest.mark.slow
@pytest.mark.parametrize(
    "trials", [[0] * 6, [50] * 6, [100_000] + [50] * 5], ids=["none", "300", "100,000"]
)
def test_over_simulated_worlds_intervals_cover_and_have_the_exact_widths(trials):
    """The default sampler, as a live agent runs it: it takes the rows, settles and draws."""
    rng, worlds, trials = np.random.default_rng(1), 150, np.array(trials)
    spreads = np.abs(rng.normal(0, 0.5, (worlds, 1)))
    rates = special.expit(rng.normal(-1, 1, (worlds, 1)) + spreads * rng.normal(size=(worlds, 6)))
    clicks = rng.binomial(trials, rates)
    with jax.enable_x64():
        given = tl.DenseNUTS(PROGRAM, tuning=100, depth=6).sized(SPEC), 1.0 * trials

        def intervals(world, repeats):
            seeds = np.arange(repeats) * worlds + world
            drawn = [live_draws(*given, 1.0 * clicks[world], np.array(seed)) for seed in seeds]
            return np.quantile(np.concatenate(drawn), [0.05, 0.95], axis=0)

        low, high = np.stack([intervals(world, 1) for world in range(worlds)], 1)
        widths = [np.diff(intervals(world, 5), axis=0)[0] for world in range(8)]
    coverage = ((low < rates) & (rates < high)).mean()
    ratios = np.divide(widths, [np.diff(exact_intervals(own, trials))[:, 0] for own in clicks[:8]])
    print(f"coverage {coverage:.3f}; widths {ratios.min():.2f} to {ratios.max():.2f} of the exact")
    assert 0.85 < coverage < 0.95
    assert np.abs(ratios - 1).max() < 0.2


@eqx.filter_jit
def live_draws(sampler, trials, clicks, seed):
    keys = jax.random.split(jax.random.key(seed), 3)
    rows = tl.Feedback(jnp.arange(6), jnp.ones((6, 1)), clicks, trials)
    state = settled(sampler, keys[1], sampler.observe(sampler.init(keys[0], SPEC), rows))
    return sampler.draws(keys[2], state, tl.Arms(jnp.ones((6, 1)), jnp.ones(6, bool)), 300)
