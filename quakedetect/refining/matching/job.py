"""Finding one block's matches. Every executor runs this, and other blocks do not bear on it."""

import math
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean

import numpy as np

from quakedetect.core.codes import Channel, Site
from quakedetect.core.events import BLOCK_S
from quakedetect.core.matches import Match, MatchPick
from quakedetect.core.records import NORMAL_90
from quakedetect.refining import correlation
from quakedetect.refining.correlation import LEAD, MARGIN, WINDOW, Trace
from quakedetect.refining.matching import stacking
from quakedetect.refining.matching.templates import Template, Templates
from quakedetect.refining.matching.thresholds import LEAST_SCORE
from quakedetect.waveforms.station import StationData

_APART = 25  # samples: of the matches that begin so close together, the best stands for all
_ENOUGH_SITES = 3  # with data; or half of the template's, if that is fewer
_REST_SHARE = 0.5  # of the least score, which a match must keep without its best station
# Of a window's best of three correlations with any broad-band shaking.
_CHANCE_MEAN, _CHANCE_SIGMA = 0.11, 0.15
# At its best lag noise seldom reaches this with one window, or this over their number to a power with more.
_CLEAR_CORRELATION, _CLEAR_EXPONENT = 0.55, 0.3
_LOUD_RATIO = 2.5  # of a window's energy to that before its station's first window
_LOUD_SHARE = 1 / 3  # of the windows


def match_block(library: Templates, task: tuple[int, Mapping[Site, StationData]]) -> list[Match]:
    """From a block's number and its stations' data, which reach past it by the blocks' padding.

    Before the thresholds are known, this gives every match, and every decoy's, that might pass them.
    """
    (block, stations), rate_hz = task, library.rate_hz
    first, length = round(block * BLOCK_S * rate_hz) - 2 * _APART, round(BLOCK_S * rate_hz) + 4 * _APART
    longest = (
        max(int(np.ptp(own.starts) + own.decoy_delays.max()) for own in library.templates) + WINDOW + MARGIN
    )
    channels = {channel for template in library.templates for channel in template.channels}
    span = (first / rate_hz, (first + length + longest) / rate_hz)
    traces = {
        channel: trace
        for data in stations.values()
        for channel, trace in correlation.read_traces(data, channels, span, rate_hz).items()
    }
    usable = [template for template in library.templates if not traces.keys().isdisjoint(template.channels)]
    found, starts = [], {is_decoy: [math.inf] for is_decoy in (False, True)}
    peaks = stacking.peaks(usable, traces, (first, first + length), LEAST_SCORE, library.thresholds is None)
    for template, start, score in sorted(peaks, key=lambda peak: -abs(peak[2])):
        taken = starts[score < 0]
        if taken[bisect_left(taken, start - _APART)] <= start + _APART:
            continue
        shift = start - int(template.starts.min())
        if picks := _carried(template, traces, shift, score < 0, rate_hz):
            insort(taken, start)
            time, shift_s = round((start + LEAD) / rate_hz, 3), shift / rate_hz
            passes = library.thresholds is not None and score >= library.thresholds[template.event_id]
            if time // BLOCK_S == block and (passes or library.thresholds is None):
                found.append(Match(time, template.event_id, shift_s, round(score, 2), passes, picks))
    return sorted(found)


