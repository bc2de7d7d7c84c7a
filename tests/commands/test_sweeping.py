import json
import sys

import numpy as np
import pandas as pd
import pytest
import typer
import xarray as xr

import thompsonlab as tl
from tests.summaries import assert_keys_are_kept
from thompsonlab.cli.common import swept_values
from thompsonlab.cli.flags import parse_numbers
from thompsonlab.cli.main import main
from thompsonlab.evaluation.comparison import checkpoints
from thompsonlab.evaluation.comparison.study import Appendix
from thompsonlab.evaluation.simulation.runner import Runner

SMALL = {"runs": 8, "horizon": 60}
MEASURES = ["regret", "regret_se", "difference", "difference_se"]


def untimed(result):
    return result.table().drop(columns="seconds_per_decision")


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    out = tmp_path_factory.mktemp("sweep")
    agents = {"linear-ts": {"scale": [0.5, 1]}, "random": {}}
    return tl.compare("logistic", agents=agents, prior_sd=np.array([0.1, 2]), out=out, **SMALL), out


def test_each_row_is_the_comparison_with_those_values_and_is_paired_with_the_best(swept):
    table = swept[0].table()
    assert list(table)[:7] == ["agent", "prior_sd", "scale", *MEASURES]
    for sd, rows in table.groupby("prior_sd"):
        agents = {str(s): {"agent": "linear-ts", "scale": s} for s in (0.5, 1)} | {"random": {}}
        alone = tl.compare("logistic", agents=agents, prior_sd=sd, **SMALL)
        regrets = np.array([alone.agents[name].regret for name in agents])
        gaps = regrets - regrets[regrets.mean(1).argmin()]
        expected = [f(x) for x in (regrets, gaps) for f in (lambda x: x.mean(1), _error)]
        np.testing.assert_allclose(rows[MEASURES].T, expected)
        assert rows["coverage"].iloc[1] == alone.figures("1")["coverage"]["0.9"]
    assert table["regret"].nunique() == 5  # only random is the same under both priors


def _error(runs):
    return runs.std(1, ddof=1) / np.sqrt(runs.shape[1])


def test_a_sweep_saves_and_repeats_and_an_argument_overrides_its_list(swept):
    result, out = swept
    assert_keys_are_kept("sweep", summary := json.loads((out / "summary.json").read_text()))
    with xr.open_dataset(out / "runs.nc") as runs:
        np.testing.assert_allclose(runs.regret.mean("run"), [r["regret"] for r in summary["rows"]])
    pd.testing.assert_frame_equal(untimed(tl.compare(out / "settings.json")), untimed(result))
    one = tl.compare(out / "settings.json", prior_sd=2, agents=["random"])
    assert one.figures("random")["regret"] == summary["rows"][-1]["regret"]
    assert "A sweep of prior_sd and scale" in result._repr_html_()


@pytest.mark.parametrize(
    "text",
    [
        "prior_sd = [0.1, 2.0]\n[agents]\nlinear-ts = {scale = [0.5, 1]}\nrandom = {}",
        'agents = ["linear-ts", "random"]\n'
        "[sweep]\nprior_sd = [0.1, 2.0]\nlinear-ts.scale = [0.5, 1]",
    ],
)
def test_a_study_file_gives_the_same_sweep(swept, tmp_path, text):
    (path := tmp_path / "study.toml").write_text(f'study = "logistic"\n{text}')
    pd.testing.assert_frame_equal(untimed(tl.compare(path, **SMALL)), untimed(swept[0]))


def test_the_command_line_sweeps_and_takes_a_baseline(swept, tmp_path, monkeypatch):
    line = "compare logistic --agents linear-ts,random --runs 8 --horizon 60 --baseline random"
    line += " --prior-sd .1,2 --sweep scale=50%,1 --out"
    monkeypatch.setattr(sys, "argv", ["thompsonlab", *line.split(), str(tmp_path)])
    with pytest.raises(SystemExit) as ended:
        main()
    assert not ended.value.code
    rows = pd.DataFrame(json.loads((tmp_path / "summary.json").read_text())["rows"])
    np.testing.assert_allclose(rows["regret"], swept[0].table()["regret"])
    np.testing.assert_allclose(rows["difference"], rows["regret"] - rows["regret"].iloc[-1])


def test_flags_read_values_and_refuse_a_number_that_only_looks_like_a_list():
    given = ["prior-sd=1,.5", "a-b.x=5%,null,horizon", 'features=["a"],["a","b"]']
    assert swept_values(given) == {
        "prior_sd": [1, 0.5],
        "a-b.x": [0.05, None, "horizon"],
        "features": [["a"], ["a", "b"]],
    }
    assert [parse_numbers(text) for text in ("7", "100,200")] == [7, [100, 200]]
    for text in ("2,500", "100,000", "many", ""):
        with pytest.raises(typer.BadParameter):
            parse_numbers(text)


