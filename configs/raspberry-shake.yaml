# One Raspberry Shake in a building: the geophone only, and stricter thresholds,
# because no second station can confirm a detection.
waveforms:
  include: ["AM.*.*.[ES]H?"]
train:
  false_alarms_per_day: 5
scan:
  pick_threshold: 0.85
