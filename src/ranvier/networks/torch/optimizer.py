"""AdamW or plain descent as on the CPU engine, and Muon for a ResNet's convolutions."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from ranvier.arrays import Array
from ranvier.networks.backend import Recipe

_MOMENTUM = 0.9
_QUINTIC, _ROUNDS = (3.4445, -4.775, 2.0315), 4


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Push the singular values towards 1, by Newton and Schulz's iteration."""
    is_tall, (a, b, c) = matrix.shape[0] > matrix.shape[1], _QUINTIC
    x = matrix.T if is_tall else matrix
    x = x / (x.norm() + 1e-12)
    for _ in range(_ROUNDS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.T if is_tall else x


class Optimizer:
    """PyTorch's Muon always works in bfloat16, which is very slow on processors that lack it."""

    def __init__(self, model: nn.Module, recipe: Recipe, working_type: torch.dtype) -> None:
        self._recipe, self._type, named = recipe, working_type, dict(model.named_parameters())
        self._matrices = {name: each for name, each in named.items() if each.ndim == 2}
        self._orthogonal = {
            name: each
            for name, each in self._matrices.items()
            if recipe.muon and "synapses" in name
        }
        self._velocities = {name: torch.zeros_like(p) for name, p in self._orthogonal.items()}
        self._rest = {name: each for name, each in named.items() if name not in self._orthogonal}
        groups = [
            {"params": [p for p in self._rest.values() if p.ndim == axes], "weight_decay": decay}
            for axes, decay in [(2, recipe.weight_decay * recipe.adam), (1, 0)]
        ]
        self._base = (torch.optim.AdamW if recipe.adam else torch.optim.SGD)(groups, fused=True)

    @torch.no_grad()
    def step(self, rate: float) -> Tensor | float:
        """Apply and clear the gradients. Under L2, return the squared weights, heads aside."""
        squares: Tensor | float = 0.0
        for name, weights in self._matrices.items() if self._recipe.l2 else ():
            weights.grad = self._recipe.l2 * weights + (0 if weights.grad is None else weights.grad)
            squares = squares + weights.square().sum() * ("head" not in name)
        for name, weights in self._orthogonal.items():
            assert weights.grad is not None
            velocity = self._velocities[name].lerp_(weights.grad, 1 - _MOMENTUM)
            direction = _orthogonalised(weights.grad.lerp_(velocity, _MOMENTUM).to(self._type))
            # Sized like one of AdamW's steps, so that one rate serves both.
            length = rate * 0.2 * max(weights.shape) ** 0.5
            weights.mul_(1 - rate * self._recipe.weight_decay).sub_(direction, alpha=length)
            weights.grad = None
        for group in self._base.param_groups:
            group["lr"] = rate
        self._base.step()
        self._base.zero_grad()
        return squares

    def moments(self) -> dict[str, Array]:
        tensors = {f"{name}/velocity": each for name, each in self._velocities.items()}
        for name, weights in self._rest.items():
            tensors |= {f"{name}/{key}": each for key, each in self._base.state[weights].items()}
        return {name: each.numpy(force=True) for name, each in tensors.items()}

    def restore(self, moments: Mapping[str, Array]) -> None:
        for key, array in moments.items():
            name, _, part = key.partition("/")
            if part == "velocity" and name in self._velocities:
                self._velocities[name].copy_(torch.tensor(array))
            elif part != "velocity" and name in self._rest:
                weights = self._rest[name]
                self._base.state[weights][part] = torch.tensor(array, device=weights.device)
