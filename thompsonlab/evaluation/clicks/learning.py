"""From a command's options to the way its priors are learned."""

from pathlib import Path

from thompsonlab.data.click_log import ClickLog
from thompsonlab.errors import InputError, look_up, require_range
from thompsonlab.models.fine_tuning import FineTuning
from thompsonlab.models.prior_fitting import HEADS, PriorLearner
from thompsonlab.models.text_encoder import TextEncoder
from thompsonlab.runtime.progress import notice


def learner_for(
    log: ClickLog, encoder: str | Path | None, head: str, fine_tune: int, drift: bool, seed: int
) -> PriorLearner:
    """Check the options, and load the encoder if there is text for it to read."""
    look_up("head", head, HEADS)
    require_range("fine_tune", fine_tune, 0, 1000)
    wanted, has_text = str(encoder).lower() != "none", (log["text"] != "").any()
    if fine_tune and not (wanted and has_text):
        raise InputError("--fine-tune needs text and an encoder; give --text and --encoder.")
    if wanted and not has_text:
        notice("The log has no text, so no encoder is used. Name a column with --text if it has.")
    loaded = None
    if wanted and has_text:
        try:
            loaded = TextEncoder(str(encoder))
        except InputError as error:
            if isinstance(error.__cause__, ModuleNotFoundError):
                raise InputError(f"{error} Or leave the text out with --encoder none.") from error
            raise
    return PriorLearner(
        loaded, head, FineTuning(int(fine_tune)) if fine_tune else None, drift, seed
    )
