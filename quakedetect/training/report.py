"""What `train` tells the user."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from quakedetect.core.times import iso
from quakedetect.dataset.bags import BagSource
from quakedetect.network.fitting import Check
from quakedetect.network.layers import Network
from quakedetect.training.batches import BagStream, FeatureSet
from quakedetect.training.calibration import BagPredictions

_SUSPECT_PROBABILITY = 0.9  # a noise bag that scores more is worth the user's look
_MOST_SUSPECTS_LISTED = 20


@dataclass
class TrainingReport:
    """The lines to print after training, and the curves to plot."""

    lines: list[str] = field(default_factory=list)
    histories: dict[str, list[Check]] = field(default_factory=dict)
    # Rows of false alarms per station-day and recall, as the detector's threshold falls.
    trade_off: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))

    def add_detector(self, predictions: BagPredictions, threshold: float, classes: Sequence[str]) -> None:
        """Tell of the threshold, and of the false alarms and recall that it gives on the held-out bags."""
        self.trade_off = predictions.trade_off()
        say = self.lines.append
        if predictions.noise_days:
            say(
                f"detector threshold {threshold:.3f}: {predictions.false_alarms_per_day(threshold):.1f} "
                f"false alarms per station-day in {24 * predictions.noise_days:.2f} h of validation noise"
            )
        else:
            say(f"detector threshold {threshold:.3f}, unchecked: there is no validation noise")
        for label, name in enumerate(classes[1:], 1):
            count = int((predictions.table["label"] == label).sum())
            say(
                f"recall of {name}: "
                + (
                    f"{predictions.recall(threshold, label):.3f} of {count} validation bags"
                    if count
                    else "unknown, none held out"
                )
            )

    def add_suspects(self, detector: Network, features: FeatureSet, classes: Sequence[str]) -> None:
        """List the recorded noise bags in which the detector sees an event."""
        sides = (features.stream("detector", held_out, classes) for held_out in (False, True))
        recorded = sum(sides, BagStream([])).of_source(BagSource.RECORDED)
        noise = BagStream([block for block in recorded.blocks if (block.table["label"] == 0).any()])
        predictions = BagPredictions.of(detector, noise, features.settings)
        stations = [block.stations[number] for block in noise.blocks for number in block.table["station"]]
        scores = np.where(predictions.is_noise, predictions.scores, 0)
        if count := int((scores > _SUSPECT_PROBABILITY).sum()):
            self.lines.append(
                f"{count} noise bags look like unlabelled earthquakes; label them or mark them 'ignore':"
            )
        for bag in np.argsort(-scores, kind="stable")[: min(count, _MOST_SUSPECTS_LISTED)]:
            time, size = predictions.table[["time", "size"]][bag]
            self.lines.append(
                f"  {stations[bag]} {iso(time)} for {size * predictions.hop_s:.0f} s, "
                f"probability {scores[bag]:.3f}"
            )
