import copy
import math
from itertools import repeat

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from quakedetect.network.fitting import Schedule, fit, mean_loss
from quakedetect.network.layers import Network, default_preference
from quakedetect.network.mixture import MixtureHead
from quakedetect.network.optimisers import Adam, GradientDescent
from quakedetect.network.selection import Bags, Objective, bag_probabilities, select
from quakedetect.network.whitening import Whitening


def bags_of(windows, sizes, labels, targets=None):
    windows = np.array(windows, float)
    return Bags(
        windows,
        np.array(sizes),
        np.array(labels),
        np.full((len(windows), 1), np.nan) if targets is None else targets,
    )


def random_network(rng, activations, n_classes, mixture=None, n_inputs=4):
    preference = default_preference(n_classes) if n_classes else []
    network = Network.random(
        n_inputs, [(5, name) for name in activations], preference, rng, mixture, np.float64
    )
    for parameter in network.parameters:
        parameter += rng.normal(0, 0.3, parameter.shape)
    return network


def assert_gradient_is_right(network, objective, bags):
    _, gradients = objective.loss_and_gradient(network, bags)
    for parameter, gradient in zip(network.parameters, gradients):
        numerical = np.zeros_like(parameter)
        for index in np.ndindex(parameter.shape):
            for sign in (1, -1):
                parameter[index] += sign * 1e-6
                numerical[index] += sign * objective.loss(network, bags) / 2e-6
                parameter[index] -= sign * 1e-6
        assert np.abs(numerical).max() > 1e-4
        np.testing.assert_allclose(gradient, numerical, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("activations", [(), ("relu",), ("tanh",), ("sigmoid",), ("tanh", "relu", "sigmoid")])
def test_gradient_through_selection_and_constrained_row(activations, n_classes):
    rng = np.random.default_rng(1)
    bags = bags_of(rng.normal(size=(16, 4)), [1, 5, 2, 7, 1], np.arange(5) % n_classes)
    network = random_network(rng, activations, n_classes)
    assert_gradient_is_right(network, Objective(rng.uniform(0.5, 2, n_classes), event_type_weight=0.6), bags)


@pytest.mark.parametrize("n_classes", [0, 3])
@pytest.mark.parametrize("covariance", ["isotropic", "full"])
@pytest.mark.parametrize("dimensions", [1, 3])
def test_mixture_gradient(dimensions, covariance, n_classes):
    rng = np.random.default_rng(2)
    targets = rng.normal(size=(9, dimensions))
    targets[[1, 4]] = np.nan
    network = random_network(rng, ["tanh"], n_classes, MixtureHead(3, dimensions, covariance))
    assert_gradient_is_right(
        network,
        Objective(mixture_weight=0.7),
        bags_of(rng.normal(size=(9, 4)), [4, 2, 3], [0, 1, 2], targets),
    )


def test_one_bag_worked_on_paper():
    # The free row gives y0 = x1 - x2 and the constrained row y1 = -y0,
    # so P(earthquake) = 1 / (1 + exp(2 y0)).
    # The windows give y0 = 1, -ln(3)/2 and 0, so P = 0.12, 3/4 and 1/2: the second is selected.
    # As noise its loss is -ln(1/4), and dE/dy0 = (1/4 - 1) - (3/4 - 0) = -3/2.
    half_ln3 = math.log(3) / 2
    network = Network([np.array([[1.0, -1.0]])], [np.zeros(1)], (), np.array([-1.0, 1.0]))
    bag = bags_of([[1, 0], [1, 1 + half_ln3], [2, 2]], [3], [0])
    loss, (by_weight, by_bias) = Objective().loss_and_gradient(network, bag)
    np.testing.assert_allclose(bag_probabilities(network, bag), [[0.25, 0.75]])
    assert loss == pytest.approx(math.log(4))
    np.testing.assert_allclose(by_weight, [[-1.5, -1.5 * (1 + half_ln3)]])
    np.testing.assert_allclose(by_bias, [-1.5])


def test_event_type_loss_weighs_classes_alike_and_passes_over_windows_of_noise():
    network = Network([np.eye(2)], [np.zeros(2)], (), np.array([-1.0, 1.0, 1.0]))
    logits = np.log([[1, 6, 2], [1, 6, 2], [9, 1, 7], [1, 4, 4], [1, 9, 1]])
    windows = (logits - logits.mean(axis=1, keepdims=True))[:, :2]
    # Class 1 has two windows at odds of 3 to 1 and one of noise; class 2 has one at even odds.
    bags = bags_of(windows, [3, 1, 1], [1, 2, 0])
    added = Objective(event_type_weight=1).loss(network, bags) - Objective().loss(network, bags)
    assert added == pytest.approx((math.log(4 / 3) + math.log(2)) / 2)


def test_selection_is_made_again_after_every_update():
    # Each window has a weight of its own. Pushing the first one down makes the second the most
    # earthquake-like, which a cached selection would never notice.
    network = Network([np.array([[-0.02, -0.01]])], [np.zeros(1)], (), np.array([-1.0, 1.0]))
    fit(network, Objective(), GradientDescent(), Schedule(2, 0.5), repeat([bags_of(np.eye(2), [2], [0])]))
    assert (network.weights[0] > 0.01).all()


@given(st.lists(st.lists(st.integers(-2, 2), min_size=1, max_size=6), min_size=1, max_size=8))
def test_each_bag_offers_its_earliest_best_window(bags):
    starts = np.cumsum([0] + [len(bag) for bag in bags[:-1]])
    chosen = select(np.concatenate(bags).astype(float), starts)
    assert (chosen - starts).tolist() == [bag.index(max(bag)) for bag in bags]


def test_preference_decides_the_selection():
    network = Network([np.array([[1.0]])], [np.zeros(1)], (), np.array([1.0, -1.0]))
    assert bag_probabilities(network, bags_of([[-1], [2]], [2], [1]))[0, 0] == pytest.approx(
        1 / (1 + math.exp(-4))
    )


def test_finds_the_one_telling_window_of_each_bag():
    rng = np.random.default_rng(3)
    windows, labels = rng.normal(size=(200, 10, 4)), np.arange(200) % 2
    windows[labels == 1, 6, 0] += 7
    network = Network.random(4, [(8, "relu")], [-1, 1], rng, dtype=np.float64)
    fit(
        network,
        Objective(),
        Adam(),
        Schedule(200, 0.03),
        repeat([bags_of(windows.reshape(-1, 4), [10] * 200, labels)]),
    )
    fired = network.probabilities(windows.reshape(-1, 4))[:, 1].reshape(200, 10) > 0.5
    assert fired[labels == 1, 6].mean() > 0.97
    assert np.delete(fired, 6, axis=1).mean() < 0.01


def test_full_batch_in_parts_equals_full_batch():
    rng = np.random.default_rng(4)
    bags = bags_of(rng.normal(size=(12, 4)), [2] * 6, [0, 1] * 3)
    whole = random_network(rng, ["tanh"], 2)
    parted = copy.deepcopy(whole)
    fit(whole, Objective(), GradientDescent(), Schedule(5, 0.1), repeat([bags]))
    fit(
        parted,
        Objective(),
        GradientDescent(),
        Schedule(5, 0.1),
        repeat([bags.take(np.arange(1)), bags.take(np.arange(1, 6))]),
    )
    np.testing.assert_allclose(parted.weights[0], whole.weights[0])


def test_early_stopping_returns_the_best_weights():
    rng = np.random.default_rng(5)
    windows = rng.normal(size=(20, 4))
    training, opposite = (
        bags_of(windows, [1] * 20, (sign * windows[:, 0] > 0).astype(int)) for sign in (1, -1)
    )
    network = random_network(rng, ["tanh"], 2)
    history = fit(
        network, Objective(), Adam(), Schedule(400, 0.02, patience=2), repeat([training]), lambda: [opposite]
    )
    assert [check.update for check in history] == [20, 40, 60]
    assert mean_loss(network, Objective(), [opposite]) == pytest.approx(history[0].validation_loss)


def test_weight_decay_shrinks_weights_that_the_loss_ignores():
    network, schedule = (
        Network([np.ones((1, 1))], [np.zeros(1)], (), np.array([-1.0, 1.0])),
        Schedule(1, 0.2, weight_decay=3),
    )
    fit(network, Objective(), GradientDescent(), schedule, repeat([bags_of([[0]], [1], [0])]))
    assert network.weights[0][0, 0] == pytest.approx(1 - 0.1 * 3)


def test_a_diverged_fit_is_an_error():
    network = random_network(np.random.default_rng(0), ["relu"], 2)
    with pytest.raises(FloatingPointError), np.errstate(all="ignore"):
        fit(
            network,
            Objective(),
            Adam(),
            Schedule(3, 0.1),
            repeat([bags_of(np.full((2, 4), np.nan), [2], [0])]),
        )


def test_whitening_folds_into_the_first_layer():
    rng = np.random.default_rng(6)
    windows = rng.normal(size=(300, 1)) * 9 + rng.normal(3, 1, (300, 4))
    whitening, network = Whitening.of(windows, rank=2), random_network(rng, ["tanh"], 3)
    assert np.linalg.eigvalsh(np.cov(whitening.apply(windows).T)).max() < 1.1
    np.testing.assert_allclose(
        whitening.fold(network).probabilities(windows),
        network.probabilities(whitening.apply(windows)),
        atol=1e-5,
    )
    np.testing.assert_allclose(
        whitening.unfold(whitening.fold(network)).weights[0], network.weights[0], atol=1e-5
    )


@pytest.mark.parametrize("covariance", ["isotropic", "full"])
def test_mixture_statistics_agree_with_scipy(covariance):
    rng, head = np.random.default_rng(7), MixtureHead(2, 2, covariance)
    mixture = head.mixture(rng.normal(0, 0.7, (1, head.n_outputs)))
    parts = [
        stats.multivariate_normal(mean, np.linalg.inv(p), seed=1)
        for mean, p in zip(mixture.means[0], mixture.precisions[0])
    ]
    samples = np.vstack([part.rvs(round(4e5 * weight)) for part, weight in zip(parts, mixture.weights[0])])
    density = sum(weight * part.pdf(samples) for part, weight in zip(parts, mixture.weights[0]))
    assert mixture.posterior(samples[:1])[0] == pytest.approx(np.log(density[0]))
    np.testing.assert_allclose(mixture.mean()[0], samples.mean(axis=0), atol=0.02)
    assert mixture.variance()[0] == pytest.approx(samples.var(axis=0).sum(), rel=0.02)
    np.testing.assert_allclose(mixture.mode(40)[0], samples[density.argmax()], atol=0.03)
    np.testing.assert_allclose(
        mixture.quantiles((0.05, 0.95), (-1, 1))[0], np.quantile(np.diff(samples), [0.05, 0.95]), atol=0.04
    )


def test_bishops_inverse_problem_has_three_branches():
    rng = np.random.default_rng(0)
    t = rng.uniform(size=1000)
    x = t + 0.3 * np.sin(2 * np.pi * t) + rng.uniform(-0.1, 0.1, 1000)
    bags = bags_of(4 * (x[:, None] - 0.5), [1] * 1000, [0] * 1000, t[:, None])
    network = Network.random(1, [(5, "tanh")], [], rng, MixtureHead(3, 1), np.float64)
    network.biases[-1][3:] = [0.2, 0.5, 0.8, -2, -2, -2]
    fit(network, Objective(), Adam(), Schedule(800, 0.02), repeat([bags]))
    mixture = network.mixture.mixture(network.forward(np.zeros((1, 1)))[-1])
    # t + 0.3 sin(2 pi t) = 0.5 at t = 0.21, 0.5 and 0.79.
    np.testing.assert_allclose(np.sort(mixture.means.ravel()), [0.21, 0.5, 0.79], atol=0.04)
    assert mixture.weights.min() > 0.15
    least_squares = np.polynomial.Polynomial.fit(x, t, 7)(0.5)
    assert least_squares == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("n_classes", [2, 3, 4])
def test_favouring_noise_moves_its_odds_against_every_class_alike(n_classes):
    rng = np.random.default_rng(0)
    network = Network.random(
        3, [(4, "tanh")], default_preference(n_classes), rng, MixtureHead(2, 1), np.float64
    )
    windows = rng.normal(size=(5, 3))
    before, after = (own.probabilities(windows) for own in (network, network.favouring_noise(np.log(3))))
    np.testing.assert_allclose(after[:, :1] / after[:, 1:], 3 * before[:, :1] / before[:, 1:])


def test_remembered_probabilities_hold_a_network_where_it_is():
    rng = np.random.default_rng(0)
    network = Network.random(3, [(4, "tanh")], default_preference(3), rng, dtype=np.float64)
    windows, no_targets = rng.normal(size=(6, 3)), np.full((6, 1), np.nan)
    bags = Bags(windows, np.array([4, 2]), np.array([0, 2]), no_targets, network.probabilities(windows))
    _, gradients = Objective().loss_and_gradient(network, bags)
    assert max(np.abs(gradient).max() for gradient in gradients) < 1e-12
