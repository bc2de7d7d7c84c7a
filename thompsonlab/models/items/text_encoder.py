"""Text as vectors, from any transformers encoder, with a cache on disk."""

import hashlib
import json
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from thompsonlab.errors import InputError, import_extra
from thompsonlab.runtime.progress import progress_bar
from thompsonlab.runtime.storage import cache_folder

DEFAULT_ENCODER = "intfloat/e5-small-v2"
NGRAMS = "ngrams"  # in place of an encoder: the text is read by its wording alone
PAPER_ENCODER = "distilbert/distilbert-base-uncased"
POOLINGS = ("mean", "first")
MAX_TOKENS = 128
BATCH_SIZE = 64
CACHE_FORMAT = 1


class TextEncoder:
    """A pretrained encoder, named as on the Hugging Face hub or by its folder.

    A text's vector is the mean over its first 128 tokens, or with `pooling="first"` the first
    token's. `prefix` goes before every text. The encoder runs on a GPU if torch has one.
    """

    def __init__(self, name: str | Path, pooling: str = "mean", prefix: str = "") -> None:
        if pooling not in POOLINGS:
            raise InputError(f"pooling is {pooling!r}; choose from {', '.join(POOLINGS)}.")
        self.name, self.pooling, self.prefix = str(name), pooling, prefix
        self.torch = import_extra("torch", "text")
        transformers = import_extra("transformers", "text")
        local = {"trust_remote_code": False}  # a model's folder must not be able to run code
        try:
            config = transformers.AutoConfig.from_pretrained(self.name, **local)
            # Of an encoder and a decoder, such as T5, only the first half is wanted.
            # Once saved, that half no longer says that it had a decoder.
            encoder_only = any(name.endswith("EncoderModel") for name in config.architectures or ())
            whole = not (config.is_encoder_decoder or encoder_only)
            loader = "AutoModel" if whole else "AutoModelForTextEncoding"
            with _no_progress_bars():
                network = getattr(transformers, loader).from_pretrained(self.name, **local)
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(self.name, **local)
        except (OSError, ValueError, safetensors.SafetensorError) as error:
            raise InputError(
                f"The encoder {self.name!r} could not be loaded ({str(error).splitlines()[0]}); "
                "give --encoder a model's name or folder, or none."
            ) from error
        device = self.torch.accelerator.current_accelerator(check_available=True)
        self.network = network.float().to(device or "cpu").eval()
        if self.tokenizer.pad_token is None:
            self.tokenizer.pad_token = self.tokenizer.eos_token

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """One row for each text. Only texts that the cache lacks go through the network."""
        keys = {text: hashlib.sha256((self.prefix + text).encode()).digest() for text in texts}
        path = cache_folder("embeddings") / f"{CACHE_FORMAT}-{self.fingerprint()}.sqlite"
        with closing(sqlite3.connect(path, timeout=600)) as cache:
            cache.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, value BLOB)")
            query = "SELECT value FROM vectors WHERE key = ?"
            with cache:  # one transaction, so that the file is not locked anew for each text
                cache.execute("BEGIN")
                found = {text: cache.execute(query, [key]).fetchone() for text, key in keys.items()}
            stored = {text: row[0] for text, row in found.items() if row}
            if missing := [text for text in keys if text not in stored]:
                with progress_bar("Embedding text", len(missing)) as advance:
                    for batch in by_length(missing, BATCH_SIZE):
                        chosen = [missing[index] for index in batch]
                        with self.torch.inference_mode():
                            pooled = self.pooled(chosen).cpu().numpy().astype("<f4")
                        stored.update(zip(chosen, map(np.ndarray.tobytes, pooled), strict=True))
                        rows = [(keys[text], stored[text]) for text in chosen]
                        with cache:  # a transaction: an interruption costs one batch at most
                            cache.executemany("REPLACE INTO vectors VALUES (?, ?)", rows)
                        advance(len(batch))
        vectors = np.stack([np.frombuffer(stored[text], "<f4") for text in texts])
        return vectors.reshape(len(texts), len(POOLINGS), -1)[:, POOLINGS.index(self.pooling)]

    def pooled(self, texts: Sequence[str]) -> Any:
        """A tensor of (texts, poolings, width), which carries gradients unless they are off."""
        # No token is near 100 characters long, so the cut only spares the tokenizer's time.
        cut = [self.prefix + text[: 100 * MAX_TOKENS] or " " for text in texts]
        limit = min(MAX_TOKENS, getattr(self.network.config, "max_position_embeddings", MAX_TOKENS))
        tokens = self.tokenizer(
            cut, padding=True, truncation=True, max_length=limit, return_tensors="pt"
        ).to(self.network.device)
        states = self.network(**tokens).last_hidden_state
        mask = tokens["attention_mask"][..., None]
        mean = (states * mask).sum(1) / mask.sum(1).clamp(min=1)
        return self.torch.stack([mean, states[:, 0]], dim=1)

    def fingerprint(self) -> str:
        """A digest of the weights and the vocabulary, so that only true copies share a cache."""
        digest = hashlib.sha256(json.dumps(self.tokenizer.get_vocab(), sort_keys=True).encode())
        for name, weights in self.network.named_parameters():
            if not name.startswith("pooler."):  # unused, and random where the checkpoint has none
                digest.update(weights.detach().cpu().contiguous().numpy())
        return digest.hexdigest()[:32]

    def save(self, folder: Path) -> None:
        """Write the weights, as safetensors, and the tokenizer."""
        with _no_progress_bars():
            self.network.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)


def usual_prefix(name: str | Path) -> str:
    """What the encoder's makers ask for before a text that is to be used as features."""
    return "query: " if re.search(r"(^|-)e5-(small|base|large)", Path(name).name) else ""


def by_length(texts: Sequence[str], size: int) -> list[np.ndarray]:
    """Batches of indices whose texts are of like length, so that little work goes on padding."""
    order = np.argsort([len(text) for text in texts], kind="stable")
    return [order[start : start + size] for start in range(0, len(order), size)]


@contextmanager
def _no_progress_bars() -> Iterator[None]:
    """Hide the bars that transformers draws for work of a moment, and restore the user's choice."""
    logging = import_extra("transformers", "text").logging
    shown = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if shown:
            logging.enable_progress_bar()
