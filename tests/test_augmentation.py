"""Altered copies must keep their labels on their onsets."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quakedetect.dataset.examples import Example, LabelledArrival
from quakedetect.dataset.synthetic.alterations import brought_closer
from quakedetect.waveforms.recording import Recording


def spikes(p, s):
    """A minute from the time 100, with a spike on the vertical at P and one on a horizontal at S."""
    steps = np.zeros((3, 6000), np.float32)
    steps[0, round(100 * (p - 100))] = steps[1, round(100 * (s - 100))] = 1
    recording = Recording(100, 1000, steps, np.ones((3, 600), bool))
    return Example(recording, [LabelledArrival.picked("earthquake", p, s)], [(100, p - 5)], [(p - 3, s + 5)])


@given(st.integers(200, 3000), st.floats(0.2, 0.8))
def test_an_event_that_is_brought_closer_has_its_waves_where_its_picks_are(s_minus_p_samples, share):
    s_minus_p = s_minus_p_samples / 100
    closer = brought_closer(spikes(110, 110 + s_minus_p), share)
    [arrival], steps = closer.arrivals, closer.recording.steps
    assert arrival.p == 110 and arrival.s - arrival.p == pytest.approx(share * s_minus_p, abs=0.101)
    assert 100 + steps[:2].argmax(axis=1) / 100 == pytest.approx([arrival.p, arrival.s])
    assert steps.sum(axis=1) == pytest.approx([1, 1, 0], abs=1e-3)
    assert closer.quiet == [(100, 105)] and closer.complete == [(107, pytest.approx(arrival.s + 5))]
    assert steps.shape[1] == 10 * closer.recording.n_frames


def test_phases_are_not_brought_too_close_to_tell_apart():
    example = spikes(110, 110.5)
    assert brought_closer(example, 0.2) is example
