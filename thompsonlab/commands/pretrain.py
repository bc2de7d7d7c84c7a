"""Learn a prior from past items and their clicks."""

from pathlib import Path
from typing import Any

from thompsonlab.commands.keywords import log_columns
from thompsonlab.commands.repeating import repeatable, saved, stored
from thompsonlab.data.periods import open_log, split_by_time
from thompsonlab.data.table import Source
from thompsonlab.evaluation.clicks.held_out import hold_out
from thompsonlab.evaluation.clicks.learning import learner_for
from thompsonlab.evaluation.clicks.pretraining import Pretraining
from thompsonlab.models.items.prior_fitting import Fit
from thompsonlab.models.items.text_encoder import DEFAULT_ENCODER
from thompsonlab.reports.result import output_folder
from thompsonlab.runtime.progress import notice

TEST_SHARE = 0.2


@repeatable
def pretrain(
    log: Source,
    *,
    encoder: str | Path | None = DEFAULT_ENCODER,
    head: str = "beta-mixture",
    fine_tune: int = 0,
    drift: bool = True,
    min_impressions: int = 1,
    rescale: bool = False,
    seed: int = 0,
    out: str | Path | None = None,
    **columns: Any,
) -> Pretraining:
    """Learn a prior from the first 80% of a log and check it on the rest; then learn from it all.

    Args:
        log: A table of items or of impressions, MIND's folder, or "upworthy"; or the
            `settings.json` of a run to repeat.
        encoder: A transformers model's name or folder; "ngrams" to read the wording alone, which
            needs neither torch nor a download; or "none" to leave the text out.
        head: "beta-mixture", "beta-bernoulli" or "flexible".
        fine_tune: Epochs of training the encoder too. At 0 it is frozen.
        drift: Follow the general click rate over time.
        min_impressions: Leave out items with fewer impressions.
        rescale: Centre the rates' logits on zero, as the PS-AR paper does.
        seed: The random seed.
        out: A folder to save the prior and the report in.
        **columns: The columns for `text`, `reward` (clicks), `trials` (impressions), `arm` (the
            item's id), `time`, `group` and `within`, where they lack the usual names, and a list
            of other `features`.

    Returns:
        The prior, and how well one learned without the log's end predicted that end.

    Raises:
        InputError: If the log lacks clicks or has too few items, or the encoder cannot be loaded.

    Examples:
        >>> clicks = np.random.default_rng(0).binomial(1000, 0.03, 300)
        >>> log = pd.DataFrame({"item": range(300), "clicks": clicks, "impressions": 1000})
        >>> round(tl.pretrain(log, encoder="none").prior.rate, 2)
        0.03
    """
    if out is not None:
        output_folder(out)
    items = open_log(log, log_columns(columns), min_impressions, rescale)
    earlier, later = map(items.take, split_by_time(items, [1 - TEST_SHARE]))
    learner = learner_for(items, encoder, head, fine_tune, drift, seed)
    notice(f"Learning from {len(earlier):,} items, to check on {len(later):,} others.")
    held_out = hold_out(Fit(learner, earlier), later)
    options = {"encoder": encoder, "head": head, "fine_tune": fine_tune, "drift": drift}
    options |= {"min_impressions": min_impressions, "rescale": rescale, "seed": seed}
    settings = {**stored(log=log), **options, **items.columns.as_arguments()}
    notice("Learning the prior from the whole log.")
    fit = Fit(learner, items)
    return saved(Pretraining(fit.with_story, fit, held_out, settings), out)
