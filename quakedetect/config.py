"""Every setting, declared once with its default, range and meaning."""

import zoneinfo
from collections import Counter
from itertools import pairwise
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

FRAME_SAMPLES = 10
Positive = Annotated[float, Meta(gt=0, le=1e6)]
Probability = Annotated[float, Meta(gt=0, lt=1)]
Count = Annotated[int, Meta(ge=0, le=100_000_000)]
Components = Annotated[int, Meta(ge=1, le=32)]
Delay = Annotated[float, Meta(ge=-5, le=5)]
Seconds = Annotated[float, Meta(ge=0, le=86400)]


def _about(text: str, **bounds: Any) -> Meta:
    return Meta(description=text, **bounds)


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class WaveformSettings(Section, frozen=True):
    """Which channels are read, and how."""

    include: Annotated[tuple[str, ...], _about("Patterns of the NET.STA.LOC.CHA to use.")] = ("*",)
    exclude: Annotated[tuple[str, ...], _about("Patterns of the NET.STA.LOC.CHA to leave out.")] = ()
    priority: Annotated[
        tuple[str, ...],
        _about("Sensors of one station, best first, as patterns of band and instrument code."),
    ] = ("HH", "EH", "[CDFG][HLP]", "[EH][LP]", "[BS][HLP]", "?[NG]")
    vertical: Annotated[
        tuple[str, ...], _about("Patterns of the NET.STA.LOC.CHA that are vertical, whatever else says so.")
    ] = ()
    bridge_s: Annotated[float, _about("Gaps up to this long are interpolated.", ge=0, le=1)] = 0.1


class FeatureSettings(Section, frozen=True):
    """What the networks see. extract reads these; train and detect take them from their input."""

    sampling_rate_hz: Annotated[
        int, _about("Data are resampled to this. A frame is 10 samples.", ge=10, le=500)
    ] = 100
    bands_hz: Annotated[
        tuple[tuple[float, float], ...], _about("Pass bands, rising.", min_length=1, max_length=16)
    ] = ((0.7, 1.4), (1.4, 2.8), (2.8, 5.6), (5.6, 11.0), (11.0, 22.0), (22.0, 45.0))
    window_s: Annotated[float, _about("Approximate length of a window.", ge=10, le=1200)] = 60.0
    hop_s: Annotated[float, _about("Step between detector windows.", ge=0.1, le=60)] = 3.0

    def __post_init__(self) -> None:
        for low, high in self.bands_hz:
            if high > self.sampling_rate_hz / 2:
                raise ValueError(
                    f"the band {low:g}-{high:g} Hz in bands_hz passes the Nyquist frequency, "
                    f"{self.sampling_rate_hz / 2:g} Hz; lower it or raise sampling_rate_hz"
                )
            if not (low > 0 and high - low >= self.sampling_rate_hz / 2000):
                raise ValueError(
                    f"the band {low:g}-{high:g} Hz in bands_hz must start above 0 and be at least "
                    f"{self.sampling_rate_hz / 2000:g} Hz wide; widen it or lower sampling_rate_hz"
                )
        if list(self.bands_hz) != sorted(self.bands_hz):
            raise ValueError("list bands_hz from the lowest band to the highest")

    @property
    def frame_s(self) -> float:
        return FRAME_SAMPLES / self.sampling_rate_hz

    @property
    def hop_frames(self) -> int:
        return max(1, round(self.hop_s / self.frame_s))


class LabelSettings(Section, frozen=True):
    """How catalogs and pick tables are read."""

    time_zone: Annotated[str, _about("Zone of table times that state none, such as Europe/Rome.")] = "UTC"
    date_order: Annotated[
        Literal["day-first", "month-first"] | None, _about("day-first or month-first, for 01/02/2024.")
    ] = None
    types: Annotated[
        dict[str, str], _about("Pattern of a label's type -> class, such as '*avalanche*': landslide.")
    ] = {}
    catalog_columns: Annotated[
        dict[str, str], _about("Heading in a catalog -> what it holds, such as Tiefe: depth_km, or ignore.")
    ] = {}
    pick_columns: Annotated[dict[str, str], _about("Likewise for a table of picks.")] = {}
    origin_bag_s: Annotated[Seconds, _about("Length of the bag after an origin with no travel time.")] = 60.0
    guard_s: Annotated[Seconds, _about("Least time after a label before background begins.")] = 60.0
    complete: Annotated[
        bool, _about("The catalog lists every event, so even background that looks like one is noise.")
    ] = False
    pick_delays_s: Annotated[
        tuple[Delay, Delay], _about("Added to P and to S picks that are known to be early.")
    ] = (0.0, 0.0)

    def __post_init__(self) -> None:
        try:
            zoneinfo.ZoneInfo(self.time_zone)
        except KeyError, ValueError, OSError:
            raise ValueError(f"time_zone {self.time_zone!r} is unknown; use a name like Asia/Tokyo") from None


