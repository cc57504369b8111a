# Long-period events and tremor: lower bands and longer windows.
# These features differ from the bundled model's, so train without --init.
features:
  sampling_rate_hz: 50
  bands_hz: [[0.2, 0.5], [0.5, 1], [1, 2], [2, 4], [4, 8], [8, 20]]
  window_s: 240
  hop_s: 6
labels:
  types: {"vt": earthquake, "lp*": long period, "*tremor*": tremor, "rock*": rockfall}
extract:
  # So that a tremor is detected all through, and its row has its true length.
  split_long_events: true
train:
  detector: {updates: 4000}
catalog:
  # One layer is a half-space, which also reaches up to stations above sea level.
  velocity: [{top_km: 0, vp_km_s: 4.0, vs_km_s: 2.3}]
  travel_time_error: 0.05
  max_depth_km: 15
  coincidence_s: 15
