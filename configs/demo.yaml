# Small enough for `make demo` to finish in seconds.
extract: {augmented: 200}
train: {detector: {updates: 200}, replay: 600, check: 200}
