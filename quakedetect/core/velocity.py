"""Velocity models that depend on depth alone."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from quakedetect.config import VelocityLayer

Layers = tuple[VelocityLayer, ...]
MANTLE_VP_KM_S = 7.5  # rock this fast is below the Moho


def layers_through(nodes: Sequence[Sequence[float]]) -> Layers:
    """Layers that run linearly through rows of depth in km, Vp and Vs. A depth given twice is a step."""
    layers = [
        VelocityLayer(top, vp, vs, (vp_below - vp) / (bottom - top), (vs_below - vs) / (bottom - top))
        for (top, vp, vs), (bottom, vp_below, vs_below) in pairwise(nodes)
        if bottom > top
    ]
    return (*layers, VelocityLayer(*nodes[-1]))


# A continental crust, slow at the top where rock is cracked and wet, over the mantle of ak135
# (Kennett, Engdahl and Buland, 1995).
_SHALLOW_NODES = [(0, 4.5, 2.45), (1.5, 5.6, 3.12), (4, 6.05, 3.48)]
_DEEP_NODES = [
    (15, 6.3, 3.62),
    (33, 6.8, 3.9),
    (33, 8.04, 4.48),
    (120, 8.05, 4.5),
    (210, 8.3, 4.52),
    (410, 9.03, 4.87),
    (410, 9.36, 5.08),
    (660, 10.2, 5.61),
    (660, 10.79, 5.96),
    (760, 11.06, 6.21),
]


def default_layers(ground_km: float = 0) -> Layers:
    """The default model, with its slow top beginning at this depth."""
    return layers_through(
        [*((ground_km + depth_km, vp, vs) for depth_km, vp, vs in _SHALLOW_NODES), *_DEEP_NODES]
    )


DEFAULT_LAYERS = default_layers()


def speeds_km_s(layers: Layers | None, depths_km: np.ndarray | float) -> np.ndarray:
    """Vp and Vs at some depths below sea level, shape (2, ...). None is the default model."""
    rows = np.array(
        [
            (k.top_km, k.vp_km_s, k.vs_km_s, k.vp_gradient_per_s, k.vs_gradient_per_s)
            for k in layers or DEFAULT_LAYERS
        ]
    )
    tops_km, speeds, gradients = rows[:, 0], rows[:, 1:3].T, rows[:, 3:].T
    layer = (np.searchsorted(tops_km, depths_km, side="right") - 1).clip(0)
    # No gradient is followed above the first top or below the last, where it would have no end.
    return speeds[:, layer] + gradients[:, layer] * (
        np.clip(depths_km, tops_km[0], tops_km[-1]) - tops_km[layer]
    )
