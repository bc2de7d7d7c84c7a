"""The posterior's mode and curvature, with the variances and delays that go with them.

It is an approximation: Laplace's, on a quasi-likelihood, with variances by empirical Bayes. For
click rates with nothing else to model, it is the exact Beta posterior.
"""

from typing import NamedTuple

import numpy as np

from thompsonlab.models.mixed_belief import NO_SANDWICH, Mixed
from thompsonlab.models.numpy_links import INVERSE_LINKS
from thompsonlab.models.observation.rows import CLOSED, OPENED, RECORDED, TOTAL
from thompsonlab.samplers.mixed.algebra import Solution
from thompsonlab.samplers.mixed.design import MixedDesign
from thompsonlab.samplers.mixed.ledger import Ledger
from thompsonlab.samplers.mixed.regression import Exposure, FittedRows, MixedModel, linked
from thompsonlab.samplers.mixed.variances import MOST_SPREAD, Dispersions, spreads

MOST_STEPS, LONGEST_STEP = 100, 1.5  # the latter in logits or logs
SETTLED, STEADY = 1e-2, 0.03  # Newton's decrement; and the change in a variance


class Estimates(NamedTuple):
    """Where one fit ended and the next begins. Weights cover all features, even constant ones.

    Attributes:
        spreads: The own weights' prior sds, in prior units.
        starts, levels: Each period's first time, and its level.
        multipliers: (any, 2) A position, or minus a class of visit, and its log multiplier.
    """

    own: np.ndarray
    shared: np.ndarray
    spreads: np.ndarray
    starts: np.ndarray
    levels: np.ndarray
    multipliers: np.ndarray


