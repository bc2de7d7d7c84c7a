"""The flags of the commands that read a click log."""

from typing import Annotated, Any

import typer

from thompsonlab.cli.common import column

_LEARNING = "Learning the prior"


def _learning(text: str, **others: Any) -> typer.models.OptionInfo:
    return typer.Option(help=text, rich_help_panel=_LEARNING, **others)


Log = Annotated[
    str,
    typer.Argument(
        help="A table of items or impressions, MIND's folder, `upworthy` or settings.json."
    ),
]
Text = Annotated[str | None, column("The headline or description.")]
Reward = Annotated[str | None, column("Clicks, or whether an impression was clicked.")]
Trials = Annotated[str | None, column("Impressions. Without it, a row is one impression.")]
Arm = Annotated[str | None, column("An item's identifier, whose rows are added up.")]
Time = Annotated[str | None, column("When the item ran.")]
Group = Annotated[str | None, column("The story or test of which the item is a variant.")]
Within = Annotated[str | None, column("What variants must also share to be compared.")]
Features = Annotated[
    str | None, column("Other numbers and categories, separated by commas, or none.")
]
Encoder = Annotated[
    str | None,
    _learning(
        "A transformers model's name or folder, `ngrams` or `none`.", show_default="e5-small-v2"
    ),
]
FineTune = Annotated[int | None, _learning("Epochs of training the encoder too.", metavar="EPOCHS")]
Drift = Annotated[
    bool | None, _learning("Follow the general click rate over time.", show_default="drift")
]
MinImpressions = Annotated[int | None, _learning("Drop items with fewer impressions.")]
Rescale = Annotated[bool | None, _learning("Centre the rates' logits on zero, as the paper does.")]
Head = Annotated[str | None, _learning("beta-mixture (the default), beta-bernoulli or flexible.")]
