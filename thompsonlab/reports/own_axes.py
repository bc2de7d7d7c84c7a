"""Putting a report's figure on a user's own axes.

The figure is copied, and the copy's artists are moved over. So any figure will do, however it was
drawn, and nothing behind it is computed again.
"""

import copy
from typing import TYPE_CHECKING, Any

import numpy as np

from thompsonlab.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

AS_TEXT: Any = {"parse_math": False, "usetex": False}  # labels may hold a user's "$" or "_"


def draw_into(figure: "Figure", given: Any) -> "Figure":
    """Draw each of the figure's panels on one of the given axes, and give their figure."""
    from matplotlib.axes import Axes

    targets, count = list(np.ravel(given)), len(figure.axes)
    if len(targets) != count or not all(isinstance(each, Axes) for each in targets):
        wanted = "one matplotlib Axes" if count == 1 else f"a list of {count} matplotlib Axes"
        raise InputError(f"This plot has {count} panel(s); give ax {wanted}.")
    for source, target in zip(copy.deepcopy(figure).axes, targets, strict=True):
        _copy_scales(source, target)
        _move_artists(source, target)
    if figure.legends:
        for text in targets[0].legend(frameon=False, fontsize="small").get_texts():
            text.set(**AS_TEXT)
    return targets[0].get_figure(root=True)


def _copy_scales(source: "Axes", target: "Axes") -> None:
    """The scales, limits, ticks, labels and title."""
    for name in "xy":
        own, new = getattr(source, f"{name}axis"), getattr(target, f"{name}axis")
        scale, limits = own.get_scale(), getattr(source, f"get_{name}lim")()
        options = {"linthresh": own.get_transform().linthresh} if scale == "symlog" else {}
        getattr(target, f"set_{name}scale")(scale, **options)
        new.set_major_locator(own.get_major_locator())
        new.set_major_formatter(own.get_major_formatter())
        new.set_minor_locator(own.get_minor_locator())
        getattr(target, f"set_{name}lim")(limits)
        new.set_label_text(own.get_label_text(), **AS_TEXT)
        for tick in new.get_major_ticks():
            tick.label1.set(**AS_TEXT)
    for place in ("left", "center", "right"):
        if title := source.get_title(place):
            target.set_title(title, loc=place, **AS_TEXT)


def _move_artists(source: "Axes", target: "Axes") -> None:
    from matplotlib.collections import Collection
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    def coordinates(axes: "Axes") -> list[Any]:
        mixed = axes.get_xaxis_transform("grid"), axes.get_yaxis_transform("grid")
        return [axes.transData, axes.transAxes, *mixed]

    pairs = zip(coordinates(source), coordinates(target), strict=True)
    counterparts = {id(old): new for old, new in pairs}

    def moved(transform: Any) -> Any:
        return counterparts.get(id(transform), transform)

    drawn = {*source.lines, *source.collections, *source.patches, *source.texts}
    for artist in [each for each in source.get_children() if each in drawn]:
        if isinstance(artist, Line2D):  # dates and categories as the numbers that they became
            artist.set_data(*np.transpose(artist.get_xydata()))
        elif isinstance(artist, Collection):
            artist.set_offset_transform(moved(artist.get_offset_transform()))
        own = artist.get_data_transform() if isinstance(artist, Patch) else artist.get_transform()
        source.add_artist(artist).remove()  # adding it ends the copy's tie to the original axes
        artist.set_transform(moved(own))
        artist.set_clip_path(target.patch)
        target.add_artist(artist)
    target.containers.extend(source.containers)  # bars and error bars keep their labels there
