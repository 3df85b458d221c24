"""Updates as CUDA graphs. A GPU ends a small kernel long before Python can start the next."""

from collections.abc import Callable, Hashable

import torch
from torch import Tensor

from ranvier.networks.torch.lessons import Lesson

type Update = Callable[[Lesson, float | Tensor], Tensor]

_MOST_GRAPHS = 32


class Replayer:
    """Records the update for each kind of lesson at its second sight, and then replays it."""

    def __init__(self, update: Update, device: torch.device) -> None:
        self._update, self._rate = update, torch.zeros((), device=device)
        self._stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
        # No graph leaves anything in its working memory for later, so they can share it.
        self._pool = torch.cuda.graph_pool_handle()
        self._seen: set[Hashable] = set()
        self._graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, Lesson, Tensor]] = {}

    def __call__(self, lesson: Lesson, rate: float | Tensor) -> Tensor:
        shapes = tuple(each.shape for each in lesson.tensors)
        kind = (shapes, lesson.steps, lesson.steps_before.tobytes())
        self._rate.fill_(rate)
        if kind not in self._graphs:
            if kind not in self._seen or len(self._graphs) == _MOST_GRAPHS:
                # Libraries choose their kernels in a first run, which a recording cannot do.
                self._seen.add(kind)
                return self._update(lesson, self._rate)
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, self._pool, self._stream, "thread_local"):
                self._graphs[kind] = graph, lesson, self._update(lesson, self._rate)
        graph, recorded, result = self._graphs[kind]
        for place, values in zip(recorded.tensors, lesson.tensors, strict=True):
            place.copy_(values)
        graph.replay()
        return result.clone()
