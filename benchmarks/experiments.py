"""Retraining and unattended running on real recordings. Run by `make experiments`."""

import warnings

from kit import main
from method import long_events, loose_labels, phase_bags
from regions import forgetting, incomplete_catalog, unseen_regions
from retraining import classes, from_a_wheel, noise_tuning
from unattended import interruptions

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(
        unseen_regions, forgetting, incomplete_catalog, from_a_wheel, noise_tuning, classes,
        loose_labels, long_events, phase_bags, interruptions,
    )  # fmt: skip
