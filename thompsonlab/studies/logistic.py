"""Studies of logistic bandits, synthetic and from labelled tables."""

from typing import Any

import numpy as np

from thompsonlab.data import public
from thompsonlab.data.labelled import Labelled, read_labelled
from thompsonlab.data.table import Source
from thompsonlab.environments.logistic import NewArms, News
from thompsonlab.environments.table import FixedRows, RandomRows
from thompsonlab.errors import InputError, require_range
from thompsonlab.evaluation.comparison.study import Study
from thompsonlab.models.regression.glm import GLM

AGENTS = (
    *("pg-ts", "pg-ts-stream", "laplace-ts", "laplace-ts-diagonal", "linear-ts"),
    *("glm-ucb", "laplace-ucb", "greedy", "epsilon-greedy", "random"),
)
MOST_ARMS, MOST_FEATURES = 100_000, 2000
COVERTYPE = "Forest Cover Type (copyright Jock A. Blackard and Colorado State University)"


def logistic(arms: int = 20, features: int = 10) -> Study:
    """New arms every round, with shared weights drawn from the prior."""
    check_sizes(arms, features)
    about = (
        f"Each round offers {arms} new arms with {features} features, the first an intercept. "
        "Clicks follow a logistic regression whose weights are drawn from N(0, I) in each run."
    )
    environment = NewArms(arms, features)
    return Study(name="logistic", about=about, environment=environment, model=GLM(), agents=AGENTS)


def news(arms: int = 3, features: int = 7) -> Study:
    """A few articles with weights of their own, shown to users with binary traits."""
    check_sizes(arms, features)
    about = (
        f"Each of {arms} articles has its own {features} weights, drawn from N(0, I) in each run. "
        "A user's context is an intercept and rare binary traits, as in Russo and others' "
        "“A Tutorial on Thompson Sampling”."
    )
    return Study(
        name="news",
        about=about,
        environment=News(arms, features),
        model=GLM(per_arm=True),
        agents=AGENTS,
        horizon=5000,
        runs=32,
    )


def covertype(data: Source | None = None, arms: int = 20) -> Study:
    """Pick the spruce and fir from random patches of forest. Downloads, unless given --data."""
    about = f"{COVERTYPE}: an intercept and 10 standardised columns; cover type 1 pays."
    return _rows_study("covertype", about, public.covertype(data), arms, GLM())


def covertype_clusters(data: Source | None = None, arms: int = 32) -> Study:
    """Fixed arms: clusters of the same forest, each paying at its share of spruce and fir."""
    from sklearn.cluster import KMeans

    rows = public.covertype(data)
    require_range("arms", arms, 1, min(len(np.unique(rows.features, axis=0)), 1000))
    clusters = KMeans(arms, n_init=1, random_state=0).fit(rows.features)
    rates = np.bincount(clusters.labels_, rows.rewards) / np.bincount(clusters.labels_)
    about = (
        f"{COVERTYPE}: the arms are {arms} k-means centroids of the 10 standardised columns, and "
        "each pays with its cluster's share of cover type 1. The logistic model is only roughly "
        "right here, so its intervals are expected to miss as they narrow."
    )
    environment = FixedRows(clusters.cluster_centers_, rates)
    return Study(
        name="covertype-clusters", about=about, environment=environment, model=GLM(), agents=AGENTS
    )


def diabetes(arms: int = 20) -> Study:
    """Pick the patient whose diabetes will progress most. Real data, with no download."""
    from sklearn.datasets import load_diabetes

    patients = load_diabetes(as_frame=True).frame
    patients["target"] = patients["target"] > patients["target"].quantile(0.75)
    about = (
        "The diabetes data of Efron, Hastie, Johnstone and Tibshirani (2004), as scikit-learn "
        "ships it: 10 baseline measurements. A patient in the top quarter of disease progression "
        "after one year is a hit."
    )
    return _rows_study("diabetes", about, read_labelled(patients, "target"), arms, GLM(), runs=48)


def table(
    data: Source | None = None,
    reward: str | None = None,
    positive: Any = None,
    trials: str | None = None,
    features: list[str] | None = None,
    arms: int = 20,
) -> Study:
    """Pick the paying row from random rows of your own table. Needs --data and --reward."""
    if data is None or reward is None:
        raise InputError("The table study needs --data FILE and --reward COLUMN.")
    rows = read_labelled(data, reward, positive=positive, trials=trials, features=features)
    about = f"Your table, with “{reward}” as the reward and {len(rows.names)} features."
    return _rows_study("table", about, rows, arms)


def _rows_study(
    name: str, about: str, rows: Labelled, arms: int, model: GLM | None = None, runs: int = 100
) -> Study:
    from sklearn.linear_model import LogisticRegression

    check_sizes(arms, len(rows.names))
    seen = rows.trials > 0
    features, successes, trials = rows.features[seen], rows.rewards[seen], rows.trials[seen]
    whole = LogisticRegression(fit_intercept=False, solver="newton-cholesky").fit(
        np.r_[features, features],
        np.repeat([1, 0], len(features)),
        sample_weight=np.r_[successes, trials - successes],
    )
    fitted = whole.predict_proba(features)[:, 1]
    environment = RandomRows(features, successes / trials, fitted, arms)
    about += (
        f" Each round offers {arms} of the {len(features):,} rows at random, and regret counts "
        "against the best label among them. No row's true probability is known, so intervals are "
        "checked against a logistic fit to the whole table. Where that model is wrong, agents fit "
        "the rows that they choose and drift away from it."
    )
    return Study(
        name=name,
        about=about,
        environment=environment,
        model=model,
        agents=AGENTS,
        runs=runs,
        unit="hits",
    )


def check_sizes(arms: int, features: int) -> None:
    """Refuse more arms or features than a study of a regression can hold."""
    require_range("arms", arms, 1, MOST_ARMS)
    require_range("The number of features", features, 1, MOST_FEATURES)
