"""From conditioned samples to the windows that the networks see."""
