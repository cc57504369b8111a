train:
  detector: {updates: 24000, batch_bags: 384, class_weights: {noise: 2}}
  picker: {updates: 80000, batch_bags: 384, class_weights: {noise: 1.5}}
  # At this threshold a model that had never heard noise-wghs made fewer picks in it than release 0.1.0.
  pick_threshold: 0.5
