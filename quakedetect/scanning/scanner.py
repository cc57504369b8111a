"""Everything that a model finds in one instrument's recording."""

import math
from dataclasses import dataclass

import numpy as np

from quakedetect.config import ScanSettings
from quakedetect.core.codes import Channel
from quakedetect.core.records import LONGEST_S_MINUS_P_S, LOUD, NO_PICKS
from quakedetect.core.segments import Segment
from quakedetect.core.tables import Table, table
from quakedetect.features.windows import Windows, reach_frames
from quakedetect.models.model import Model
from quakedetect.scanning import partners, picker
from quakedetect.scanning.looks import run_batched
from quakedetect.scanning.triggers import REACH_FRAMES, Envelope
from quakedetect.waveforms.instruments import Instrument
from quakedetect.waveforms.recording import Recording, condition

_SECOND_LOOK_FRAMES = 30  # the scout and then the picker may each move a window towards its onset
_RUN_IN_FRAMES = 100  # for the filters, and for telling fills from clipping
_UNNAMED = Instrument(*(Channel("", "", "", component) for component in "ZNE"))


@dataclass(frozen=True)
class Scanner:
    """A model, with the settings to run it by."""

    model: Model
    settings: ScanSettings

    @property
    def padding_s(self) -> float:
        """Data further than this from a moment cannot change what is found there."""
        features = self.model.features
        gate = 2 * features.hop_frames + picker.HOP_FRAMES
        picking = (
            reach_frames(features)
            + gate
            + round(LONGEST_S_MINUS_P_S / features.frame_s)
            + partners.REACH_FRAMES
            + _SECOND_LOOK_FRAMES
        )
        return (max(picking, REACH_FRAMES + gate) + _RUN_IN_FRAMES) * features.frame_s

    @property
    def pick_threshold(self) -> float:
        return self.settings.pick_threshold or (self.model.picker.threshold if self.model.picker else 1.0)

    def warm_up(self) -> None:
        """Load the compiled loops, so that workers forked afterwards need not each do it."""
        rate_hz, channel = self.model.features.sampling_rate_hz, Channel("", "", "", "Z")
        segment = Segment(channel, 0, 1, 100, np.arange(100, dtype=np.int32) ** 2)
        recording, _ = condition([[segment], [], []], 0, 1, rate_hz, 0)
        Windows(recording, self.model.features).for_picker(np.zeros(1, int))

    def scan(
        self, recording: Recording, instrument: Instrument = _UNNAMED, node: str = ""
    ) -> tuple[Table, Table]:
        """The picks and the triggers in a recording. `node` is blank unless the station is an array."""
        windows = Windows(recording, self.model.features)
        centres = windows.detector_grid()
        _, raw = run_batched(self.model.detector, windows.for_detector, centres)
        probabilities = np.exp(self.model.detector.log_probabilities(raw))
        suspects = centres[self.model.detector.scores(probabilities) >= self.settings.gate_threshold]
        return self._picks(windows, instrument, node, suspects), self._triggers(
            windows, instrument, node, centres, probabilities
        )

    def _picks(self, windows: Windows, instrument: Instrument, node: str, suspects: np.ndarray) -> Table:
        if not self.model.picker or not len(suspects):
            return NO_PICKS
        recording, hop = windows.recording, picker.HOP_FRAMES
        reach = math.ceil(self.model.features.hop_frames / hop)  # as far as the neighbouring windows
        gate = np.unique(suspects[:, None] // hop + np.arange(-reach, reach + 1)) * hop
        lowest = min(self.pick_threshold, self.settings.support_threshold)
        onsets = picker.find_onsets(windows, self.model.picker, gate, lowest, self.pick_threshold)
        frames = np.rint(onsets.position).astype(int) - recording.first_frame
        has_data = recording.valid.take(frames, axis=1, mode="clip").T
        in_frames = np.column_stack([onsets.position, onsets.interval, onsets.s_minus_p, onsets.moments])
        time, lower_s, upper_s, low_s, high_s, mean_s, deviation_s = (
            (in_frames * recording.frame_s).round(3).T
        )
        sensor = next(filter(None, instrument))
        columns = {
            "network": sensor.network,
            "station": sensor.station,
            "location": sensor.location,
            "channel": instrument.credited_codes(onsets.is_s, has_data),
            "phase": np.where(onsets.is_s, "S", "P"),
            "time": time,
            "probability": onsets.probability,
            "lower_s": lower_s,
            "upper_s": upper_s,
            "s_minus_p_low_s": low_s,
            "s_minus_p_high_s": high_s,
            "is_weak": onsets.probability < self.pick_threshold,
            "moved_s": 0.0,
            "node": node,
            "mean_s": mean_s,
            "deviation_s": deviation_s,
        }
        return table(columns)[has_data.any(axis=1)]

    def _triggers(
        self,
        windows: Windows,
        instrument: Instrument,
        node: str,
        centres: np.ndarray,
        probabilities: np.ndarray,
    ) -> Table:
        features, site = self.model.features, next(filter(None, instrument)).site
        scores = self.model.detector.scores(probabilities)
        firing = scores >= (self.settings.detection_threshold or self.model.detection_threshold)
        envelope = Envelope.of(windows)
        loud = envelope.loud_frames()
        frames = np.concatenate([centres[firing], loud])
        onsets, ends = envelope.trace(frames)
        ends = np.maximum(ends, frames + features.hop_frames / 2)
        time, onset, end = (np.array([frames, onsets, ends]) * features.frame_s).round(3)
        types = np.array(self.model.classes[1:])[probabilities[firing, 1:].argmax(axis=1)]
        return table(
            {
                "network": site.network,
                "station": site.station,
                "time": time,
                "onset": onset,
                "end": end,
                "probability": np.append(scores[firing].round(4), np.full(len(loud), np.nan)),
                "type": np.append(types, np.full(len(loud), LOUD)),
                "node": node,
            }
        )
