"""From labels and waveforms to a model."""
