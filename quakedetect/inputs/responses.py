"""Instrument responses, from ground motion to counts."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

_METRES_PER_UNIT = {"M": 1.0, "CM": 1e-2, "MM": 1e-3, "UM": 1e-6, "NM": 1e-9}
_DERIVATIVES = {"": 0, "S": 1, "S2": 2, "S/S": 2}


class Response(NamedTuple):
    """The analogue stages and the overall gain. Digital filters are flat where magnitudes are measured."""

    zeros: tuple[complex, ...]  # rad/s, for ground displacement
    poles: tuple[complex, ...]
    gain: float
    # A further factor, for a response that is given as a list: hertz, amplitude, and phase in radians.
    listed: tuple[tuple[float, float, float], ...] = ()

    @classmethod
    def flat(cls, units: str, counts_per_unit: float = 1.0) -> Response | None:
        """A response that is flat in units such as M/S; None if those are not of ground motion."""
        plain = re.sub(r"[ *^()]", "", units.upper()).replace("SEC", "S")
        length, _, per = re.sub(r"METERS?|METRES?", "M", plain).partition("/")
        if length not in _METRES_PER_UNIT or per not in _DERIVATIVES:
            return None
        return cls((0j,) * _DERIVATIVES[per], (), counts_per_unit / _METRES_PER_UNIT[length])

    @classmethod
    def from_json(cls, fields: Sequence[Any]) -> Response:
        zeros, poles, gain, listed = Response(*fields)
        roots = (tuple(complex(*pair) for pair in pairs) for pairs in (zeros, poles))  # type: ignore[misc]
        return cls(next(roots), next(roots), gain, tuple(map(tuple, listed)))  # type: ignore[arg-type]

    def counts_per_metre(self, frequencies_hz: np.ndarray) -> np.ndarray:
        """The complex response to displacement at frequencies above zero. NaN where a list does not reach."""
        s = 2j * np.pi * frequencies_hz[:, None]
        response = (
            self.gain * np.prod(s - np.array(self.zeros), axis=1) / np.prod(s - np.array(self.poles), axis=1)
        )
        if self.listed:
            listed_hz, amplitudes, phases = np.array(self.listed).T
            logarithms = np.log(amplitudes) + 1j * phases
            response *= np.exp(
                np.interp(np.log(frequencies_hz), np.log(listed_hz), logarithms, np.nan, np.nan)
            )
        return response


def response_of(response: Any) -> Response | None:
    """From an ObsPy response: poles and zeros, a list, or a sensitivity alone. None if it gives no motion."""
    overall = _sensitivity(response) if response else None
    if overall is None:
        return None
    units, counts_per_unit, frequency_hz = overall
    stages = response.response_stages
    analogue = [stage for stage in stages if "LAPLACE" in getattr(stage, "pz_transfer_function_type", "")]
    zeros, poles = (
        tuple(
            complex(root) * (2 * np.pi if "HERTZ" in stage.pz_transfer_function_type else 1)
            for stage in analogue
            for root in getattr(stage, kind)
        )
        for kind in ("zeros", "poles")
    )
    shape = Response(zeros, poles, 1.0, next(filter(None, map(_listed, stages)), ()))
    with np.errstate(all="ignore"):
        # The sensitivity is the whole chain's gain at one frequency, which fixes the scale of the shape.
        height = abs(shape.counts_per_metre(np.array([frequency_hz]))[0])
    flat = Response.flat(units, counts_per_unit)
    if flat is None or not 0 < height < math.inf:
        return None
    return shape._replace(zeros=zeros + flat.zeros, gain=float(flat.gain / height))


def _sensitivity(response: Any) -> tuple[str, float, float] | None:
    """The input units, the counts for each, and the frequency at which that holds."""
    overall, stages = response.instrument_sensitivity, response.response_stages
    if overall and overall.value:
        units = overall.input_units or (stages[0].input_units if stages else "")
        return units or "", float(overall.value), float(overall.frequency or 0)
    if (
        stages
        and all(stage.stage_gain for stage in stages)
        and "COUNT" in (stages[-1].output_units or "").upper()
    ):
        gain = math.prod(stage.stage_gain for stage in stages)
        return stages[0].input_units or "", float(gain), float(stages[0].stage_gain_frequency or 0)
    return None


def _listed(stage: Any) -> tuple[tuple[float, float, float], ...]:
    elements = getattr(stage, "response_list_elements", None) or ()
    rows = sorted(
        (float(e.frequency), float(e.amplitude), float(e.phase))
        for e in elements
        if e.frequency > 0 < e.amplitude
    )
    phases = np.unwrap(np.radians([phase_deg for *_, phase_deg in rows])).tolist()
    return tuple((hertz, amplitude, phase) for (hertz, amplitude, _), phase in zip(rows, phases))
