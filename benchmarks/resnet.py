"""The spiking ResNet beside SpikingJelly, and Forward-Forward."""

from harness import isolated, print_header, print_row, seconds

import ranvier

GRID = [
    {"learning_rate": rate, "batch_size": size}
    for rate in (0.004, 0.008, 0.016)
    for size in (64, 128)
]
TRIAL = {"rows": 12_000, "epochs": 1, "steps": 1}


def speed(device):
    def measure(name, **settings):
        cores, batch_size = (2, 64) if device == "cpu" else (16, 128)
        settings |= {"name": name, "device": device, "batch_size": batch_size}
        return isolated("resnet_contenders", "speed", cores, **settings)

    names = ["SpikingJelly", "Ranvier", "Ranvier, all steps"]
    print_header(device, "images a second", "ratio", "memory, 5 steps", "20 steps")
    results = {name: measure(name) for name in names}
    for name, own in results.items():
        print_row(
            name,
            f"{own['images']:,.0f}",
            f"{own['images'] / results[names[0]]['images']:.1f}x",
            f"{own['memory']:,.0f} MB",
            f"{measure(name, steps=20, rounds=2)['memory']:,.0f} MB",
        )


def forward_forward(data):
    train, test = ranvier.load_data(data("mnist"))
    print_header("network", "rule", "accuracy", "fit")
    for kind in (ranvier.SpikingClassifier, ranvier.NeuralClassifier):
        for rule in ("forward-forward", "forward-forward-unsupervised"):
            model = kind(rule=rule, epochs=3, random_state=0)
            taken = seconds(lambda model=model: model.fit(*train))
            print_row(kind.__name__, rule, f"{model.score(*test):.2%}", f"{taken:.0f} s")


def learning(data):
    """Each run has a schedule of its own length, and all but its last epoch run one step."""

    def learn(name, **settings):
        settings |= {"name": name, "data": data("cifar10"), "device": "cpu", "held_out": 3_000}
        return isolated("resnet_contenders", "learn", 2, **settings)

    print_header("library", "settings", "epochs", "time", "accuracy on 3,000 held-out images")
    for name in ("Ranvier", "SpikingJelly"):
        best = max(GRID, key=lambda own, name=name: learn(name, **TRIAL, **own)["accuracy"])
        for epochs in (1, 2, 3, 4, 6, 8):
            own = learn(name, epochs=epochs, **best)
            print_row(name, best, epochs, f"{own['seconds']:.0f} s", f"{own['accuracy']:.1%}")
            if own["accuracy"] >= 0.78:
                break


TABLES = {
    "resnet": lambda _: speed("cpu"),
    "resnet-learning": learning,
    "forward-forward": forward_forward,
}
