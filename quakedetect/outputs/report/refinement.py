"""A catalog before and after `refine`."""

import numpy as np
from matplotlib.figure import Figure

from quakedetect.core.events import MATCH
from quakedetect.core.geography import LocalMap
from quakedetect.core.tables import Table
from quakedetect.outputs.report.style import BLUE, ORANGE

_FRAMED = (1, 99)  # percentiles, so that a stray event does not shrink the rest
_MARGIN_SHARE, _LEAST_MARGIN_KM = 0.1, 0.2


def comparison_figure(before: Table, after: Table) -> Figure | None:
    """Maps and depth sections side by side, at one scale. None unless both catalogs have located events."""
    sides = [own[np.isfinite(own["latitude"])] for own in (before, after)]
    if not all(map(len, sides)):
        return None
    local_map = LocalMap.around(sides[1]["latitude"], sides[1]["longitude"])
    places_km = [
        np.column_stack([local_map.to_km(own["latitude"], own["longitude"]), own["depth_km"]])
        for own in sides
    ]
    low, high = np.percentile(np.vstack(places_km), _FRAMED, axis=0)
    margins_km = np.maximum(_MARGIN_SHARE * (high - low), _LEAST_MARGIN_KM)
    (west, south, top), (east, north, bottom) = low - margins_km, high + margins_km
    figure = Figure((9, 7), layout="constrained")
    maps, sections = figure.subplots(2, 2, sharey="row", height_ratios=(2, 1))
    size = np.clip(150 / np.sqrt(len(sides[1])), 1, 20)
    is_matched = (np.zeros(len(sides[0]), bool), sides[1]["found_by"] == MATCH)
    for column, (title, own, matched) in enumerate(zip(("Before", "After"), places_km, is_matched)):
        for rows, colour, label in (
            (~matched, BLUE, "found by picks"),
            (matched, ORANGE, "found by a template"),
        ):
            style = {"color": colour, "alpha": 0.7, "linewidths": 0}
            maps[column].scatter(own[rows, 0], own[rows, 1], size, label=label if column else None, **style)
            sections[column].scatter(own[rows, 0], own[rows, 2], size, **style)
        maps[column].set(
            title=f"{title}: {len(own):,} located", xlim=(west, east), ylim=(south, north), aspect=1
        )
        sections[column].set(xlabel="km east", xlim=(west, east), ylim=(bottom, top))
    maps[0].set_ylabel("km north")
    sections[0].set_ylabel("depth (km)")
    figure.legend(loc="outside upper right", ncols=2)
    return figure
