"""Which worker runs which block."""
import os
import numpy as np

def share_out(layout, threads, batch_size):
    stages, blocks = layout.stages, layout.blocks
    plan = os.environ.get("PLAN", "0").split(",")
    plan += plan[-1:] * len(stages)
    for stage, owners in zip(stages, plan):
        n = stage["blocks"]
        blocks["worker"][stage["first_block"]:][:n] = [int(owners[i * len(owners) // n]) for i in range(n)]
    teams = [set(blocks["worker"][s["first_block"]:][:s["blocks"]]) for s in stages]
    for i in range(len(stages) - 1):
        if layout.network.heads and len(teams[i] | teams[i + 1]) > 1:
            stages["slots"][i] = int(os.environ.get("SLOTS", 3))
            stages["lag"][i + 1:] += 1
    return teams
