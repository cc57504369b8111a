"""The train command: feature files in, a model out."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec
import numpy as np

from quakedetect.config import Settings, differences
from quakedetect.core.times import iso
from quakedetect.dataset.bags import BagSource
from quakedetect.dataset.extract import write_simulated
from quakedetect.dataset.held_out import stored_examples
from quakedetect.errors import InputError
from quakedetect.inputs.event_types import EARTHQUAKE
from quakedetect.models.model import BUNDLED, MODEL_FORMAT, PHASES, Model, Picker, load_model, save_model
from quakedetect.network.fitting import Check
from quakedetect.network.layers import Network
from quakedetect.runtime.executors import Workers
from quakedetect.runtime.progress import log
from quakedetect.training.batches import BagStream, FeatureSet, reading_features
from quakedetect.training.calibration import DEFAULT_THRESHOLD, BagPredictions, choose_threshold
from quakedetect.training.comparison import Trial
from quakedetect.training.fit_detector import train_detector
from quakedetect.training.fit_network import Streams
from quakedetect.training.fit_picker import train_picker
from quakedetect.training.safeguard import Safeguard
from quakedetect.training.shapes import check_shapes

_SUSPECT_PROBABILITY = 0.9  # a noise bag that scores more is worth the user's look
_MOST_SUSPECTS_LISTED = 20
_FALSE_ALARMS_PER_DAY = 80.0  # at a station: even quiet noise holds tens of tiny earthquakes a day


@dataclass
class TrainingReport:
    """The lines to print after training, and the curves to plot."""

    lines: list[str] = field(default_factory=list)
    histories: dict[str, list[Check]] = field(default_factory=dict)
    # Rows of false alarms per station-day and recall, as the detector's threshold falls.
    trade_off: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))


def train(
    paths: Sequence[Path], output: Path, settings: Settings, init: str | None, workers: Workers
) -> TrainingReport:
    """Fit a model to the feature files at `paths` and write it to `output`.

    `init` is the model to fine-tune: a path, "bundled", or None to start from random weights.
    """
    start = load_model(init) if init else None
    if start:
        check_shapes(start, settings.train, str(init))
    MODEL_FORMAT.check_output(output, [*paths, BUNDLED if init == "bundled" else init])
    with ExitStack() as stack:
        features = stack.enter_context(reading_features(paths))
        replay = FeatureSet(features.settings, [])
        if start:
            if changes := differences(start.features, features.settings, "features"):
                raise InputError(
                    f"the model {init} and {paths[0]} have different settings ({'; '.join(changes)}); "
                    "extract with the model's settings, or train without --init"
                )
            if settings.train.replay and EARTHQUAKE in start.classes:
                replay_path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "replay.h5"
                simulating = msgspec.structs.replace(settings, features=start.features)
                write_simulated(replay_path, settings.train.replay, simulating, workers)
                replay = stack.enter_context(reading_features([replay_path]))
        run = _Training(features, replay, settings, start, np.random.default_rng(settings.train.seed))
        model = run.fine_tuned(start, paths, workers) if start else run.new_model(paths)
    save_model(model, output)
    log.info("wrote %s", output)
    return run.report


@dataclass
class _Training:
    features: FeatureSet
    replay: FeatureSet
    settings: Settings
    start: Model | None
    rng: np.random.Generator
    report: TrainingReport = field(default_factory=TrainingReport)

    def new_model(self, paths: Sequence[Path]) -> Model:
        """A model trained from random weights."""
        model = self._with_threshold(self._detector_model(paths))
        picker = self._picker(None)
        self._list_suspects(model.detector, model.classes)
        return replace(model, picker=picker)

    def fine_tuned(self, start: Model, paths: Sequence[Path], workers: Workers) -> Model:
        """The starting model, with as much of each network's fine-tuning as makes it no worse."""
        guard, may_refuse = (
            Safeguard(start, self._trials(start, paths), workers),
            self.settings.train.keep_old_if_worse,
        )
        tuned = self._detector_model(paths)
        if has_new_classes := tuned.classes != start.classes:
            # The old detector cannot name them, and its threshold means nothing to the new one.
            tuned = self._with_threshold(tuned)
            guard.offer("detector", lambda _: tuned, may_refuse=False)
        else:
            guard.offer(
                "detector",
                lambda share: replace(tuned, detector=start.detector.blended(tuned.detector, share)),
                may_refuse,
            )
        model, old, new = guard.model, start.picker, self._picker(start.picker)
        if new:
            guard.offer(
                "picker",
                lambda share: replace(model, picker=old.blended(new, share) if old else new),
                may_refuse and old is not None,
            )
        model = guard.model if has_new_classes else self._with_threshold(guard.model)
        self.report.lines += guard.lines + guard.summary(model)
        self._list_suspects(start.detector, model.classes)
        return model

    def _trials(self, start: Model, paths: Sequence[Path]) -> list[Trial]:
        parts = [part for path in paths for part in stored_examples(path)]
        if not parts:
            self.report.lines.append(
                "no held-out recordings to compare the models on; extract again, "
                "with extract.validation_fraction above 0"
            )
        n_simulated = self.settings.train.check if EARTHQUAKE in start.classes else 0
        return [
            trial
            for trial in (Trial.held_out(parts), Trial.simulated(n_simulated, start.features))
            if trial.parts
        ]

    def _streams(self, network: str, classes: Sequence[str] = PHASES) -> Streams:
        """The user's bags, with the replay mixed in."""
        own, replay = (
            Streams(*(files.stream(network, held_out, classes) for held_out in (False, True)))
            for files in (self.features, self.replay)
        )
        return Streams(own.training, own.validation + replay.validation, replay.training)

    def _detector_model(self, paths: Sequence[Path]) -> Model:
        """A model with a newly trained detector. Its threshold and any picker are the starting model's."""
        start = self.start
        classes = tuple(dict.fromkeys([*(start.classes if start else ()), *self.features.classes]))
        streams = self._streams("detector", classes)
        present = [classes[label] for label in np.unique(streams.training.table["label"])]
        if not start and (len(present) < 2 or present[0] != classes[0]):
            raise InputError(
                f"{paths[0]} has {'only ' + ' and '.join(present) if present else 'no'} bags to train on, "
                "and a new model needs noise and events; add a feature file with the other, "
                "or use --init bundled"
            )
        if not streams.training:
            raise InputError(f"{paths[0]} has no bags to train on; lower extract.validation_fraction")
        detector, self.report.histories["detector"] = train_detector(
            streams, classes, self.settings.train, start, self.rng
        )
        if start and classes == start.classes:
            return replace(start, detector=detector)
        return Model(
            self.features.settings, classes, detector, DEFAULT_THRESHOLD, start.picker if start else None
        )

    def _with_threshold(self, model: Model) -> Model:
        """The model with its detector's threshold, which fine-tuning of known classes moves only if asked to.
        """
        held_out = self.features.stream("detector", True, model.classes).of_source(BagSource.RECORDED)
        predictions = BagPredictions.of(model.detector, held_out, model.features)
        threshold, per_day = model.detection_threshold, self.settings.train.false_alarms_per_day
        if per_day or not (self.start and self.start.classes == model.classes):
            threshold = choose_threshold(predictions, per_day or _FALSE_ALARMS_PER_DAY, threshold)
        self.report.trade_off = predictions.trade_off()
        self._report_detector(predictions, threshold, model.classes)
        return replace(model, detection_threshold=threshold)

    def _picker(self, start: Picker | None) -> Picker | None:
        """A newly trained picker, or None if there are no picks to learn from."""
        own = self.features.stream("picker", False).table["label"]
        has_picks, has_noise = bool((own > 0).any()), bool((own == 0).any())
        # Noise alone costs the picker more onsets than it saves; the detector's gate keeps it off the noise.
        if not (has_picks and (has_noise or start)):
            self.report.lines.append(
                "picker: kept as it was" if start else "picker: none, as there are no picks"
            )
            return None
        picker, self.report.histories["picker"] = train_picker(
            self._streams("picker"), self.features.settings, self.settings.train, start, self.rng
        )
        if not start:
            p, s, _ = picker.interval_scales
            self.report.lines.append(
                f"picker threshold {picker.threshold:.2f}; intervals scaled by {p:.2f} (P) and {s:.2f} (S)"
            )
        return picker

    def _report_detector(self, predictions: BagPredictions, threshold: float, classes: Sequence[str]) -> None:
        say = self.report.lines.append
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

    def _list_suspects(self, detector: Network, classes: Sequence[str]) -> None:
        sides = (self.features.stream("detector", held_out, classes) for held_out in (False, True))
        recorded = sum(sides, BagStream([])).of_source(BagSource.RECORDED)
        noise = BagStream([block for block in recorded.blocks if (block.table["label"] == 0).any()])
        predictions = BagPredictions.of(detector, noise, self.features.settings)
        stations = [block.stations[number] for block in noise.blocks for number in block.table["station"]]
        scores = np.where(predictions.is_noise, predictions.scores, 0)
        if count := int((scores > _SUSPECT_PROBABILITY).sum()):
            self.report.lines.append(
                f"{count} noise bags look like unlabelled earthquakes; label them or mark them 'ignore':"
            )
        for bag in np.argsort(-scores, kind="stable")[: min(count, _MOST_SUSPECTS_LISTED)]:
            time, size = predictions.table[["time", "size"]][bag]
            self.report.lines.append(
                f"  {stations[bag]} {iso(time)} for {size * predictions.hop_s:.0f} s, "
                f"probability {scores[bag]:.3f}"
            )
