"""Retraining and unattended running on real recordings. Run by `make experiments`; no model is kept."""

import warnings

from kit import main
from retraining import classes, from_a_wheel, loose_labels, noise_tuning
from unattended import interruptions

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(from_a_wheel, noise_tuning, classes, loose_labels, interruptions)
