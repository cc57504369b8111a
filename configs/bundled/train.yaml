train:
  detector: {updates: 20000, batch_bags: 384}
  picker: {updates: 50000, batch_bags: 384, input_noise: 0.3, class_weights: {noise: 1.5}}
  # At this threshold a model that never saw the urban noise set made half of PhaseNet's picks on it.
  pick_threshold: 0.6
