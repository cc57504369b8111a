#!/usr/bin/env bash
# Rebuild the bundled model: build.sh TRAINING_SETS WORK_FOLDER MODEL.h5 [SET_TO_LEAVE_OUT...]
# Feature files that are already in the work folder are used again.
set -euo pipefail
sets=$1 work=$2 model=$3 left_out=" ${*:4} " here=$(dirname "$0") features=()
mkdir -p "$work"

# noise-wghs is not mixed in, so that a model can be built that has never heard it.
mix_noise=$(printf '"%s", ' "$sets"/noise-{bochum,wellington,usc,cotton,ocean-bottom}/waveforms)

# extract SET SEED AUGMENTED SIMULATED HOLD_OUT_BY P_AND_S_DELAYS OPTIONS...
# The labels are called complete, or the result would depend on the model that it replaces.
extract() {
    local file="$work/$2-$1"
    [[ $left_out != *" $1 "* ]] || return 0
    features+=("$file.h5")
    [[ ! -e $file.h5 ]] || return 0
    cat > "$file.yaml" <<END
labels: {pick_delays_s: [$6], complete: true}
extract:
  seed: $2
  augmented: $3
  simulated: $4
  hold_out_by: $5
  validation_fraction: 0.12
  mix_noise: [$mix_noise]
END
    quakedetect extract "$sets/$1/waveforms" -c "$file.yaml" -o "$file.h5" "${@:7}"
}

picked() {
    extract "$@" --catalog "$sets/$1/events.csv" --picks "$sets/$1/picks.csv"
}

model_labelled() {
    extract "$@" 0,0 --picks "$here/model-labelled/$1.csv" --no-background
}

picked ncedc-a 1 22000 12000 station 0,0
picked ncedc-b 2 4000 7000 station 0,0
picked stead-a 3 2500 0 event 0.05,0
picked stead-b 4 17000 5000 station 0,0
picked alpine-fault 5 7000 8000 event 0.1,0.1 --no-background
picked uturuncu 6 3000 0 event 0.06,0 --no-background
picked norway-1996 7 600 0 station 0,0 --no-background
picked muara-laboh 8 7000 0 event 0,0.1 --no-background
picked bardarbunga 9 5000 0 event 0.06,0 --no-background

model_labelled hengill 10 7000 0 station
model_labelled north-chile 11 4000 0 event
model_labelled oklahoma 12 3000 0 event
model_labelled luhu 13 1500 0 event
model_labelled strong-motion 14 1500 0 station
model_labelled pacific-northwest 15 6000 0 station

extract pacific-northwest 16 2000 22000 event 0,0 --catalog "$sets/pacific-northwest/events.csv"
extract noise-bochum 17 1200 12000 event 0,0 --noise
extract noise-wellington 18 1500 0 event 0,0 --noise
extract noise-usc 19 1000 0 event 0,0 --noise
extract noise-cotton 20 600 0 event 0,0 --noise
extract noise-ocean-bottom 21 300 0 event 0,0 --noise
extract noise-wghs 22 2000 2000 event 0,0 --noise

quakedetect train "${features[@]}" -c "$here/train.yaml" -o "$model"
