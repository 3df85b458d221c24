"""Dense networks beside their peers."""

from harness import isolated, print_header, print_row

USUAL = {"hidden": (128, 128, 64), "batch_size": 128, "cores": 2, "rows": 60_000}
EVENTS = USUAL | {"hidden": (128, 128), "rows": 2_048}
SHAPES = [
    {"cores": 1},
    {"hidden": (37, 37)},
    {"hidden": (100, 70)},
    {"hidden": (300, 300), "rows": 30_000},
    {"hidden": (800,), "rows": 30_000},
    {"hidden": (1024, 1024), "rows": 10_240},
    {"hidden": (2048, 2048), "rows": 5_120},
    {"hidden": (512, 512), "rows": 10_240, "cores": 1},
    {"batch_size": 16, "rows": 30_000},
    {"batch_size": 32, "rows": 30_000},
    {"batch_size": 1024},
]
INPUTS = {
    "8 features, 2 classes": {"features": 8, "classes": 2, "density": 1},
    "30 features, 2 classes": {"features": 30, "classes": 2, "density": 1},
    "100 features, 100 classes": {"features": 100, "classes": 100, "density": 1},
    "100 features, 1,000 classes": {"features": 100, "classes": 1_000, "density": 1},
    "3,072 features, 10 classes": {"features": 3_072, "classes": 10, "density": 1},
    "5,000 features at 2%, 10 classes": {"features": 5_000, "classes": 10, "density": 0.02},
}
RIVALS = {
    "spiking": ["jaxpike", "Spyx", "snnTorch", "SpikingJelly"],
    "neural": ["PyTorch", "MLPClassifier"],
}


def measure(name, data, **settings):
    return isolated("dense_contenders", "measure", name=name, data=data, **settings)


def headline(data, races, shape):
    for ours, rivals in races.items():
        print_header(ours, "epoch", "ours faster by", "predict", "ours faster by", "accuracy")
        # The closest race is run three times, in turns, as a shared machine's speed drifts.
        results = {}
        for name in [ours, rivals[0]] * 3 + rivals[1:]:
            result = measure(name, data, epochs=10, **shape)
            earlier = results.get(name, result)
            results[name] = result | {
                key: min(result[key], earlier[key]) for key in ("epoch", "predict")
            }
        for name, result in results.items():
            epoch, predict = (result[key] / results[ours][key] for key in ("epoch", "predict"))
            print_row(
                "Ranvier" if name == ours else name,
                f"{result['epoch']:.3f} s",
                f"{epoch:.1f}x" * (name != ours),
                f"{result['predict'] * 1000:.1f} ms",
                f"{predict:.1f}x" * (name != ours),
                f"{result['accuracy']:.2%}",
            )


def shapes(data, ours, rivals):
    columns = ["hidden", "batch", "cores", "rows", "our epoch", "fastest peer", "ours faster by"]
    print_header(*columns, "at predicting", "accuracy: ours, peer's")
    for change in SHAPES:
        shape = USUAL | change
        own = measure(ours, data, epochs=4, **shape)
        peers = {name: measure(name, data, epochs=4, **shape) for name in rivals}
        name = min(peers, key=lambda name: peers[name]["epoch"])
        print_row(
            "-".join(map(str, shape["hidden"])),
            *(f"{shape[key]:,}" for key in ("batch_size", "cores", "rows")),
            f"{own['epoch']:.3f} s",
            f"{name} {peers[name]['epoch']:.2f} s",
            f"{peers[name]['epoch'] / own['epoch']:.1f}x",
            f"{min(peer['predict'] for peer in peers.values()) / own['predict']:.1f}x",
            f"{own['accuracy']:.1%}, {peers[name]['accuracy']:.1%}",
        )


def inputs(data):
    print_header("input", "network", "our epoch", "ours faster by", "at predicting", "accuracy")
    cases = [(name, source, {}) for name, source in INPUTS.items()]
    for name, source, change in [*cases, ("MNIST in float64", data("mnist"), {"dtype": "float64"})]:
        for ours, (rival, *_) in RIVALS.items():
            shape = USUAL | {"rows": 10_240} | change
            rival = "SpikingJelly" if change and rival == "jaxpike" else rival  # It lacks float64.
            own, peer = (measure(each, source, epochs=4, **shape) for each in (ours, rival))
            print_row(
                name,
                ours,
                f"{own['epoch']:.3f} s",
                *(f"{peer[key] / own[key]:.1f}x" for key in ("epoch", "predict")),
                f"{own['accuracy']:.1%}, {peer['accuracy']:.1%}",
            )


TABLES = {
    "mnist": lambda data: headline(data("mnist"), RIVALS, USUAL),
    "events": lambda _: headline("events", {"spiking": ["Spyx", "jaxpike"]}, EVENTS),
    "inputs": inputs,
    "spiking-shapes": lambda data: shapes(data("mnist"), "spiking", ["jaxpike"]),
    "neural-shapes": lambda data: shapes(data("mnist"), "neural", RIVALS["neural"]),
}
