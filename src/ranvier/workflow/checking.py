"""`check`: the gradient check and the first updates of the network that `fit` would train."""

import re
from collections.abc import Mapping
from typing import Any

from ranvier.data.sources import is_table
from ranvier.workflow.settings import resolve

_COORDINATES = {"numba": 20, "torch": 2}


def check(
    data: str, typed: Mapping[str, str], test: str | None
) -> tuple[list[str], dict[str, Any]]:
    """Return the lines to print and the summary."""
    settings = resolve(typed, table=is_table(data), network=True)

    from ranvier.analysis.gradients import check_gradients
    from ranvier.analysis.health import check_health
    from ranvier.analysis.symptoms import Finding
    from ranvier.analysis.vitals import is_brief
    from ranvier.workflow.parts import array_parts, table_parts

    model = settings.estimator()
    if settings.table is None:
        X, y = array_parts(data, test, settings.fit, model.random_state).train
    else:
        train, _, target = table_parts(model, data, test, settings.fit)
        model, X, y = model.as_network(train, target)
    findings = check_health(model, X, y)
    start = model.start(X, y)
    gradients = check_gradients(model, X, y, coordinates=_COORDINATES[start.backend.name])
    for name in gradients.faulty:
        # PyTorch counts its layers from 0.
        number = re.search(r"^\w+([ .])(\d+)", name)
        layer = int(number[2]) + (number[1] == ".") if number else len(start.network.widths)
        evidence = f"the gradient of {name} disagrees with differences, a fault in Ranvier"
        findings.append(Finding(layer, "wrong gradient", evidence, "another --backend"))
    checked = sum(each.checked for each in gradients.parameters)
    set_aside = sum(each.set_aside for each in gradients.parameters)
    later = "a rehearsal of its whole run" if is_brief(start) else "its first updates"
    lines = [
        *(map(str, findings) if findings else [f"Nothing is amiss at its start or in {later}."]),
        f"The gradient check {'fails' if gradients.faulty else 'passes'} on {checked:,} "
        f"coordinates; {set_aside:,} more lie at a kink and were set aside.",
    ]
    return lines, {
        "findings": [finding.as_json() for finding in findings],
        "gradients": [each._asdict() for each in gradients.parameters],
    }
