import json

import equinox as eqx
import jax
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from tests.click_logs import SAVED_PRIOR
from thompsonlab.errors import InputError
from thompsonlab.models.items import item_prior
from thompsonlab.models.items.item_prior import ItemPrior


def test_a_folder_of_the_first_format_still_predicts_the_same():
    """If this fails, priors in use change or break: raise the format, and translate the old one."""
    prior = ItemPrior.load(SAVED_PRIOR)
    today = pd.DataFrame({"section": ["amazing", "boring", "boring"], "length": [22, 20, 99]})
    means = jax.jit(
        jax.vmap(lambda row: [h.encode(row).mean() for h in (prior.head, prior.story.head)])
    )
    alone, in_story = means(prior.attributes(today))
    np.testing.assert_allclose(alone, [0.0569025, 0.0180362, 0.018787], rtol=1e-4)
    np.testing.assert_allclose(in_story, [0.0541713, 0.0171107, 0.0179285], rtol=1e-4)
    np.testing.assert_allclose(alone[:2], expit([-2.9, -4.1]) * np.exp(0.13 / 2), rtol=0.15)
    figures = prior.rate, prior.story.sd.value, prior.drift.error(np.array([np.nan]))[0]
    np.testing.assert_allclose(figures, [0.0366024, 0.313668, 0.0199632], rtol=1e-4)
    assert prior.settings[prior.recommended] == {"scale": 0.5, "bonus": "log"}


def test_a_prior_of_the_first_format_loses_nothing_when_saved_again(tmp_path):
    ItemPrior.load(SAVED_PRIOR).save(tmp_path)
    old, new = (json.loads((each / "prior.json").read_text()) for each in (SAVED_PRIOR, tmp_path))
    assert new.pop("columns")["reward"] == old.pop("columns")["clicks"]
    old["settings"]["horizon-aware"]["bonus"] = "log"  # the only one that it had
    assert old | {"weights": new["weights"], "format": 3, "prefix": None, "wording": None} == new


def test_an_interrupted_save_leaves_the_earlier_prior(tmp_path, monkeypatch):
    prior, save = ItemPrior.load(SAVED_PRIOR), item_prior.save_model
    prior.save(tmp_path)

    def interrupted(model, path):
        save(prior.story.head, path)  # other weights than were there
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(item_prior, "save_model", interrupted)
        with pytest.raises(KeyboardInterrupt):
            prior.save(tmp_path)
    assert eqx.tree_equal(ItemPrior.load(tmp_path).head, prior.head)
    prior.save(tmp_path)
    assert len(list(tmp_path.glob("weights-*"))) == 1


@pytest.mark.parametrize(
    ("text", "message"), [(None, "no prior in"), ('{"format": 4}', "upgrade"), ("{", "damaged")]
)
def test_a_folder_that_is_no_prior_is_refused(tmp_path, text, message):
    if text:
        (tmp_path / "prior.json").write_text(text)
    with pytest.raises(InputError, match=message):
        ItemPrior.load(tmp_path)
