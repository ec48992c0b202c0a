"""What `threshold` and `model` share: a change's options, and how it is reported."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click
import msgspec

from ..domain import Costs, Deployment
from .common import json_option, print_json
from .servers import Servers, server_options


def change_command(make: Callable[..., Deployment]) -> Callable[..., None]:
    """Turn ``make(store, reason, **its own options)`` into a command's function."""

    @click.option("--reason", default="", show_default=False, help="Why, for the history.")
    @json_option
    @server_options
    @wraps(make)
    def command(servers: Servers, as_json: bool, reason: str, **own: Any) -> None:
        changed = make(servers.store(), reason, **own)
        if as_json:
            print_json(flattened(changed))
        else:
            click.echo(f"Revision {changed.revision}: {describe(changed)}. Scorers follow with their next batch.")

    return command


def flattened(deployment: Deployment) -> dict[str, Any]:
    """With the model, threshold and costs at the top, where a script looks first."""
    active = deployment.active
    first = {"model": active.model, "threshold": active.policy.threshold, "costs": active.policy.costs}
    return first | msgspec.structs.asdict(deployment)


def describe(deployment: Deployment) -> str:
    active = deployment.active
    shadow = f"; shadow model {deployment.shadow.model}" if deployment.shadow else ""
    return f"model {active.model} at threshold {active.policy.threshold:.4g}; {costs_text(active.policy.costs)}{shadow}"


def costs_text(costs: Costs) -> str:
    return f"a miss costs {'its amount' if costs.by_amount else format(costs.fn, 'g')}, a false alert {costs.fp:g}"
