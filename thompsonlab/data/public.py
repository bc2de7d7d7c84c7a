"""Public data sets, from the user's copy or from their publishers."""

import hashlib
import http.client
import urllib.request
from pathlib import Path

import numpy as np

from thompsonlab.data.labelled import Labelled, read_labelled, standardized
from thompsonlab.data.table import Source
from thompsonlab.errors import InputError
from thompsonlab.runtime.progress import progress_bar
from thompsonlab.runtime.storage import cache_folder, replacing

COVERTYPE_COLUMNS = (
    "Elevation",
    "Aspect",
    "Slope",
    "Horizontal_Distance_To_Hydrology",
    "Vertical_Distance_To_Hydrology",
    "Horizontal_Distance_To_Roadways",
    "Hillshade_9am",
    "Hillshade_Noon",
    "Hillshade_3pm",
    "Horizontal_Distance_To_Fire_Points",
)

UPWORTHY_URL = "https://osf.io/download/3vqmp/"
UPWORTHY_BYTES = 14_260_949
UPWORTHY_SHA256 = "8368313b060f4015a0c6fb34e6d788163cee29554144aba9390b14922eb9d8ce"


def covertype(source: Source | None = None) -> Labelled:
    """Forest Cover Type (Blackard, Colorado State University): ten numeric columns; type 1 pays.

    Without `source`, scikit-learn downloads the data once.
    """
    if source is not None:
        return read_labelled(source, "Cover_Type", positive=1, features=COVERTYPE_COLUMNS)
    from sklearn import datasets

    try:
        table, types = datasets.fetch_covtype(return_X_y=True)
    except (OSError, http.client.HTTPException) as error:
        raise InputError(
            f"Forest Cover Type could not be downloaded ({error}); give a copy with --data FILE."
        ) from error
    columns = [standardized(column) for column in table.T[: len(COVERTYPE_COLUMNS)]]
    ones = np.ones(len(types))
    names = (*COVERTYPE_COLUMNS, "intercept")
    return Labelled(np.column_stack([*columns, ones]), names, (types == 1).astype(float), ones)


def upworthy() -> Path:
    """The exploratory split of the Upworthy Research Archive, downloaded once and checked.

    Matias, Munger, Aubin Le Quere and Ebersole (2021), CC BY 4.0.
    """
    path = cache_folder("data") / "upworthy-exploratory.csv"
    if path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == UPWORTHY_SHA256:
        return path
    remedy = f"download {UPWORTHY_URL} yourself and give the file's path."
    content = bytearray()
    try:
        with (
            urllib.request.urlopen(UPWORTHY_URL, timeout=60) as response,
            progress_bar("Downloading the Upworthy archive", UPWORTHY_BYTES) as advance,
        ):
            while len(content) <= UPWORTHY_BYTES and (block := response.read(2**18)):
                content += block
                advance(len(block))
    except (OSError, http.client.HTTPException) as error:
        raise InputError(
            f"The Upworthy archive could not be fetched ({error}); {remedy}"
        ) from error
    if hashlib.sha256(content).hexdigest() != UPWORTHY_SHA256:
        raise InputError(f"The downloaded Upworthy archive fails its checksum; {remedy}")
    with replacing(path) as scratch:
        scratch.write_bytes(content)
    return path
