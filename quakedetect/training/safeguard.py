"""Taking a fine-tuned network into a model only as far as it makes the model no worse."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from quakedetect.models.model import Model
from quakedetect.runtime.executors import Workers
from quakedetect.runtime.progress import log
from quakedetect.training.comparison import Outcome, Trial

# Weights between the old and the new often keep most of the gain and little of the loss.
_SHARES = {1.0: "", 0.5: ", at half of its change", 0.25: ", at a quarter of its change"}


@dataclass
class Safeguard:
    """Holds the best model so far, from the starting model on. `lines` tell the user of each decision."""

    start: Model
    trials: Sequence[Trial]
    workers: Workers
    lines: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.model = self.start
        self._outcomes: dict[str, list[Outcome]] = {}

    def offer(self, name: str, tuned: Callable[[float], Model], may_refuse: bool) -> None:
        """Replace one network of `model` by its fine-tuned self, by part of that change, or not at all.

        `tuned` gives the model with some share of the change. Unless `may_refuse`, all of it is taken.
        """
        candidates = {share: tuned(share) for share in (_SHARES if may_refuse else [1.0])}
        log.info("comparing the old and the new %s", name)
        self._scan(self.start, self.model, *candidates.values())
        for share, candidate in candidates.items():
            if not self._worse_on(candidate):
                verdict = (
                    "better" if self._is_better(candidate) else "NO BETTER" if self.trials else "not compared"
                )
                self.lines.append(f"{name}: {verdict}; the new one is used{_SHARES[share]}")
                self.model = candidate
                return
        where = " and the ".join(self._worse_on(candidates[1.0]))
        self.lines.append(
            f"{name}: WORSE on the {where}; "
            f"{'the old one is kept' if may_refuse else 'the new one is used all the same'}"
        )
        self.model = self.model if may_refuse else candidates[1.0]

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

    def _is_better(self, candidate: Model) -> bool:
        beside = self._beside(self.model, candidate)
        return any(trial.is_better(old, new) for trial, old, new in beside if not trial.is_fixed)