class StationSettings(Section, frozen=True):
    """How station tables are read."""

    columns: Annotated[
        dict[str, str], _about("Heading -> what it holds, such as Cota: elevation_m, or ignore.")
    ] = {}


class ExtractSettings(Section, frozen=True):
    """How labels and waveforms become bags."""

    validation_fraction: Annotated[float, _about("Share held out from training.", ge=0, le=1)] = 0.2
    hold_out_by: Annotated[Literal["event", "station"], _about("event, or station.")] = "event"
    background_hours: Annotated[Positive, _about("Most noise to take, over all stations.")] = 100.0
    augmented: Annotated[Count, _about("Number of altered copies of the labelled records and noise.")] = 3000
    simulated: Annotated[Count, _about("Number of simulated records of earthquakes and noise.")] = 0
    mix_noise: Annotated[
        tuple[str, ...], _about("More noise waveforms to mix into copies and simulations.")
    ] = ()
    bag_per_phase: Annotated[
        bool, _about("A picked event gives the detector a bag at its P and one at its S, and not one in all.")
    ] = True
    split_long_events: Annotated[
        bool, _about("The midst of a long label, unless an earthquake's, is cut into short bags.")
    ] = False
    seed: Annotated[int, _about("Seed of the random choices.", ge=0)] = 0


class Layer(Section, frozen=True):
    width: Annotated[int, Meta(ge=1, le=4096)]
    activation: Literal["relu", "tanh", "sigmoid"] = "relu"


class NetworkSettings(Section, frozen=True):
    """One network and its training."""

    layers: Annotated[
        tuple[Layer, ...] | None,
        _about("Hidden layers, such as [{width: 96, activation: tanh}]; null for the standard ones."),
    ] = None
    optimiser: Annotated[Literal["adam", "descent"], _about("Mini-batch adam, or full-batch descent.")] = (
        "adam"
    )
    updates: Annotated[int, _about("Most weight updates.", ge=1)] = 2000
    batch_bags: Annotated[int, _about("Bags in a mini-batch.", ge=1, le=100_000)] = 256
    learning_rate: Annotated[Positive, _about("Peak rate; fine-tuning known classes takes a fifth.")] = 0.002
    weight_decay: Annotated[float, _about("Shrinkage per unit of learning rate.", ge=0, le=100)] = 0.1
    input_noise: Annotated[
        float, _about("Noise added to the features in each mini-batch, against overfitting.", ge=0, le=5)
    ] = 0.2
    patience: Annotated[int, _about("Stop after this many of the 20 checks bring no gain.", ge=1)] = 10
    class_weights: Annotated[dict[str, Positive], _about("Class -> weight in the loss; others weigh 1.")] = {}
    preference: Annotated[
        dict[str, float], _about("Class -> entry of the selection vector a; else noise -1, others 1.")
    ] = {}


class TrainSettings(Section, frozen=True):
    """How a model is fitted."""

    detector: NetworkSettings = NetworkSettings()
    picker: NetworkSettings = NetworkSettings()
    event_type_weight: Annotated[
        float,
        _about("Weight of the loss that tells event classes apart in every window; 0 is off.", ge=0, le=100),
    ] = 1.0
    onset_components: Annotated[
        Components | None, _about("Gaussians in an onset's mixture; null is 3, or the starting model's.")
    ] = None
    pair_components: Annotated[
        Components | None,
        _about("Gaussians in the joint mixture of P and S; null is 2, or the starting model's."),
    ] = None
    pair_covariance: Annotated[
        Literal["isotropic", "full"] | None,
        _about("Theirs: isotropic or full; null is full, or the starting model's."),
    ] = None
    false_alarms_per_day: Annotated[
        Positive | None,
        _about(
            "Allowed per station in validation noise; null is 80, or keeps the starting model's threshold."
        ),
    ] = None
    pick_threshold: Annotated[Probability, _about("The pick threshold that a new picker is given.")] = 0.5
    partner_odds: Annotated[
        float,
        _about(
            "How much a new picker favours an onset with a partner, as a factor on its odds; 1 is off.",
            ge=1,
            le=1000,
        ),
    ] = 20.0
    replay: Annotated[Count, _about("Simulated records rehearsed while fine-tuning.")] = 3000
    check: Annotated[
        int, _about("Simulated records that show what fine-tuning has forgotten.", ge=0, le=10_000)
    ] = 1000
    keep_old_if_worse: Annotated[
        bool, _about("Fine-tuning keeps a network that it could only make worse.")
    ] = True
    seed: Annotated[int, _about("Seed of the initial weights and the batches.", ge=0)] = 0


class ScanSettings(Section, frozen=True):
    """How a model is run."""

    detection_threshold: Annotated[Probability | None, _about("null takes the model's.")] = None
    pick_threshold: Annotated[Probability | None, _about("null takes the model's.")] = None
    support_threshold: Annotated[
        Probability, _about("Weaker picks, down to this, are listed only if an event claims them.")
    ] = 0.1
    gate_threshold: Annotated[
        float, _about("The picker runs near windows that score more than this.", ge=0, lt=1)
    ] = 0.1
    chunk_s: Annotated[
        float, _about("Data in memory at once, at 100 Hz. Changes no result.", ge=60, le=86400)
    ] = 14400.0


