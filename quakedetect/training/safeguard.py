"""Taking a fine-tuned network into a model only as far as it makes the model no worse."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from quakedetect.models.model import Model, Picker
from quakedetect.runtime.executors import Workers
from quakedetect.runtime.progress import log
from quakedetect.training.comparison import Outcome, Trial

# Weights between the old and the new often keep most of the gain and little of the loss.
_SHARES = {"half": 0.5, "a quarter": 0.25}


@dataclass
class Safeguard:
    """Holds the best model so far, from the starting model on. `lines` tell the user of each decision."""

    start: Model
    trials: Sequence[Trial]
    workers: Workers
    keep_old_if_worse: bool
    lines: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.model = self.start
        self._outcomes: dict[str, list[Outcome]] = {}

    def offer_detector(self, tuned: Model) -> None:
        """Judge the detector of `tuned`. One that has new classes is taken, as the old cannot name them."""
        old = self.model.detector

        def blend(share: float) -> Model:
            return replace(tuned, detector=old.blended(tuned.detector, share))

        self._judge("detector", tuned, blend if tuned.classes == self.model.classes else None)

    def offer_picker(self, tuned: Picker) -> None:
        """Judge a picker. It is taken if the model has none."""
        model = self.model

        def blend(share: float) -> Model:
            return replace(model, picker=model.picker and model.picker.blended(tuned, share))

        self._judge("picker", replace(model, picker=tuned), blend if model.picker else None)

    def _judge(self, name: str, tuned: Model, blend: Callable[[float], Model] | None) -> None:
        """Move on to `tuned`, or to a blend with a share of its change, or stay. Without `blend`, move on."""
        candidates = {"": tuned}
        if blend and self.keep_old_if_worse:
            candidates |= {f", at {words} of its change": blend(share) for words, share in _SHARES.items()}
        log.info("comparing the old and the new %s", name)
        self._scan(self.start, self.model, *candidates.values())
        for how, candidate in candidates.items():
            if not self._worse_on(candidate):
                self.lines.append(f"{name}: {self._verdict(candidate)}; the new one is used{how}")
                self.model = candidate
                return
        worse = f"{name}: WORSE on the {' and the '.join(self._worse_on(tuned))}"
        if len(candidates) > 1:
            self.lines.append(f"{worse}; the old one is kept")
        else:
            self.lines.append(f"{worse}; the new one is used all the same")
            self.model = tuned

    def summary(self, final: Model) -> list[str]:
        """The counts of the starting model beside those of the model that is written."""
        self._scan(self.start, final)
        return [
            line for trial, old, new in self._beside(self.start, final) for line in trial.describe(old, new)
        ]

    def _scan(self, *models: Model) -> None:
        """All at once, since making the simulated records costs more than scanning them."""
        new = {digest: model for model in models if (digest := model.digest()) not in self._outcomes}
        by_trial = [trial.run(list(new.values()), self.workers) for trial in self.trials] if new else []
        self._outcomes |= {digest: [own[number] for own in by_trial] for number, digest in enumerate(new)}

    def _beside(self, old: Model, new: Model) -> list[tuple[Trial, Outcome, Outcome]]:
        return list(zip(self.trials, self._outcomes[old.digest()], self._outcomes[new.digest()]))

    def _worse_on(self, candidate: Model) -> list[str]:
        """Against the starting model too, or small losses could add up."""
        both = self._beside(self.start, candidate) + self._beside(self.model, candidate)
        return list(dict.fromkeys(trial.name for trial, old, new in both if trial.is_worse(old, new)))

    def _verdict(self, candidate: Model) -> str:
        """Of a model that is not worse. Only the user's own recordings can show that it is better."""
        own = [
            (trial, old, new) for trial, old, new in self._beside(self.model, candidate) if not trial.is_fixed
        ]
        if not own:
            return "no worse on the simulated check" if self.trials else "not compared"
        return "better" if any(trial.is_better(old, new) for trial, old, new in own) else "NO BETTER"
