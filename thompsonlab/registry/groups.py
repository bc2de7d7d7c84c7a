"""Which agents matter: the recommended ones, and what each of the others is there for."""

from collections.abc import Iterable

# docs/guide/choosing.md says what each is for. A store serves all of them.
RECOMMENDED = (
    *("auto", "mixed-ts", "uniform-ts", "period-ts", "revenue-ts", "autoscaled-ts", "laplace-ucb"),
    *("laplace-hmc-ts", "dense-nuts-ts", "ps-ar-mixture", "horizon-aware"),
)
BASELINES = (
    *("random", "even-split", "ab-test", "greedy", "epsilon-greedy", "ucb", "glm-ucb"),
    *("linear-ts", "laplace-ts-diagonal", "uniform-ts-tuned", "oracle-ts", "neural-linear"),
    *("squarecb", "dpt", "sequence-greedy", "ps-ar-mixture-no-text", "tree-ts"),
)
WRONG = "independent-draws", "one-draw", "top-category-ts"
GROUPS = {
    "recommended": "Start with one of these.",
    "method": "The papers' methods, and Thompson sampling on each of the other samplers.",
    "baseline": "What the papers measure those methods against.",
    "deliberately wrong": "Each makes a known mistake, to show what it costs. Never deploy one.",
}


def grouped(names: Iterable[str]) -> dict[str, list[str]]:
    """These agents by group, the recommended first. Any that is not listed above is a method."""
    listed = {*RECOMMENDED, *BASELINES, *WRONG}
    methods = [name for name in names if name not in listed]
    return dict(zip(GROUPS, map(list, (RECOMMENDED, methods, BASELINES, WRONG)), strict=True))
