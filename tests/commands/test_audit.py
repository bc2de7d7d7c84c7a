import functools
import json
import sys

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

from tests.summaries import assert_keys_are_kept
from thompsonlab.cli.main import main
from thompsonlab.commands.audit import audit
from thompsonlab.data.labelled import Labelled
from thompsonlab.errors import InputError
from thompsonlab.evaluation.quality.audited import read_samplers
from thompsonlab.evaluation.quality.chains import Effort
from thompsonlab.evaluation.quality.own_draws import read_draws
from thompsonlab.models.regression.gaussian_prior import GaussianPrior
from thompsonlab.models.regression.glm import GLM
from thompsonlab.runtime.programs import CachedFunction
from thompsonlab.samplers.mcmc.laplace_hmc import LaplaceHMC
from thompsonlab.studies.problems import PROBLEMS, regression

ODD = "<b>$x^$</b>/../"
TABLE = pd.DataFrame({ODD: np.linspace(-2, 2, 8), "clicks": 0, "trials": 50})
OPTIONS = {"reward": "clicks", "trials": "trials", "prior_sd": 3}
CLICKS, TRIALS = np.array([1, 4]), np.array([10, 12])


def broken(problem, rng):
    raise RuntimeError("out of ideas\nand more")


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    wrong_prior = LaplaceHMC(GLM(prior=GaussianPrior(sd=0.4)), steps=1)
    samplers = {"laplace-hmc": "laplace-hmc", "laplace": "laplace", ODD: wrong_prior, "own": broken}
    out = tmp_path_factory.mktemp("audit")
    return audit(TABLE, **OPTIONS, samplers=samplers, calibrate=True, out=out), out


def test_the_exact_sampler_is_recommended_and_a_wrong_prior_or_a_crash_fails(result):
    found, _ = result
    assert found.reference.method == "quadrature"
    assert [name for name, verdict in found.verdicts.items() if verdict.passed] == ["laplace-hmc"]
    assert found.finding()[1].startswith("Use laplace-hmc")
    assert found.verdicts["own"].reasons == ["It stopped with RuntimeError: out of ideas"]
    assert "own: It stopped" in repr(found)
    assert "The mean of intercept" in found.verdicts[ODD].reasons[0]
    assert not jax.config.jax_enable_x64


def test_each_result_is_shown_before_the_next_sampler_runs(capsys):
    shown = []

    def last(problem, rng):
        shown.append(capsys.readouterr().err)
        return rng.normal(size=(4, 100, 2))

    audit(TABLE, **OPTIONS, samplers={"laplace-hmc": "laplace-hmc", "last": last})
    assert "laplace-hmc passes, at" in shown[0]
    assert "last fails. The mean of" in capsys.readouterr().err


def test_calibration_rejects_the_wrong_prior_alone_of_the_exact_kernels(result):
    verdicts = result[0].verdicts
    assert verdicts["laplace-hmc"].ranks.calibrated
    assert not verdicts[ODD].ranks.calibrated
    assert verdicts["own"].ranks is None


def test_the_folder_has_the_promised_keys_and_users_text_stays_text(result):
    _, out = result
    summary = json.loads((out / "summary.json").read_text())
    assert_keys_are_kept("audit", summary)
    assert (summary["format"], summary["parameters"]) == (1, [ODD, "intercept"])
    for figures in summary["samplers"].values():
        promised = {"mean", "sd", "ess_bulk_min", "rhat_max", "seconds", "verdict", "reasons"}
        assert promised <= set(figures)
    page = (out / "report.html").read_text()
    assert "<b>" not in page
    assert page.count("<figure>") == 7
    assert len(list(out.glob("draws-*.nc"))) == 4


def test_draws_come_back_for_arviz_and_can_be_audited_again(result):
    import arviz

    found, out = result
    saved = arviz.from_netcdf(out / "draws-laplace-hmc.nc")
    xr.testing.assert_equal(saved.posterior["value"], found.draws("laplace-hmc").posterior["value"])
    assert len(arviz.summary(found.draws("reference"))) == 2
    assert audit(TABLE, **OPTIONS, draws=out / "draws-laplace-hmc.nc").recommended == "draws"


def test_finished_draws_read_alike_in_every_form(result, tmp_path):
    problem, values = result[0].problem, np.random.default_rng(0).normal(size=(2, 10, 2))
    frame = pd.DataFrame(values.reshape(-1, 2), columns=problem.names)
    shuffled = frame.assign(Chain=np.repeat([7, 8], 10)).iloc[
        np.arange(20).reshape(2, -1).T.ravel()
    ]
    shuffled.iloc[:, ::-1].to_csv(tmp_path / "draws.csv", sep=";", index=False)
    named = {"intercept": values[..., 1], ODD: values[..., 0], "other": np.zeros((2, 10, 3))}
    dataset = xr.Dataset({"w": (("chain", "draw", "w_dim"), values)})
    tree = xr.DataTree.from_dict({"posterior": dataset})
    forms = values, values.reshape(-1, 2).tolist(), frame, tmp_path / "draws.csv", named, tree
    for given in forms:
        np.testing.assert_allclose(read_draws(given, problem).values, values)


