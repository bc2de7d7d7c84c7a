import numpy as np
import pytest

from tests.click_logs import tiny_encoder
from thompsonlab.errors import InputError
from thompsonlab.models.items import text_encoder
from thompsonlab.models.items.text_encoder import TextEncoder

pytest.importorskip("torch")
pytest.importorskip("transformers")

TEXTS = ["amazing w1", "", "boring " * 100_000, "驚くべき見出し 🎉", "amazing w1", "w2"]


@pytest.fixture
def encoder(tmp_path, monkeypatch):
    monkeypatch.setenv("THOMPSONLAB_CACHE", str(tmp_path / "cache"))
    return TextEncoder(tiny_encoder(tmp_path / "encoder"))


def count_texts(encoder, monkeypatch, fail_after=np.inf):
    seen, pooled = [], encoder.pooled

    def counted(texts):
        if len(seen) >= fail_after:
            raise KeyboardInterrupt
        seen.extend(texts)
        return pooled(texts)

    monkeypatch.setattr(encoder, "pooled", counted)
    return seen


def test_odd_texts_get_the_vectors_that_they_would_get_alone(encoder):
    vectors = encoder.embed(TEXTS)
    for text, vector in zip(TEXTS, vectors, strict=True):
        tokens = encoder.tokenizer(text, truncation=True, max_length=128, return_tensors="pt")
        alone = encoder.network(**tokens).last_hidden_state[0].mean(0).detach()
        np.testing.assert_allclose(vector, alone, atol=1e-5)
    assert not np.allclose(vectors[0], vectors[-1], atol=1e-2)


def test_a_copy_shares_the_cache_and_other_weights_do_not(encoder, tmp_path, monkeypatch):
    vectors = encoder.embed(TEXTS)
    encoder.save(tmp_path / "copy")
    copy = TextEncoder(tmp_path / "copy")
    seen = count_texts(copy, monkeypatch)
    np.testing.assert_array_equal(copy.embed([*TEXTS, "w3"])[:-1], vectors)
    assert seen == ["w3"]
    retrained = TextEncoder(tiny_encoder(tmp_path / "encoder", seed=1))
    assert not np.allclose(retrained.embed(TEXTS), vectors, atol=1e-2)


def test_the_encoder_half_of_t5_embeds_alike_after_each_reload(encoder, tmp_path):
    import transformers

    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(vocab_size=len(encoder.tokenizer), **sizes)
    transformers.T5ForConditionalGeneration(config).save_pretrained(tmp_path / "t5")
    encoder.tokenizer.save_pretrained(tmp_path / "t5")
    t5 = TextEncoder(tmp_path / "t5")
    expected = t5.pooled(TEXTS[:2]).detach()
    for name in ("copy", "copy of the copy"):
        t5.save(tmp_path / name)
        t5 = TextEncoder(tmp_path / name)
        np.testing.assert_allclose(t5.pooled(TEXTS[:2]).detach(), expected, atol=1e-6)


def test_an_interruption_keeps_the_finished_batches(encoder, monkeypatch):
    monkeypatch.setattr(text_encoder, "BATCH_SIZE", 2)
    with monkeypatch.context() as patch:
        count_texts(encoder, patch, fail_after=4)
        with pytest.raises(KeyboardInterrupt):
            encoder.embed(TEXTS)
    seen = count_texts(encoder, monkeypatch)
    np.testing.assert_allclose(
        encoder.embed(TEXTS)[0], encoder.pooled(TEXTS[:1])[0, 0].detach(), atol=1e-5
    )
    assert len(seen) == 2


def test_a_folder_without_a_model_is_refused(tmp_path):
    with pytest.raises(InputError, match="--encoder"):
        TextEncoder(tmp_path)