def _carried(
    template: Template, traces: Mapping[Channel, Trace], shift: int, is_decoy: bool, rate_hz: int
) -> list[MatchPick]:
    """The template's picks, `shift` samples later and each timed anew. Empty unless the network agrees."""
    shifts, sites = shift + is_decoy * template.decoy_delays, template.site_numbers
    data = _cut(template, traces, template.starts + shifts - MARGIN, WINDOW + 2 * MARGIN)
    coefficients, factors = correlation.correlations((-1) ** is_decoy * template.shapes, data)
    live = np.flatnonzero(np.isfinite(coefficients).all(axis=1))
    if not len(live):
        return []
    windows = defaultdict(list)
    for row in live.tolist():
        windows[int(template.pick[row])].append(row)
    counts = np.array([len(rows) for rows in windows.values()])
    means = np.array([coefficients[rows].mean(axis=0) for rows in windows.values()])
    # The stack lets each window choose its own lag, which a steady hum can exploit. A pick's must agree.
    heights = means[:, MARGIN - 1 : MARGIN + 2].max(axis=1).repeat(counts)
    rows_by_pick = [row for rows in windows.values() for row in rows]
    if not _is_network_wide(heights, sites[rows_by_pick], sites.max() + 1):
        return []
    fit, clear_heights = correlation.fit(means, counts), np.full(len(data), np.nan)
    are_clear = fit.heights >= _CLEAR_CORRELATION / counts**_CLEAR_EXPONENT
    clear_heights[rows_by_pick] = np.where(are_clear, fit.heights, np.nan).repeat(counts)
    ratios = _ratios(template, traces, template.starts + shifts, clear_heights, factors).tolist()
    picks = []
    for (number, rows), lag, height, sigma, is_clear in zip(
        windows.items(), *(own.tolist() for own in (*fit, are_clear))
    ):
        pick, measured = template.picks[number], [ratios[row] for row in rows if math.isfinite(ratios[row])]
        carried = MatchPick(
            pick.channel,
            pick.node,
            pick.phase,
            time=round(pick.time + (int(shifts[rows[0]]) + lag * is_clear) / rate_hz, 3),
            template_time=pick.time,
            correlation=round(height, 3),
            amplitude_ratio=fmean(measured) if measured else None,
            sigma_s=round(sigma / rate_hz, 4),
            half_width_s=round(math.hypot(pick.half_width_s, NORMAL_90 * sigma / rate_hz), 3),
            is_clear=is_clear,
        )
        picks.append(carried)
    return picks


def _cut(template: Template, traces: Mapping[Channel, Trace], starts: np.ndarray, length: int) -> np.ndarray:
    """A row of data for each of the template's windows, and NaN where there are none."""
    data = np.full((len(starts), length), np.nan, np.float32)
    for row, (channel, start) in enumerate(zip(template.channels, starts.tolist())):
        if trace := traces.get(channel):
            data[row] = trace.cut(start, length)
    return data


def _ratios(
    template: Template,
    traces: Mapping[Channel, Trace],
    starts: np.ndarray,
    heights: np.ndarray,
    factors: np.ndarray,
) -> np.ndarray:
    """How much larger than the template's the waves in each window are; NaN where others tell it better.

    `heights` are the correlations of the clear picks' windows, and `factors` are from `correlations`.
    The factor that best scales the template is right for a faint event, but too small for an unlike one.
    So the energy above the noise is used instead, if enough windows have some.
    """
    sites, onsets = template.site_numbers, np.full(len(template.picks), starts.max())
    np.minimum.at(onsets, sites, starts)
    energies, before = (
        np.square(_cut(template, traces, own, WINDOW)).sum(axis=1) for own in (starts, onsets[sites] - WINDOW)
    )
    is_loud, nearby = energies > _LOUD_RATIO * before, factors[:, MARGIN - 1 : MARGIN + 2]
    if is_loud.sum() >= _LOUD_SHARE * np.isfinite(energies).sum():
        sizes = np.sqrt(np.where(is_loud, energies - before, np.nan))
    else:
        # Without a clear lag of its own, a window takes that of all: the best of many would overstate it.
        common = nearby[:, np.nansum(nearby, axis=0).argmax()]
        sizes = np.where(np.isnan(heights), common, heights * np.sqrt(energies))
    return sizes / template.sizes / [traces[own].gain if own in traces else 1 for own in template.channels]


def _is_network_wide(heights: np.ndarray, sites: np.ndarray, n_sites: int) -> bool:
    """Whether enough of a template's sites have data, and the match does not rest on one of several."""
    n_live = len(set(sites.tolist()))
    if n_live < min(_ENOUGH_SITES, n_sites / 2):
        return False
    excesses = (heights - _CHANCE_MEAN) / _CHANCE_SIGMA
    # One jolt can shake a site or two. The stack's own spread knows only their usual noise, and not that.
    if n_live < _ENOUGH_SITES and excesses.sum() < LEAST_SCORE * math.sqrt(len(excesses)):
        return False
    rest = excesses[sites != np.bincount(sites, excesses).argmax()]
    return rest.sum() >= _REST_SHARE * LEAST_SCORE * math.sqrt(len(rest))
