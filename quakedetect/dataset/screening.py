"""Finding the earthquakes that a catalog leaves out, so that they are not taught as noise."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from quakedetect.config import ScanSettings
from quakedetect.core.spans import intersect, subtract, union
from quakedetect.dataset.examples import Example
from quakedetect.dataset.synthetic.simulation import QUIET_BEFORE_S
from quakedetect.models.model import load_model
from quakedetect.scanning.scanner import Scanner
from quakedetect.waveforms.recording import Recording

# Far below a catalog's thresholds: noise is plentiful, and an earthquake taught as noise makes a model deaf.
_SUSPICIOUS = ScanSettings(detection_threshold=0.5, pick_threshold=0.3, support_threshold=0.3)
_CODA_S = 10.0  # after a pick or the traced end of a trigger, where a weak S or coda may follow
_OWN_ONSET_S = 1.0  # a pick this near a labelled arrival is a reading of it, right or wrong
_ONSET_S = 1.0  # on each side of a pick, in which a window could see it at its centre


@cache
def _scanner() -> Scanner:
    return Scanner(load_model("bundled"), _SUSPICIOUS)


def screened(example: Example, read: Callable[[int], Recording | None]) -> Example:
    """The example without the noise in which the bundled model suspects an event, which becomes `unlisted`.

    `read` gives the example's data at another sampling rate, should the bundled model need that.
    """
    if not (example.quiet or example.complete):
        return example
    rate_hz = _scanner().model.features.sampling_rate_hz
    recording = example.recording if example.recording.rate_hz == rate_hz else read(rate_hz)
    if recording is None:
        return example
    picks, triggers = _scanner().scan(recording)
    starts = np.concatenate([picks["time"], np.fmin(triggers["time"], triggers["onset"])]) - QUIET_BEFORE_S
    ends = np.concatenate([picks["time"], triggers["end"]]) + _CODA_S
    events = union(zip(starts.tolist(), ends.tolist()))
    onsets = subtract(
        [(time - _ONSET_S, time + _ONSET_S) for time in picks["time"].tolist()],
        [(arrival.start - _OWN_ONSET_S, arrival.end + _OWN_ONSET_S) for arrival in example.arrivals],
    )
    # The coda of a labelled arrival stays noise to the picker, but for the onsets in it.
    complete = subtract(example.complete, onsets if example.arrivals else events)
    quiet, unlisted = subtract(example.quiet, events), intersect(example.quiet, events)
    return replace(example, quiet=quiet, complete=complete, unlisted=unlisted)
