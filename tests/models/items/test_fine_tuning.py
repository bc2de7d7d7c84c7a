import numpy as np
import pytest

from tests.click_logs import made_up_log, tiny_encoder
from thompsonlab.models.items.fine_tuning import FineTuning, fine_tune
from thompsonlab.models.items.prior_fitting import HEADS, reading
from thompsonlab.models.items.text_encoder import TextEncoder
from thompsonlab.models.sequence.past_arms import PastArms

pytest.importorskip("torch")
pytest.importorskip("transformers")


def test_the_sequence_loss_reaches_the_encoder(tmp_path):
    encoder, log = TextEncoder(tiny_encoder(tmp_path)), made_up_log(80)
    texts, before = list(log["headline"]), encoder.fingerprint()
    past = PastArms.from_counts(log["clicks"], log["impressions"], encoder.embed(texts))
    head = reading(HEADS["beta-bernoulli"](past), [(32, True)])
    split = np.split(np.arange(320), [256])
    tuned, alone = (
        fine_tune(encoder, head, past, texts, split, FineTuning(4, rate, 3e-3))
        for rate in (3e-3, 1e-30)
    )
    start, end = tuned[1].curve["validation"].iloc[[0, -1]]
    assert end < start - 0.2
    assert end < alone[1].curve["validation"].min() - 0.1  # the head by itself does not get there
    table = "embeddings.word_embeddings.weight"
    moved = (tuned[0].network.get_parameter(table) - encoder.network.get_parameter(table)).abs()
    assert moved[encoder.tokenizer.convert_tokens_to_ids("amazing")].max() > 1e-3
    assert encoder.fingerprint() == before != tuned[0].fingerprint()
