"""Every study that has a name."""

from collections.abc import Callable

from thompsonlab.evaluation.comparison.study import Study
from thompsonlab.studies import (
    checkout,
    classes,
    explicit_vs_generative,
    headlines,
    logistic,
    outcomes,
    rewards,
    robustness,
    samplers,
    segments,
    sequence,
)

_BUILDERS: list[Callable[..., Study]] = [
    explicit_vs_generative.explicit_vs_generative,
    *(logistic.logistic, logistic.news, logistic.covertype, logistic.covertype_clusters),
    *(logistic.diabetes, logistic.table, samplers.samplers),
    *(rewards.linear, rewards.poisson, rewards.categorical, rewards.wine, rewards.gaussian_mixture),
    *(headlines.headlines, sequence.beta_mixture, sequence.generation, sequence.truncation),
    *(sequence.history, sequence.graded, sequence.contextual, robustness.robustness),
    *(segments.segments, segments.unlike_segments),
    *(classes.classes, classes.digits, classes.mushroom, classes.wheel, classes.drift),
    *(checkout.checkout, checkout.checkout_revenue),
    outcomes.outcomes,
]
STUDIES = {build.__name__.replace("_", "-"): build for build in _BUILDERS}
