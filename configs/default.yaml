# Every setting, at its default. A config file needs only those that it changes.

# Which channels are read, and how.
waveforms:
  # Patterns of the NET.STA.LOC.CHA to use.
  include: ['*']
  # Patterns of the NET.STA.LOC.CHA to leave out.
  exclude: []
  # Sensors of one station, best first, as patterns of band and instrument code.
  priority: [HH, EH, '[CDFG][HLP]', '[EH][LP]', '[BS][HLP]', '?[NG]']
  # Patterns of the NET.STA.LOC.CHA that are vertical, whatever else says so.
  vertical: []
  # Gaps up to this long are interpolated.
  bridge_s: 0.1

# What the networks see. extract reads these; train and detect take them from their input.
features:
  # Data are resampled to this. A frame is 10 samples.
  sampling_rate_hz: 100
  # Pass bands, rising.
  bands_hz: [[0.7, 1.4], [1.4, 2.8], [2.8, 5.6], [5.6, 11.0], [11.0, 22.0], [22.0, 45.0]]
  # Approximate length of a window.
  window_s: 60.0
  # Step between detector windows.
  hop_s: 3.0

# How catalogs and pick tables are read.
labels:
  # Zone of table times that state none, such as Europe/Rome.
  time_zone: UTC
  # day-first or month-first, for 01/02/2024.
  date_order: null
  # Pattern of a label's type -> class, such as '*avalanche*': landslide.
  types: {}
  # Heading in a catalog -> what it holds, such as Tiefe: depth_km, or ignore.
  catalog_columns: {}
  # Likewise for a table of picks.
  pick_columns: {}
  # Length of the bag after an origin with no travel time.
  origin_bag_s: 60.0
  # Least time after a label before background begins.
  guard_s: 60.0
  # The catalog lists every event, so even background that looks like one is noise.
  complete: false
  # Added to P and to S picks that are known to be early.
  pick_delays_s: [0.0, 0.0]

# How station tables are read.
stations:
  # Heading -> what it holds, such as Cota: elevation_m, or ignore.
  columns: {}

# How labels and waveforms become bags.
extract:
  # Share held out from training.
  validation_fraction: 0.2
  # event, or station.
  hold_out_by: event
  # Most noise to take, over all stations.
  background_hours: 100.0
  # Number of altered copies of the labelled records and noise.
  augmented: 3000
  # Number of simulated records of earthquakes and noise.
  simulated: 0
  # More noise waveforms to mix into copies and simulations.
  mix_noise: []
  # A picked event gives the detector a bag at its P and one at its S, and not one in all.
  bag_per_phase: true
  # The midst of a long label, unless an earthquake's, is cut into short bags.
  split_long_events: false
  # Seed of the random choices.
  seed: 0

# How a model is fitted.
train:
  detector:
    # Hidden layers, such as [{width: 96, activation: tanh}]; null for the standard ones.
    layers: null
    # Mini-batch adam, or full-batch descent.
    optimiser: adam
    # Most weight updates.
    updates: 2000
    # Bags in a mini-batch.
    batch_bags: 256
    # Peak rate; fine-tuning known classes takes a fifth.
    learning_rate: 0.002
    # Shrinkage per unit of learning rate.
    weight_decay: 0.1
    # Noise added to the features in each mini-batch, against overfitting.
    input_noise: 0.2
    # Stop after this many of the 20 checks bring no gain.
    patience: 10
    # Class -> weight in the loss; others weigh 1.
    class_weights: {}
    # Class -> entry of the selection vector a; else noise -1, others 1.
    preference: {}
  picker:
    # Hidden layers, such as [{width: 96, activation: tanh}]; null for the standard ones.
    layers: null
    # Mini-batch adam, or full-batch descent.
    optimiser: adam
    # Most weight updates.
    updates: 2000
    # Bags in a mini-batch.
    batch_bags: 256
    # Peak rate; fine-tuning known classes takes a fifth.
    learning_rate: 0.002
    # Shrinkage per unit of learning rate.
    weight_decay: 0.1
    # Noise added to the features in each mini-batch, against overfitting.
    input_noise: 0.2
    # Stop after this many of the 20 checks bring no gain.
    patience: 10
    # Class -> weight in the loss; others weigh 1.
    class_weights: {}
    # Class -> entry of the selection vector a; else noise -1, others 1.
    preference: {}
  # Weight of the loss that tells event classes apart in every window; 0 is off.
  event_type_weight: 1.0
  # Gaussians in an onset's mixture; null is 3, or the starting model's.
  onset_components: null
  # Gaussians in the joint mixture of P and S; null is 2, or the starting model's.
  pair_components: null
  # Theirs: isotropic or full; null is full, or the starting model's.
  pair_covariance: null
  # Allowed per station in validation noise; null is 80, or keeps the starting model's threshold.
  false_alarms_per_day: null
  # The pick threshold that a new picker is given.
  pick_threshold: 0.5
  # How much a new picker favours an onset with a partner, as a factor on its odds; 1 is off.
  partner_odds: 20.0
  # Simulated records rehearsed while fine-tuning.
  replay: 3000
  # Simulated records that show what fine-tuning has forgotten.
  check: 1000
  # Fine-tuning keeps a network that it could only make worse.
  keep_old_if_worse: true
  # Seed of the initial weights and the batches.
  seed: 0

# How a model is run.
scan:
  # null takes the model's.
  detection_threshold: null
  # null takes the model's.
  pick_threshold: null
  # Weaker picks, down to this, are listed only if an event claims them.
  support_threshold: 0.1
  # The picker runs near windows that score more than this.
  gate_threshold: 0.1
  # Data in memory at once, at 100 Hz. Changes no result.
  chunk_s: 14400.0

# How picks and triggers become events.
catalog:
  # Layers from the top down, or the name of a model file; null is an average crust and mantle.
  velocity: null
  # Delays to take off the picks, such as [{station: CI.CCC, p_s: 0.1, s_s: 0.2}].
  station_terms: []
  # Standard error of the model's travel times, as a share of them.
  travel_time_error: 0.02
  # Deepest hypocentre searched.
  max_depth_km: 700.0
  # The fewest picks that locate an event; null is five.
  min_picks: null
  # Stations for an unlocated event; null follows the network.
  min_stations: null
  # Onsets this close coincide when coordinates are unknown.
  coincidence_s: 8.0
  # a, b, c in ML = log10(A nm) + a log10(R km) + b R + c.
  ml_attenuation: [1.11, 0.00189, -2.09]
  # counts or, if the response was already removed, units such as m, m/s, m/s2 or nm/s.
  waveform_units: counts
