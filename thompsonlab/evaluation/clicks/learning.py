"""From a command's options to the way its priors are learned."""

from pathlib import Path

from thompsonlab.data.click_log import ClickLog
from thompsonlab.errors import InputError, look_up, require_range
from thompsonlab.models.items.fine_tuning import FineTuning
from thompsonlab.models.items.prior_fitting import HEADS, PriorLearner
from thompsonlab.models.items.text_encoder import NGRAMS, TextEncoder, usual_prefix
from thompsonlab.runtime.progress import notice


def learner_for(
    log: ClickLog, encoder: str | Path | None, head: str, fine_tune: int, drift: bool, seed: int
) -> PriorLearner:
    """Check the options, and load the encoder if there is text for it to read."""
    look_up("head", head, HEADS)
    require_range("fine_tune", fine_tune, 0, 1000)
    wanted, has_text = str(encoder).lower() != "none", (log["text"] != "").any()
    embeds = wanted and has_text and str(encoder).lower() != NGRAMS
    if fine_tune and not embeds:
        raise InputError("--fine-tune needs text and an encoder; give --text and --encoder.")
    if wanted and not has_text:
        notice("The log has no text, so no encoder is used. Name a column with --text if it has.")
    loaded = None
    if embeds:
        try:
            loaded = TextEncoder(str(encoder), prefix=usual_prefix(str(encoder)))
        except InputError as error:
            if isinstance(error.__cause__, ModuleNotFoundError):
                raise InputError(f"{error} Or give --encoder ngrams, or --encoder none.") from error
            raise
    tuning = FineTuning(int(fine_tune)) if fine_tune else None
    return PriorLearner(loaded, head, tuning, drift, seed, reads_text=bool(wanted and has_text))