def test_by_default_the_samplers_that_fit_are_run_and_none_twice_under_another_name(result):
    names = set(read_samplers(None, result[0].problem, 0, Effort()))
    assert {"laplace", "laplace-hmc", "pg-gibbs", "svgd"} <= names
    assert not names & {"streaming-laplace", "ps-ar", "conjugate-linear", "pymc"}


def test_a_table_has_predictions_and_var_names_picks_what_is_judged(result):
    draws = result[0].to_arviz()
    assert draws.observed_data["reward"].to_numpy().tolist() == [0] * 8
    assert 0 < float(draws.posterior_predictive["reward"].mean()) < 0.5
    given = draws.posterior[next(iter(draws.posterior))][..., -1].to_numpy()
    only = audit(TABLE, **OPTIONS, var_names="intercept", draws={"intercept": given})
    assert (only.summary()["parameters"], only.recommended) == (["intercept"], "draws")


def test_a_large_problem_leaves_out_the_samplers_that_need_a_matrix():
    large = regression("", "", Labelled(np.ones((2, 3000)), ["x"] * 3000, np.ones(2), np.ones(2)))
    assert set(read_samplers(None, large, 0, Effort())) == {"nuts", "hmc"}
    with pytest.raises(InputError, match="square of the 3,000 parameters"):
        read_samplers(["laplace"], large, 0, Effort())


def test_a_missed_mode_fails_where_ps_ar_and_the_closed_form_pass():
    def low_peak_only(problem, rng):
        clicks, trials = np.asarray(problem.rows.rewards), np.asarray(problem.rows.trials)
        return rng.beta(4.125 + clicks, 22.875 + trials - clicks, (4, 1000, 4))

    found = audit("two-peaked", samplers={"ps-ar": "ps-ar", "one peak": low_peak_only})
    assert found.reference.method == "the closed form"
    assert found.verdicts["ps-ar"].passed
    missed = found.verdicts["one peak"]
    assert missed.mixing.rhat.max() < 1.01  # its own diagnostics see nothing wrong
    assert missed.errors["distribution"].exceeded
    assert missed.errors["choice"].exceeded


def check_two_rates(found):
    truth = stats.beta(1 + CLICKS, 1 + TRIALS - CLICKS)
    assert list(found.problem.names) == ["rate[0]", "rate[1]"]
    for name, verdict in found.verdicts.items():
        assert verdict.passed, verdict.reasons
        assert verdict.errors["choice"].error < 0.05
        error = (found.figures(name)["mean"] - truth.mean()) / truth.std()
        assert np.abs(error).max() < 0.1


def numpyro_rates(clicks, trials):
    import numpyro
    from numpyro import distributions

    rate = numpyro.sample("rate", distributions.Beta(1, 1).expand([2]))
    numpyro.sample("clicks", distributions.Binomial(trials, rate), obs=clicks)


@pytest.mark.thorough
def test_a_numpyro_model_with_a_generic_sampler_and_finished_draws():
    draws = {"rate": np.random.default_rng(0).beta(1 + CLICKS, 1 + TRIALS - CLICKS, (4000, 2))}
    model = functools.partial(numpyro_rates, CLICKS, TRIALS)
    check_two_rates(audit(model, arms="rate", samplers=["laplace-hmc"], draws=draws))


