"""The train command: feature files in, a model out."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec
import numpy as np

from quakedetect.config import Settings, differences
from quakedetect.dataset.bags import BagSource
from quakedetect.dataset.extract import write_simulated
from quakedetect.dataset.held_out import stored_examples
from quakedetect.errors import InputError
from quakedetect.inputs.event_types import EARTHQUAKE
from quakedetect.models.model import BUNDLED, MODEL_FORMAT, PHASES, Model, Picker, load_model, save_model
from quakedetect.runtime.executors import Workers
from quakedetect.runtime.progress import log
from quakedetect.training.batches import FeatureSet, reading_features
from quakedetect.training.calibration import DEFAULT_THRESHOLD, BagPredictions, choose_threshold
from quakedetect.training.comparison import Trial
from quakedetect.training.fit_detector import train_detector
from quakedetect.training.fit_network import Streams
from quakedetect.training.fit_picker import train_picker
from quakedetect.training.report import TrainingReport
from quakedetect.training.safeguard import Safeguard
from quakedetect.training.shapes import check_shapes

_FALSE_ALARMS_PER_DAY = 80.0  # at a station: even quiet noise holds tens of tiny earthquakes a day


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
        self.report.add_suspects(model.detector, self.features, model.classes)
        return replace(model, picker=picker)

    def fine_tuned(self, start: Model, paths: Sequence[Path], workers: Workers) -> Model:
        """The starting model, with as much of each network's fine-tuning as makes it no worse."""
        guard = Safeguard(start, self._trials(start, paths), workers, self.settings.train.keep_old_if_worse)
        tuned = self._detector_model(paths)
        has_new_classes = tuned.classes != start.classes
        # With new classes the old threshold means nothing, so the detector is judged at a new one.
        guard.offer_detector(self._with_threshold(tuned) if has_new_classes else tuned)
        if picker := self._picker(start.picker):
            guard.offer_picker(picker)
        model = guard.model if has_new_classes else self._with_threshold(guard.model)
        self.report.lines += guard.lines + guard.summary(model)
        self.report.add_suspects(start.detector, self.features, model.classes)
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
        """The model with its detector's threshold. Fine-tuning of known classes moves it only on request."""
        held_out = self.features.stream("detector", True, model.classes).of_source(BagSource.RECORDED)
        predictions = BagPredictions.of(model.detector, held_out, model.features)
        threshold, per_day = model.detection_threshold, self.settings.train.false_alarms_per_day
        if per_day or not (self.start and self.start.classes == model.classes):
            threshold = choose_threshold(predictions, per_day or _FALSE_ALARMS_PER_DAY, threshold)
        self.report.add_detector(predictions, threshold, model.classes)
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
