#!/usr/bin/env bash
# Rebuild the bundled model: build.sh TRAINING_SETS WORK_FOLDER MODEL.h5
set -euo pipefail
sets=$1 work=$2 model=$3
mkdir -p "$work"

# extract SET SEED AUGMENTED SIMULATED HOLD_OUT_BY P_AND_S_DELAYS OPTIONS...
extract() {
    cat > "$work/$1.yaml" <<END
labels: {pick_delays_s: [$6]}
extract:
  seed: $2
  augmented: $3
  simulated: $4
  hold_out_by: $5
  validation_fraction: 0.12
  mix_noise: ["$sets/noise-bochum/waveforms", "$sets/noise-wellington/waveforms"]
END
    quakedetect extract "$sets/$1/waveforms" -c "$work/$1.yaml" -o "$work/$1.features.h5" "${@:7}"
}

picked() {
    extract "$@" --catalog "$sets/$1/events.csv" --picks "$sets/$1/picks.csv"
}

picked ncedc-a 1 17000 8000 station 0,0
picked ncedc-b 2 4000 5000 station 0,0
picked stead-a 3 2500 0 event 0.05,0
picked stead-b 4 15000 0 station 0,0
picked alpine-fault 5 7000 7000 event 0.1,0.1 --no-background
extract pacific-northwest 6 3000 20000 event 0,0 --catalog "$sets/pacific-northwest/events.csv"
extract noise-bochum 7 1500 10000 event 0,0 --noise
extract noise-wellington 8 1500 0 event 0,0 --noise

quakedetect train "$work"/*.features.h5 -c "$(dirname "$0")/train.yaml" -o "$model"
