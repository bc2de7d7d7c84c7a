"""The audit within a comparison: each agent's sample quality, beside its regret and cost."""

import contextlib
from collections.abc import Iterator
from typing import Any

from thompsonlab.errors import InputError
from thompsonlab.evaluation.comparison import checkpoints_report as pages
from thompsonlab.evaluation.comparison.common_histories import CommonHistories, exact_agent
from thompsonlab.evaluation.comparison.own_histories import compare_choices
from thompsonlab.evaluation.comparison.probing import Probe
from thompsonlab.evaluation.comparison.ranking import Ranking
from thompsonlab.evaluation.comparison.sample_quality import SampleQuality
from thompsonlab.evaluation.comparison.study import Appendix
from thompsonlab.evaluation.simulation import pools
from thompsonlab.runtime.keys import root_key
from thompsonlab.runtime.programs import make_room
from thompsonlab.runtime.progress import one_line, progress_bar

EXACT = "The exact sampler"


def audit_agents(result: Ranking) -> Appendix:
    """Measure the draws of every agent that has a posterior."""
    study, plan = result.study, result.study.plan()
    common, key = CommonHistories(study, plan), root_key(study.seed, "audit of agents")
    found = SampleQuality(result, common.trials, len(common.numbers), common.dyadic)
    agents: dict[str, Any] = {name: scored.agent for name, scored in result.agents.items()}
    with progress_bar("Auditing the agents' samplers", len(agents) + 1) as advance:

        def measure(name: str) -> None:
            make_room()
            with _noted(found.skipped, name):
                if name in agents:
                    probe = Probe(agents[name], plan, key)
                    found.scores[name] = common.scores(probe)
                    with _noted(found.no_choices, name):
                        found.choices[name] = compare_choices(probe, study)
                elif (exact := exact_agent(study, plan)) is not None:
                    found.exact = common.scores(Probe(exact, plan, key), independent=True)
            advance(1)

        any_draws = any(getattr(agent, "posterior", None) is not None for agent in agents.values())
        names = [*agents, *[EXACT] * any_draws]
        pools.side_by_side(measure, dict(zip(names, names, strict=True)))
    # Threads finish in any order.
    for table in (found.scores, found.choices, found.skipped, found.no_choices):
        _reorder(table, names)
    return pages.appendix(found)


def _reorder(table: dict[str, Any], names: list[str]) -> None:
    table |= {name: table.pop(name) for name in names if name in table}


@contextlib.contextmanager
def _noted(reasons: dict[str, str], name: str) -> Iterator[None]:
    """One agent's failure spares the others."""
    try:
        yield
    except InputError as error:
        reasons[name] = str(error)
    except Exception as error:
        reasons[name] = f"Its audit stopped with {one_line(error)}"