class VelocityLayer(Section, frozen=True):
    """From its top down to the next layer's. The first also goes on upwards, and the last downwards."""

    top_km: Annotated[float, Meta(ge=-9, le=1000)]  # below sea level
    vp_km_s: Annotated[float, Meta(ge=0.2, le=14)]
    vs_km_s: Annotated[float, Meta(ge=0.1, le=8)]
    vp_gradient_per_s: Annotated[float, Meta(ge=-50, le=50)] = 0.0  # km/s for each km of depth
    vs_gradient_per_s: Annotated[float, Meta(ge=-50, le=50)] = 0.0


class StationTerm(Section, frozen=True, omit_defaults=True):
    """How much later than the velocity model says the waves reach one station."""

    station: str  # NET.STA, or NET.STA.LOC for a node of an array
    p_s: Annotated[float, Meta(ge=-100, le=100)]
    s_s: Annotated[float, Meta(ge=-100, le=100)]
    # Where the station was taken to be. If the metadata put it elsewhere, the term is not used.
    position: tuple[float, float] | None = None


class CatalogSettings(Section, frozen=True):
    """How picks and triggers become events."""

    velocity: Annotated[
        Annotated[tuple[VelocityLayer, ...], Meta(min_length=1, max_length=1000)] | None,
        _about("Layers from the top down, or the name of a model file; null is an average crust and mantle."),
    ] = None
    station_terms: Annotated[
        tuple[StationTerm, ...],
        _about("Delays to take off the picks, such as [{station: CI.CCC, p_s: 0.1, s_s: 0.2}]."),
    ] = ()
    travel_time_error: Annotated[
        float, _about("Standard error of the model's travel times, as a share of them.", ge=0, le=0.5)
    ] = 0.02
    max_depth_km: Annotated[float, _about("Deepest hypocentre searched.", ge=1, le=700)] = 700.0
    min_picks: Annotated[
        Annotated[int, Meta(ge=4)] | None, _about("The fewest picks that locate an event; null is five.")
    ] = None
    min_stations: Annotated[
        Annotated[int, Meta(ge=1)] | None,
        _about("Stations for an unlocated event; null follows the network."),
    ] = None
    coincidence_s: Annotated[
        float, _about("Onsets this close coincide when coordinates are unknown.", gt=0, le=120)
    ] = 8.0
    ml_attenuation: Annotated[
        tuple[float, float, float], _about("a, b, c in ML = log10(A nm) + a log10(R km) + b R + c.")
    ] = (1.11, 0.00189, -2.09)
    waveform_units: Annotated[
        Literal["counts", "m", "m/s", "m/s2", "um", "um/s", "um/s2", "nm", "nm/s", "nm/s2"],
        _about("counts or, if the response was already removed, units such as m, m/s, m/s2 or nm/s."),
    ] = "counts"

    def __post_init__(self) -> None:
        names = Counter(term.station.upper() for term in self.station_terms)
        if twice := [name for name, count in names.items() if count > 1]:
            raise ValueError(f"station_terms lists {twice[0]} twice; keep one")
        layers = self.velocity or ()
        if any(upper.top_km >= lower.top_km for upper, lower in pairwise(layers)):
            raise ValueError("list the velocity layers from the top down, each below the one before")
        for layer, lower in zip(layers, (*layers[1:], *layers[-1:])):
            for depth_km in (0, lower.top_km - layer.top_km):
                vp = layer.vp_km_s + layer.vp_gradient_per_s * depth_km
                if not 0 < layer.vs_km_s + layer.vs_gradient_per_s * depth_km < vp:
                    raise ValueError("in each velocity layer vs_km_s must be less than vp_km_s, and above 0")


class Settings(Section, frozen=True):
    waveforms: WaveformSettings = WaveformSettings()
    features: FeatureSettings = FeatureSettings()
    labels: LabelSettings = LabelSettings()
    stations: StationSettings = StationSettings()
    extract: ExtractSettings = ExtractSettings()
    train: TrainSettings = TrainSettings()
    scan: ScanSettings = ScanSettings()
    catalog: CatalogSettings = CatalogSettings()


def differences(old: Any, new: Any, name: str = "") -> list[str]:
    """Each setting that differs between two sections, as 'key: old -> new'."""
    old, new = (msgspec.json.decode(msgspec.json.encode(side)) for side in (old, new))
    if isinstance(old, dict) and isinstance(new, dict):
        keys = sorted(old.keys() | new.keys())
        return [
            d for key in keys for d in differences(old.get(key), new.get(key), f"{name}.{key}".lstrip("."))
        ]
    return [] if old == new else [f"{name}: {old} -> {new}"]