@pytest.mark.parametrize("sampler", ["pymc", pytest.param("nuts", marks=pytest.mark.slow)])
@pytest.mark.thorough
def test_a_pymc_model_with_its_own_sampler_and_a_generic_one(sampler):
    pm = pytest.importorskip("pymc")
    with pm.Model(coords={"colour": ["red", "blue"]}) as model:
        rate = pm.Beta("rate", 1, 1, dims="colour")
        pm.Binomial("clicks", TRIALS, rate, observed=CLICKS, dims="colour")
    check_two_rates(found := audit(model, arms="rate", samplers=[sampler]))
    for name in (sampler, "reference", "reference"):  # a second call must find no leaked tracer
        draws = found.to_arviz(name)
        assert draws.posterior["rate"].colour.values.tolist() == ["red", "blue"]
    blue = draws.posterior["rate"].sel(colour="blue")
    exact = stats.binom.logpmf(CLICKS[1], TRIALS[1], blue)
    np.testing.assert_allclose(draws.log_likelihood["clicks"].sel(colour="blue"), exact)
    assert draws.observed_data["clicks"].sel(colour="blue") == CLICKS[1]
    predicted = draws.posterior_predictive["clicks"].sel(colour="blue")
    assert float(predicted.mean()) == pytest.approx(12 * 5 / 14, abs=0.1)
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize(
    ("problem", "arguments", "message"),
    [
        ("rare-click", {}, "did you mean rare-clicks"),
        ("wide", {"samplers": ["nut"]}, "did you mean nuts"),
        ("wide", {"samplers": []}, "No sampler is named"),
        ("wide", {"samplers": [broken]}, "a list of names"),
        ("wide", {"samplers": {"reference": "nuts"}}, "cannot be labelled"),
        ("wide", {"samplers": {"draws": broken}, "draws": "fit.nc"}, "choose another"),
        ("wide", {"samplers": ["ps-ar"]}, "ps-ar: The number of features for PS-AR is 100"),
        ("wide", {"family": "poisson"}, "family does not apply"),
        ("wide", {"var_names": ["x0"]}, "no variable called 'x0'"),
        ("wide", {"chains": 1}, "chains is 1"),
        ("wide", {"length": 10**6}, "chains × length"),
        ("wide", {"prior_sd": 0}, "prior's sd"),
        ("wide", {"draws": np.zeros((4, 100, 3))}, r"give \(chains, draws, 100\)"),
        ("wide", {"draws": {"w": np.zeros((4, 100, 3))}}, "needs equally many of x1"),
        ("wide", {"draws": np.zeros((3, 100))}, "too few draws"),
        ("wide", {"draws": "missing.nc"}, "Cannot read missing.nc"),
        ("two-peaked", {"samplers": ["pg-gibbs"]}, "pg-gibbs: "),
        (TABLE, {}, "needs --reward"),
        (TABLE, {"reward": "clicks", "family": "poison"}, "did you mean poisson"),
        (numpyro_rates, {}, "functools.partial"),
        (lambda: None, {}, "nothing to sample"),
        (3, {}, "Cannot audit"),
    ],
)
def test_a_mistake_is_refused_in_one_line(problem, arguments, message):
    with pytest.raises(InputError, match=message) as refusal:
        audit(problem, **arguments)
    assert "\n" not in str(refusal.value)


def too_wide():
    import numpyro

    numpyro.sample("w", numpyro.distributions.Normal().expand([10_001]))


def too_wide_program(reward):
    import numpyro

    too_wide()
    numpyro.sample("reward", numpyro.distributions.Bernoulli(0.5), obs=reward)


@pytest.mark.parametrize(
    ("problem", "arguments", "message"),
    [
        (too_wide, {}, "parameters to audit is 10,?001"),
        (TABLE, {"reward": "clicks", "model": too_wide_program}, "parameters to audit is 10,?001"),
        (functools.partial(numpyro_rates, CLICKS, TRIALS), {"samplers": ["nut"]}, "mean nuts"),
    ],
)
def test_a_refusal_comes_before_anything_is_compiled(problem, arguments, message, monkeypatch):
    monkeypatch.setattr(CachedFunction, "_compiled", lambda *_: pytest.fail("It compiled."))
    with pytest.raises(InputError, match=message):
        audit(problem, **arguments)


def test_the_command_takes_a_family(tmp_path, monkeypatch, capsys):
    x = np.linspace(-2, 2, 12)
    pd.DataFrame({"x": x, "y": x + np.sin(9 * x)}).to_csv(tmp_path / "rows.csv", index=False)
    command = "thompsonlab audit rows.csv --reward y --family gaussian --samplers conjugate-noise"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [*command.split(), "--no-standardize", "--out", "found"])
    with pytest.raises(SystemExit) as ended:
        main()
    summary = json.loads((tmp_path / "found/summary.json").read_text())
    assert not ended.value.code
    assert "Use conjugate-noise" in capsys.readouterr().out
    assert summary["parameters"] == ["x", "intercept", "log noise sd"]
    slope = x @ (x + np.sin(9 * x)) / (x @ x + 1)
    assert summary["reference"]["mean"][0] == pytest.approx(slope, abs=0.01)


@pytest.mark.parametrize(
    "exact",
    [
        pytest.param(["laplace-hmc"], marks=pytest.mark.everything),
        pytest.param(["pg-gibbs", "nuts", "hmc", "pymc"], marks=pytest.mark.slow),
    ],
)
def test_german_credit_matches_the_published_posterior(data_folder, exact):
    pytest.importorskip("pymc")
    published = json.loads((data_folder / "german_credit_reference.json").read_text())
    found = audit(data_folder / "german_credit.csv", reward="bad", samplers=[*exact, "laplace"])
    assert found.summary()["parameters"] == published["parameters"]
    for name, figures in found.summary()["samplers"].items():
        mean = np.abs(np.subtract(figures["mean"], published["mean"]) / published["sd"]).max()
        sd = np.abs(np.divide(figures["sd"], published["sd"]) - 1).max()
        print(f"{name}: {figures['verdict']}, means within {mean:.3f} sd, sds within {sd:.1%}")
        assert (figures["verdict"] == "pass") == (mean < 0.1 and sd < 0.1) == (name in exact)


@pytest.mark.slow
@pytest.mark.parametrize("name", PROBLEMS)
def test_an_exact_sampler_passes_each_built_in_problem(name):
    print(found := audit(name))
    assert found.verdicts["conjugate-beta" if name == "two-peaked" else "laplace-hmc"].passed
