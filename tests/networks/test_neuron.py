"""The worked example of docs/methods.md."""

import numpy as np
import pytest

from ranvier.networks import cpu
from ranvier.networks.network import Dense, Dynamics, Network
from ranvier.networks.neuron import Neuron
from ranvier.networks.scaling import Scaling


def one_neuron(graded=True, readout="mean", leak=0.5):
    wire = Dense(np.ones((1, 1)), np.zeros(1))
    return Network(
        Scaling.uniform(1), (wire, wire), (), Dynamics(Neuron(leak, 1, graded), 5, readout)
    )


def test_the_potential_leaks_fires_and_resets():
    [potentials] = cpu.potentials(one_neuron(), np.array([[0.6]]))
    assert potentials.ravel() == pytest.approx([0.6, 0.9, 1.05, 0.6, 0.9])


@pytest.mark.parametrize(("graded", "spike"), [(True, 1.05), (False, 1)])
@pytest.mark.parametrize(("readout", "share"), [("last", 0.25), ("mean", 1.75 / 5)])
def test_the_output_leaks_the_one_spike(graded, spike, readout, share):
    logits, firing = cpu.respond(one_neuron(graded, readout), np.array([[0.6]]), threads=1)
    assert logits.item() == pytest.approx(spike * share)
    assert firing.item() == 1 / 5


def test_a_potential_at_the_threshold_does_not_fire():
    [potentials] = cpu.potentials(one_neuron(leak=1), np.array([[0.5]]))
    assert potentials.ravel().tolist() == [0.5, 1, 1.5, 0.5, 1]
