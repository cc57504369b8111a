"""The network engine: arrays in, arrays out."""
