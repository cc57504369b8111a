"""Fine-tuning a model on what the network as a whole confirms."""
