import base64
import json
import re

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

from thompsonlab.agents.base import best_arm
from thompsonlab.agents.greedy import Random
from thompsonlab.commands.compare import compare
from thompsonlab.environments.base import Environment, Round, all_available
from thompsonlab.errors import InputError
from thompsonlab.evaluation.comparison.study import Study
from thompsonlab.models.regression.glm import GLM

SMALL = {"runs": 8, "horizon": 150}
HOSTILE = "_<script>alert(1)</script> $x^{$ 日本語"
STUDY_FILE = """
study = "logistic"
runs = 8
horizon = 150
seed = 3

[prior]
sd = 2

[agents.random]

[agents.cautious]
agent = "linear-ts"
tune = { scale = [0.5, 50] }
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    (folder / "study.toml").write_text(STUDY_FILE)
    return compare(folder / "study.toml", out=folder / "out"), folder / "out"


def test_prior_sd_keeps_the_mean_of_a_study_file(tmp_path):
    (path := tmp_path / "study.toml").write_text(STUDY_FILE.replace("sd = 2", "mean = -3\nsd = 2"))
    result = compare(path, agents=["random"], prior_sd=0.5)
    assert result.study.model.prior.arguments() == {"mean": -3, "sd": 0.5}


def test_the_folder_holds_the_summary_and_the_curves_behind_it(saved):
    result, out = saved
    summary = json.loads((out / "summary.json").read_text())
    assert (summary["format"], summary["horizon"], summary["runs"]) == (1, 150, 8)
    assert list(summary["agents"]) == ["cautious", "random"]
    with xr.open_dataset(out / "curves.nc") as curves:
        for name, agent in summary["agents"].items():
            final = curves.regret.sel(agent=name, trials=150).values
            assert (agent["regret"], agent["regret_se"]) == pytest.approx(
                (final.mean(), stats.sem(final))
            )
            assert agent["seconds_per_run"] > 0 < agent["compile_seconds"]
    assert {"0.5", "0.9"} <= summary["agents"]["cautious"]["coverage"].keys()
    assert "coverage" not in summary["agents"]["random"]
    assert "random clearly lost more" in repr(result)


def test_tuning_picks_the_better_setting(saved):
    agent = saved[0].agents["cautious"]
    assert agent.settings["scale"] == 0.5
    assert agent.tuning[0][1] < agent.tuning[1][1]


def test_the_saved_settings_repeat_the_run(saved):
    result, out = saved
    again = compare(out / "settings.json")
    xr.testing.assert_equal(again.curves, result.curves)


def test_the_report_needs_no_network_and_says_who_ignores_features(saved):
    page = (saved[1] / "report.html").read_text()
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)', page))
    assert "which random ignored" in page
    assert "<iframe" in saved[0]._repr_html_()


def test_equal_agents_are_not_separated_and_labels_stay_text():
    result = compare("logistic", agents={HOSTILE: "random", "twin": Random()}, **SMALL)
    assert "cannot separate it from twin" in result.finding()[1]
    page = result.report().html()
    picture = base64.b64decode(re.search(r'base64,([^"]*)', page)[1]).decode()
    assert "<script>" not in page + picture
    assert "_&lt;script&gt;alert(1)&lt;/script&gt; $x^{$" in picture


def test_one_run_gives_valid_json_and_no_ranking(tmp_path):
    result = compare("logistic", agents=["random"], runs=1, horizon=1, out=tmp_path)
    assert "cannot rank" in result.finding()[1]
    assert (
        json.loads((tmp_path / "summary.json").read_text())["agents"]["random"]["regret_se"] is None
    )


class Broken:
    def __init__(self, spec, rng):
        self.arms = spec.arms

    def act(self, arms):
        return self.arms


class NotANumber(Random):
    def act(self, key, state, arms):
        return best_arm(key, jnp.full(len(arms.available), jnp.nan), arms.available), state


def test_a_failing_agent_is_reported_and_the_others_finish():
    result = compare(
        "logistic", agents={"broken": Broken, "nan": NotANumber(), "random": {}}, **SMALL
    )
    assert list(result.agents) == ["random"]
    assert "not on offer" in result.summary()["failures"]["broken"]
    assert re.search("nan failed.*NaN", result.report().html())
    with pytest.raises(InputError, match="No agent finished"):
        compare("logistic", agents={"broken": Broken}, **SMALL)


def test_a_table_with_a_categorical_column_is_learned():
    rng = np.random.default_rng(0)
    colour = rng.choice(["red", "green", "blue"], 300)
    table = pd.DataFrame({"size": rng.normal(size=300), "colour": colour, "sold": colour == "red"})
    result = compare("table", data=table, reward="sold", agents=["linear-ts", "random"], **SMALL)
    assert (
        result.agents["linear-ts"].regret.mean() < 10 < 80 < result.agents["random"].regret.mean()
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"study": "logistc"}, "did you mean logistic"),
        ({"agents": ["pg-st"]}, "no agent called 'pg-st'"),
        ({"agents": []}, "No agent is named"),
        ({"agents": {"pg-ts": {"scael": 1}}}, "pg-ts: .*did you mean scale"),
        ({"agents": {"pg-ts": {"scale": -1}}}, "pg-ts: scale is -1"),
        ({"agents": {"pg-ts": {"steps": 1.5}}}, "steps is 1.5"),
        ({"agents": {"pg-ts": {"tune": {"scale": []}}}}, "tune over is 0"),
        ({"runs": 0}, "runs is 0"),
        ({"runs": 10**9}, "to 100,000"),
        ({"horizon": 10**12}, "horizon is"),
        ({"horizon": 2.5}, "horizon is 2.5"),
        ({"batch": 0}, "batch is 0"),
        ({"seed": -1}, "seed is -1"),
        ({"prior": {"sd": [1, 2]}}, "2 weights but there are 10"),
        ({"prior": {"sds": 2}}, "did you mean sd"),
        ({"prior": "learned"}, "for allocate and live"),
        ({"agents": [{"agent": "pg-ts"}, "random"]}, "a label"),
        ({"data": "clicks.csv"}, "logistic: There is no option called 'data'"),
        ({"features": ["a", "b"]}, "logistic: features is 'a'"),
        ({"study": "linear", "features": ["age"]}, r"features is \['age'\]"),
        ({"study": "table", "label": "sold"}, "no option called 'label'"),
        ({"study": "table"}, "needs --data FILE and --reward"),
        ({"study": "absent.toml"}, "Cannot read absent.toml"),
    ],
)
def test_mistakes_are_refused_in_one_line(arguments, message):
    with pytest.raises(InputError, match=message) as refusal:
        compare(**{"study": "logistic"} | arguments)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("study = logistic", "not valid TOML"),
        ('study = "news"\nrun = 3', "run: Extra"),
        ("", "study: Field required"),
    ],
)
def test_a_wrong_study_file_is_refused(tmp_path, text, message):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        compare(tmp_path / "study.toml")


@pytest.mark.parametrize(
    ("study", "regret", "error"), [("logistic", 44.7, 0.6), ("covertype", 325.3, 1.5)]
)
def test_pg_ts_stream_agrees_with_an_independent_numpy_loop(request, study, regret, error):
    data = (
        request.getfixturevalue("data_folder") / "covertype.csv.gz"
        if study == "covertype"
        else None
    )
    ours = compare(study, data=data, agents=["pg-ts-stream"], runs=128).figures("pg-ts-stream")
    assert abs(ours["regret"] - regret) < stats.norm.isf(1e-4 / 2) * np.hypot(
        error, ours["regret_se"]
    )


class Classes(Environment):
    """Each arm sees the same number, and the arm of its sign pays."""

    def init(self, key):
        return ()

    def spec(self, task, horizon):
        return self.spec_of(horizon, arms=2, features=1)

    def round(self, key, task):
        number = jax.random.normal(key)
        means = jnp.array([number < 0, number >= 0], float)
        return Round(all_available(jnp.full((2, 1), number)), means, means)


def test_arms_with_equal_features_get_weights_of_their_own_or_a_warning():
    shape = {"name": "classes", "environment": Classes(), "horizon": 100, "runs": 4}
    result = compare(Study(**shape), agents=["linear-ts"])
    assert result.agents["linear-ts"].regret.mean() < 25  # a random choice loses 50
    with pytest.warns(UserWarning, match="per_arm=True"):
        compare(Study(**shape, model=GLM()), agents=["random"])


class Double(Classes):
    def round(self, key, task):
        offered = super().round(key, task)
        return offered._replace(means=offered.means * (offered.means.dtype == np.float64))


@pytest.mark.parametrize("workers", [None, pytest.param(1, marks=pytest.mark.thorough)])
def test_double_precision_reaches_threads_and_workers(workers):
    study = Study(name="double", environment=Double(), horizon=100, runs=4)
    with jax.enable_x64():
        result = compare(study, agents=["random"], workers=workers)
    assert result.agents["random"].regret.mean() > 25
