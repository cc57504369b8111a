"""Model-labelled picks for training: label.py CATALOG_FOLDER LABELS.csv [STATION_TO_LEAVE_OUT...]

The folder is one that `detect` made from unlabelled recordings, with `scan.pick_threshold: 0.3`. Only a clear
P and S with no other pick near them are kept, so few labels are wrong and no event is taught as noise.
"""

import sys
from pathlib import Path

import pandas as pd

CLEAR_PROBABILITY = 0.75
CALM_BEFORE_S, CALM_AFTER_S = 3, 5  # what `extract --no-background` takes as noise round a P and an S

folder, output, *left_out = sys.argv[1:]
picks = pd.read_csv(Path(folder) / "picks.csv", dtype={"network": str, "station": str}, keep_default_na=False)
picks = picks[~picks.station.isin(left_out)].sort_values(["network", "station", "time"], ignore_index=True)
picks["seconds"] = (pd.to_datetime(picks.time) - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
by_station = picks.groupby(["network", "station"])
before, s, after = (by_station.shift(rows) for rows in (1, -1, -2))
is_p = (
    (picks.phase == "P")
    & (s.phase == "S")
    & (s.s_minus_p_low_s != "")
    & (picks.probability >= CLEAR_PROBABILITY)
    & (s.probability >= CLEAR_PROBABILITY)
    & ~(picks.seconds - before.seconds < CALM_BEFORE_S)
    & ~(after.seconds - s.seconds < CALM_AFTER_S)
)
picks["event_id"] = is_p.cumsum()
pairs = picks[is_p | is_p.shift(fill_value=False)]
pairs[["event_id", "network", "station", "phase", "time"]].to_csv(output, index=False)
