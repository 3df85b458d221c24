"""Spike statistics against counts taken by hand, and the law against known parameters."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from ranvier import SpikingClassifier, spike_statistics
from ranvier.analysis.law import SpikeLaw, fit_law
from ranvier.networks.network import Dense

LAW = SpikeLaw(threshold=1.0, weight_logit=(1.5, -0.5), log_scale=(0.2, 0.15))


def test_counts_by_hand():
    X = np.array([[1.0, 0.0], [0.0, 0.0]])
    model = SpikingClassifier(hidden=(2, 1), steps=3, scale=False, epochs=1).fit(X, [0, 1])
    first = Dense(np.float32([[2, 0.75], [0, 5]]), np.zeros(2, np.float32))
    second = Dense(np.float32([[0.125], [0]]), np.zeros(1, np.float32))
    model.network_ = replace(model.network_, layers=(first, second, model.network_.layers[2]))
    statistics = spike_statistics(model, X)
    # On the first row one neuron sends 2, 2, 2 and the other 0, 0.75 + 0.375, 0.
    one, two = statistics.layers
    assert one.firing_share == 4 / 12
    assert one.size_variance == pytest.approx(np.var([2, 2, 2, 1.125]))
    assert (one.operations, one.plain_operations, two.operations) == (2 * 3 / 2, 4, 3 / 2)
    assert (one.operation, two.operation) == ("accumulate", "multiply-accumulate")
    assert (two.firing_share, two.size_variance, statistics.law) == (0, None, None)
    assert "Layer 2 is silent" in statistics.notes[0]
    assert "too few layers" in statistics.notes[1]


def test_a_convolutions_operations_match_a_convolution_of_ones(digits):
    X, y = digits[0][:20], digits[1][:20]
    model = SpikingClassifier(architecture="resnet", hidden=(4, 8), epochs=1, random_state=0)
    fired = torch.tensor(model.fit(X, y).potentials(X)[0] > 1.0).flatten(0, 1).movedim(3, 1)
    pooled = torch.max_pool2d(fired.double(), 2)
    work = torch.conv2d(pooled, torch.ones(8, 4, 3, 3).double(), padding=1).sum() / len(X)
    assert spike_statistics(model, X).layers[1].operations == pytest.approx(work.item(), 0.01)


@pytest.mark.parametrize(
    ("logit", "reference"), [(50, stats.norm(0, 2)), (-50, stats.logistic(0, 2 * 3**0.5 / np.pi))]
)
def test_the_sampler_draws_from_the_truncated_densities(logit, reference):
    law = SpikeLaw(1.0, (logit, 0), (np.log(2), 0))
    drawn = law.sample(1, 40_000, firing_share=0.5, seed=3)
    assert_array_equal(drawn, law.sample(1, 40_000, firing_share=0.5, seed=3))
    assert np.mean(drawn > 0) == pytest.approx(0.5, abs=0.01)
    fit = stats.kstest(drawn[drawn > 0], lambda x: 1 - reference.sf(x) / reference.sf(1))
    assert fit.pvalue > 0.01


def test_the_law_is_recovered_despite_an_outlier():
    sizes = {d: tuple(LAW.sample(d, 400_000, seed=d).reshape(2, -1)) for d in range(1, 7)}
    sizes[3] = tuple(1 + 4 * (half - 1) for half in sizes[3])
    law = fit_law(sizes, 1.0)
    assert_allclose(law.log_scale, LAW.log_scale, atol=0.02)
    assert_allclose(law.weight_logit, LAW.weight_logit, atol=0.2)
    assert [depth for depth, fit in law.layers.items() if fit.is_outlier] == [3]
    assert law.layers[3].errors["blend"] > 0.1 > 0.01 > law.layers[4].errors["blend"]


@pytest.mark.parametrize(
    ("options", "note"),
    [
        (["digits"], "The spike law"),
        (["digits", "--spikes", "binary"], "Binary spikes"),
        (["circles", "--model", "spiking", "--hidden", "16"], "layers in `hidden`"),
    ],
)
def test_the_command(options, note, ranvier):
    fitted = ranvier("fit", *options, "--epochs", 20, "--out", "m.ranvier", "--json").json
    found = ranvier("spikes", "m.ranvier", options[0], "--json").json
    assert note in found["notes"][-1]
    for own, tested in zip(found["layers"], fitted.get("layers", []), strict=False):
        assert own["firing_share"] == pytest.approx(tested["firing_share"], abs=0.02)


def test_a_plain_network_has_no_spikes(ranvier):
    ranvier("fit", "digits", "--model", "neural", "--epochs", 1)
    ranvier("spikes", "digits.ranvier", "digits").assert_refused("not a spiking network")