class MixedFit(NamedTuple):
    """`own` and `others` are the effects as `model` orders them, and `rows` what they give."""

    model: MixedModel
    own: np.ndarray
    others: np.ndarray
    spreads: np.ndarray
    noise: Dispersions
    rows: FittedRows
    solution: Solution
    converged: bool

    @property
    def levels(self) -> np.ndarray:
        """Of the periods."""
        return self.others[self.model.shared : self.model.inner]

    def estimates(self) -> Estimates:
        """For the next fit."""
        model, structure = self.model, self.model.ledger.structure
        own, (shared, spread) = (
            np.zeros((model.arms, structure.size)),
            np.zeros((2, structure.size)),
        )
        own[:, model.own_columns], spread[model.own_columns] = self.own, self.spreads
        shared[model.shared_columns] = self.others[: model.shared]
        multipliers = np.column_stack([_multiplied(model.design), self.others[model.inner :]])
        starts = model.design.spans[: model.design.levels, 0]
        return Estimates(own[:, -structure.own :], shared, spread, starts, self.levels, multipliers)

    def usual_level(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each group of periods, the one level that gives its traffic the same mean reward.

        Also (periods,) how much each period's level counts in its group's.
        """
        model, design = self.model, self.model.design
        exposed = design.weights * model.exposure.trials * self.rows.multiplier
        traffic = np.maximum(np.bincount(design.period, exposed, design.levels), 1e-100)
        usual = exposed @ (self.rows.predictor - self.levels[design.period]) / traffic.sum()
        usual = 0 if model.link == "identity" else usual
        means, whole = INVERSE_LINKS[model.link](usual + self.levels), np.bincount(groups, traffic)
        level = linked(model.link, np.bincount(groups, traffic * means) / whole) - usual
        slopes = {"logit": means * (1 - means), "log": means, "identity": 1}[model.link] * traffic
        return level, slopes / np.maximum(np.bincount(groups, slopes), 1e-300)[groups]

    def reference(self) -> np.ndarray:
        """Each row's mean reward in the first position, on a first visit, in a usual period."""
        design, predictor = self.model.design, self.rows.predictor
        if design.levels:
            level, _ = self.usual_level(np.zeros(design.levels, int))
            predictor = predictor + level - self.levels[design.period]
        return INVERSE_LINKS[self.model.link](predictor)

    def belief(self) -> Mixed:
        """About each arm's mean in the first position and on first visits, once all have paid."""
        model, design, (*_, root, coupling, others_root) = (
            self.model,
            self.model.design,
            self.solution,
        )
        size = max(model.shared, 1)
        mean, shared_root = np.zeros(size), np.zeros((size, 1 + len(others_root)))
        mean[: model.shared] = self.others[: model.shared]
        shared_root[: model.shared, 1:] = others_root[: model.shared]
        shared_root[-1, 0] = (
            model.exposure.beyond * (model.mean if model.link == "identity" else 1) / 2
        )
        if design.levels:
            level, shares = self.usual_level(np.zeros(design.levels, int))
            mean[-1] += level[0]
            shared_root[-1, 1:] += shares @ others_root[model.shared : model.inner]
        flat = np.zeros((self.own.size, shared_root.shape[1]))
        flat[:, 1:] = coupling.reshape(self.own.size, len(others_root))
        loadings = np.vstack([flat, shared_root])
        if loadings.shape[1] > len(loadings):  # the same covariance from fewer normal numbers
            loadings = np.transpose(np.linalg.qr(loadings.T, mode="r"))
        shapes, binary = np.zeros((0, 2)), model.ledger.structure.outcome == "binary"
        if model.rates:
            rates = INVERSE_LINKS["logit"](self.own + mean)
            shapes = root[:, 0] ** -2 / np.hstack([np.maximum(1 - rates, 1e-15), rates])
        items, noises, curves = len(design.item_columns), loadings.shape[1], len(design.curves)
        shared = loadings[-size:]
        return Mixed(
            self.own,
            root,
            loadings[:-size].reshape(*self.own.shape, noises),
            mean[curves:].reshape(items, -1),
            shared[curves:].reshape(items, -1, noises),
            design.item_columns,
            design.user_columns,
            model.link,
            np.zeros(0) if binary else self.noise.freedom,
            shapes,
            design.curves,
            mean[:curves],
            shared[:curves],
            sandwich(self),
        )


def score_products(fit: MixedFit, chosen: np.ndarray) -> np.ndarray:
    """(2, own, own) Over the merged visits and these rows: the squared scores, and their mean.

    The two differ where the noise depends on the user. They are sums over all arms.
    """
    model, rows, structure = fit.model, fit.rows, fit.model.ledger.structure
    chosen = chosen & (model.design.source >= len(model.ledger.merged))
    scores = model.scores(rows)
    own, at = model.own[chosen], model.own_places
    sums = np.zeros((2, structure.own, structure.own))
    for whole, weights in zip(sums, (scores**2, model.information(rows).clip(0)), strict=True):
        whole[np.ix_(at, at)] = (own.T * weights[chosen]) @ own * model.unit**2
    return sums if model.ledger.score_products is None else sums + model.ledger.score_products


def sandwich(fit: MixedFit) -> np.ndarray:
    """As `Mixed` describes it: White's (1980) covariance of the own weights, and the model's."""
    model, structure = fit.model, fit.model.ledger.structure
    if structure.outcome == "binary" or model.own.shape[1] == 1:
        return NO_SANDWICH
    at = model.own_places
    sums = score_products(fit, np.ones(len(model.totals), bool))[:, at][..., at]
    squares, information = sums + np.eye(len(at))
    covariance = np.linalg.inv(information)
    return np.array([covariance @ squares @ covariance, covariance])


def fitted(ledger: Ledger, items: np.ndarray, start: Estimates | None) -> MixedFit:
    """To all of a ledger. `items` are as `MixedDesign.of` takes them."""
    design = MixedDesign.of(ledger, items)
    fit = _scored(MixedModel(ledger, design, _exposure(ledger, design, 1.0)), start)
    if fit.model.exposure.waiting and ledger.reports.paid[1:].any():
        # Delays are learned from how many conversions each visit has yet to bring.
        exposure = _exposure(ledger, design, np.abs(fit.rows.mean) / _positive(fit), True)
        fit = _scored(MixedModel(ledger, design, exposure), fit.estimates())
    return fit


def _positive(fit: MixedFit) -> np.ndarray:
    return np.maximum(fit.model.exposure.maturity, 1e-9)


def _exposure(
    ledger: Ledger, design: MixedDesign, means: np.ndarray | float, waiting: bool = False
) -> Exposure:
    rows, reports, structure = design.rows, ledger.reports, ledger.structure
    opened, closed, recorded = rows[:, OPENED], rows[:, CLOSED], rows[:, RECORDED]
    reported = Exposure(closed + recorded, np.ones(len(rows)), False, 0.0)
    late = reports.late or reports.late_totals
    if structure.unrewarded == "unknown":
        opened = closed
    # Zeros that closed all visits may still have come before their conversions, as by `expire`.
    delays = structure.unrewarded is None and reports.paid[1:].any()
    if not (late or delays) and design.weights @ (opened - closed) <= 0:
        return reported
    young = design.ages < np.inf
    delayed = opened + reports.late_totals * recorded
    expected = np.maximum(design.weights * delayed * young * means, 0)
    shares, beyond = reports.maturity(design.ages, expected)
    if not (waiting or late or structure.unrewarded == "zero"):
        due = design.weights @ (opened * shares) / (1 - beyond)
        if design.extremes.lowest[:, 0].min() < 0:  # so silence is no plain absence of a reward
            return reported
        if not reports.waiting_tells(due, design.weights @ closed, structure.outcome == "binary"):
            return reported
    trials, shares = opened + recorded, np.where(young, np.maximum(shares, 1e-6), 1)
    mixed = (trials - delayed * (1 - shares)) / np.where(trials > 0, trials, 1)
    return Exposure(trials, np.where(trials > 0, mixed, shares), True, beyond)


def _scored(model: MixedModel, start: Estimates | None) -> MixedFit:
    structure = model.ledger.structure
    own, others, spread = _begun(model, start)
    noise = Dispersions(np.full(model.arms, model.guess), np.full(model.arms, 3.0))
    learns_noise, converged = structure.outcome != "binary" and model.varied, False
    rows, fitted_weights = model.at(own, others, noise.values), 0.0
    for number in range(MOST_STEPS):
        before = np.r_[noise.values, spread]
        if learns_noise and (number or start is not None):
            noise = _noise(model, rows, fitted_weights or own.size + len(others))
            rows = model.at(own, others, noise.values)
        sds = spread * model.unit
        solution = model.step(rows, own, others, sds, model.scatter(rows, noise.values))
        moves = model.predictors(solution.own_step, solution.shared_step)[
            model.link == "identity" :
        ]
        longest = max(np.abs(move).max(initial=LONGEST_STEP) for move in moves)
        share = LONGEST_STEP / longest / (1 + (number > 20))  # halved, in case it oscillates
        own, others = own + share * solution.own_step, others + share * solution.shared_step
        rows = model.at(own, others, noise.values)
        if not model.rates:
            variances, shared = solution.variances()
            determined = 1 - np.r_[(variances / sds**2).ravel(), shared * model.prior_precision]
            fitted_weights = float(determined.sum())
            spread = spreads(own / model.unit, variances / model.unit**2, spread)
            spread = spread if model.link == "identity" else np.minimum(spread, MOST_SPREAD)
        changes = np.abs(np.r_[noise.values, spread] / before - 1)
        steady = changes.max() < STEADY * (1 + number / 10) and (number or not learns_noise)
        if converged := bool(solution.decrement < SETTLED * (1 + own.size / 10) and steady):
            break
    return MixedFit(model, own, others, spread, noise, rows, solution, converged)


def _begun(model: MixedModel, start: Estimates | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The own weights, the other effects and the spreads to begin from."""
    design = model.design
    own, others = np.zeros((model.arms, len(model.own_columns))), model.prior_mean.copy()
    spread = np.ones(own.shape[1])
    if start is not None and start.shared.any():  # which it lacks while there are only rates
        own[: len(start.own)] = start.own[:, model.own_places]
        others[: model.shared] = start.shared[model.shared_columns]
        spread = np.where(start.spreads[model.own_columns] > 0, start.spreads[model.own_columns], 1)
        if design.levels and len(start.starts):
            others[model.shared : model.inner] = np.interp(design.spans[:, 0], *start[3:5])
        known = dict(start.multipliers.tolist())
        others[model.inner :] = [known.get(each, 0) for each in _multiplied(design).tolist()]
    if model.rates:  # which is the mode already, if there are no other effects
        inside, outside = model.predictors(0 * own, others)
        exposed = model.exposure.trials * model.exposure.maturity * np.exp(outside + inside)
        clicks, trials = model.by_arm(design.rows[:, TOTAL], exposed).clip(0).T
        shapes = 1 + np.column_stack([clicks, np.maximum(trials - clicks, 0)])
        own = -np.diff(np.log(shapes))
    return own, others, spread


def _multiplied(design: MixedDesign) -> np.ndarray:
    return np.r_[design.positions[1:], -design.classes[1:]]


def _noise(model: MixedModel, rows: FittedRows, fitted_weights: float) -> Dispersions:
    design, squares = model.design, model.squares(rows.mean)
    sums = model.by_arm(squares, model.observations * rows.variance, model.observations)
    single = (model.observations == 1) & (design.source >= len(model.ledger.merged))
    typical = np.maximum(sums[:, 0], 0) / np.maximum(sums[:, 2], 1e-9) + 1e-300
    standard = (
        squares[single].clip(0, 1e100 * typical[design.arm[single]]) / typical[design.arm[single]]
    )
    kurtosis = len(standard) * (standard**2).sum() / max(standard.sum() ** 2, 1e-300)
    if design.extremes.lowest[:, 0].min() >= 0 and model.mean > 0:
        # Rewards that are mostly zeros have heavy tails, even if the recent ones were all zeros.
        kurtosis = max(kurtosis, sums[:, 0].sum() / max(sums[:, 2].sum(), 1) / model.mean**2)
    return Dispersions.of(sums, fitted_weights, model.guess, kurtosis)
