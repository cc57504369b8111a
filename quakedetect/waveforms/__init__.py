"""Finding, reading and conditioning waveforms."""
