"""The seven-convolution spiking ResNet, in Ranvier and in SpikingJelly.

SpikingJelly runs multi-step and channels-last, in bfloat16 where Ranvier does, with the first
convolution computed once. It is lent Ranvier's convolutions, batches, augmentation and optimisers,
so that only the neurons and the rule differ.
"""

import resource
import time

import numpy as np
import torch
from harness import seconds

import ranvier
from ranvier.networks.backend import OptimizerState
from ranvier.networks.schedule import Batcher
from ranvier.networks.torch import devices, lessons
from ranvier.networks.torch.models import to_model
from ranvier.networks.torch.optimizer import Optimizer


class Jelly:
    """Backpropagation through time, with binary spikes. It has the methods of Ranvier's trainer."""

    def __init__(self, start, device):
        from spikingjelly.activation_based import neuron, precision, surrogate

        self.network, self.device = start.network, device
        self.type, self.model = (
            devices.working_type(start.network, device),
            to_model(start.network, device),
        )
        self.neuron = neuron.LIFNode(
            2.0, False, detach_reset=True, surrogate_function=surrogate.ATan(), step_mode="m"
        )
        if device.type == "cuda":  # Its Triton kernels take bfloat16 only when asked.
            config = precision.PrecisionConfig(mode="bf16", neuron_storage="bf16")
            precision.prepare_model_for_precision(self.neuron, device, config)
        self.optimizer = Optimizer(self.model, start.recipe, self.type)
        self.tutor, self.seen = lessons.Tutor(*start[:3], device), 0

    def logits(self, x, steps):
        with devices.precision(self.type, self.device):
            for number, layer in enumerate(self.model.layers):
                current = layer.synapses(x)
                shape = (steps, -1) if number else (1, -1)
                self.neuron.reset()
                spikes = self.neuron(current.unflatten(0, shape).expand(steps, -1, -1, -1, -1))
                x = spikes.flatten(0, 1)
            return self.model.output(x).unflatten(0, (steps, -1)).mean(0)

    def update(self, lesson, rate):
        loss = lesson.cross_entropy(self.logits(lesson.x, lesson.steps), 0.1)
        loss.backward()
        self.optimizer.step(rate)
        return loss.detach()

    def learn(self, batches):
        with devices.using(self.device, torch.get_num_threads()):
            for end, size, rate in zip(
                batches.sizes.cumsum(), batches.sizes, batches.rates, strict=True
            ):
                own = slice(end - size, end)
                batch = batches._replace(rows=batches.rows[own], shifts=batches.shifts[own])
                loss = self.update(self.tutor.lesson(batch, self.seen), float(rate))
                self.seen += int(size)
        loss.item()

    @torch.no_grad()
    def score(self, X, y):
        self.model.eval()
        parts = (
            devices.as_input(self.network, X[at : at + 100], self.device)
            for at in range(0, len(X), 100)
        )
        chosen = torch.cat(
            [self.logits(x.to(self.type), self.network.dynamics.steps).argmax(1) for x in parts]
        )
        return float(np.mean(chosen.numpy(force=True) == y))


def estimator(name, **options):
    rule = "local" if name.startswith("Ranvier") else "backprop"
    return ranvier.SpikingClassifier(architecture="resnet", rule=rule, random_state=0, **options)


def trainer_for(name, start, device):
    if name.startswith("Ranvier"):
        return start.backend.trainer(*start[:3], OptimizerState())
    return Jelly(start, devices.find_device(device))


def speed(name, device, steps=5, batch_size=128, optimizer="adamw", rounds=4):
    """Return the images a second, and the growth of peak memory in MB, on random images."""
    on_cpu = device == "cpu"
    rows, random = batch_size * (4 if on_cpu else 100), np.random.default_rng(0)
    X, y = random.integers(256, size=(rows, 32, 32, 3), dtype=np.uint8), np.arange(rows) % 10
    options = {"steps": steps, "batch_size": batch_size, "optimizer": optimizer, "device": device}
    start = estimator(name, **options).start(X, y)
    if "all steps" in name:
        lessons.Dice.steps_before = lambda dice, steps: np.full(dice.rows, steps - 1)

    def peak():
        if on_cpu:
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        return torch.cuda.max_memory_allocated() / 2**20

    trainer, batcher = trainer_for(name, start, device), Batcher(start.plan, rows, batch_size, (0,))
    idle, times = (
        peak(),
        [
            seconds(lambda batches=batches: trainer.learn(batches))
            for batches in batcher.deal(rounds, rows)
        ],
    )
    return {"images": rows / min(times[1:]), "memory": peak() - idle}


def learn(name, data, device, held_out=0, rows=None, **options):
    """Return the seconds of training, and the accuracy on the test or on held-out images."""
    train, test = ranvier.load_data(data)
    if held_out:
        train, test = train.take(slice(held_out, None)), train.take(slice(held_out))
    train = train.take(slice(rows))
    model, began = estimator(name, device=device, **options), time.perf_counter()
    if name.startswith("Ranvier"):
        model.fit(*train)
    else:
        start = model.start(*train)
        model, plan, rows = trainer_for(name, start, device), start.plan, len(train.X)
        batcher = Batcher(plan, rows, start.recipe.batch_size, (0,))
        for epoch in range(plan.epochs):
            [batches] = batcher.deal(1, 2 * rows)
            model.learn(
                batches._replace(steps=plan.early_steps if epoch < plan.early_epochs else None)
            )
    return {"seconds": time.perf_counter() - began, "accuracy": model.score(*test)}