def test_settings_of_different_names_share_an_axis_of_time_and_bring_their_quality(monkeypatch):
    def audit(result):
        quality = {"noise_floor": 0.1, "total_variation": 0.25, "reference": "own model"}
        quality["trials"] = np.arange(3)
        return Appendix(summary={"sample_quality": {"linear-ts, scale = 1": quality}})

    monkeypatch.setattr(checkpoints, "audit_agents", audit)
    agents = {"linear-ts": {"scale": [0.5, 1]}, "other": {"agent": "linear-ts", "noise_sd": [1, 2]}}
    result = tl.compare("logistic", agents=agents, audit=True, **SMALL)
    table = result.table()
    assert list(table)[-2:] == ["total_variation", "reference"]
    assert table["total_variation"].fillna(0).tolist() == [0, 0.25, 0, 0]
    (axes,) = result.plot("sweep").axes
    drawn = np.concatenate([line.get_xydata() for line in axes.lines[:2]])
    np.testing.assert_allclose(drawn, table[["seconds_per_decision", "difference"]])
    ends = np.concatenate([each.get_segments() for each in axes.collections])[..., 1]
    np.testing.assert_allclose(np.ptp(ends, axis=1) / 2, 2.365 * table["difference_se"], 1e-3)


def test_a_lone_agent_is_paired_across_values_and_is_tuned_again_when_repeated(tmp_path):
    agents = {"linear-ts": {"tune": {"scale": [0.5, 1]}}}
    priors = [{"mean": 0}, {"mean": 30, "sd": 0.01}]
    result = tl.compare("logistic", agents=agents, prior=priors, out=tmp_path, **SMALL)
    table = result.table()
    np.testing.assert_allclose(table["difference"], table["regret"] - table["regret"].min())
    pd.testing.assert_frame_equal(untimed(tl.compare(tmp_path / "settings.json")), untimed(result))
    assert result.settings["agents"]["linear-ts"]["tune"] == {"scale": [0.5, 1]}


def test_a_list_by_nature_is_one_value_unless_sweep_names_it_and_a_failure_spares_the_rest():
    class First:
        def __init__(self, spec, rng):
            assert spec.features > 2

        def act(self, arms):
            return 0

        def update(self, feedback):
            pass

    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 3)), columns=["a", "b", "y"])
    common = {"data": rows, "reward": "y", "agents": {"first": First}, "runs": 2, "horizon": 5}
    alone = tl.compare("linear", features=["a", "b"], **common)
    result = tl.compare("linear", sweep={"features": [["a"], ["a", "b"]]}, **common)
    assert result.table()["regret"].tolist() == [alone.figures("first")["regret"]]
    assert "features = ['a'] failed" in result.warnings()[0]


def test_a_suites_scenarios_are_one_more_column():
    names = ["textbook", "heavy-tails"]
    table = tl.compare(
        "robustness", scenarios=names, agents=["random"], seed=[0, 1], **SMALL
    ).table()
    assert table[["scenario", "seed"]].values.tolist() == [[n, s] for s in (0, 1) for n in names]
    assert (table.groupby("scenario")["difference"].min() == 0).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"prior_sd": []}, "needs a list of values"),
        ({"prior_sd": [1, 1.0]}, "twice"),
        ({"prior_sd": [1, -1]}, "sd"),
        ({"prior_sd": [1, "wide"]}, "sd"),
        ({"horizon": [60, 0]}, "horizon is 0"),
        ({"arms": [2, 2.5]}, "arms is 2.5"),
        ({"runs": [2, 4]}, "same throughout"),
        ({"sweep": {"scale": [1, -1]}}, "linear-ts, scale = -1: scale is -1"),
        ({"sweep": {"scael": [1]}}, "did you mean scale"),
        ({"sweep": {"pg-ts.steps": [1]}}, "no setting to sweep"),
        ({"sweep": {"scale": 1}}, "needs a list"),
        ({"sweep": "scale"}, "Give sweep as"),
        ({"sweep": {"seed": [1]}, "seed": 2}, "give it once"),
        ({"prior": [tl.GaussianPrior()]}, "over a GaussianPrior"),
        ({"prior": [{"mean": 1}], "prior_sd": 2}, "each its own"),
        ({"seed": range(40), "batch": range(1, 40)}, "from 1 to 1,000"),
        ({"seed": [0, 1], "baseline": "randon"}, "no baseline"),
        ({"baseline": "linear-ts"}, "no use without a sweep"),
        ({"agents": {"pg-ts": {"scale": [1], "tune": {"scale": [1]}}}}, "swept and tuned"),
        ({"agents": {"mine": {"agent": None}}}, "in memory"),
        ({"agents": ["pg-ts"], "family": ["bernoulli", "gaussian"]}, "family = gaussian: pg-ts"),
    ],
)
def test_mistakes_are_refused_before_any_run(arguments, message, monkeypatch):
    monkeypatch.setattr(Runner, "play", lambda *_: pytest.fail("It played."))
    with pytest.raises(tl.InputError, match=message):
        tl.compare("logistic", **{"agents": ["linear-ts"]} | arguments)
