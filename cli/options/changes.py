"""What `threshold` and `model` share: a change's options, and how it is reported."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click
import msgspec

from ...domain import Costs, Deployment
from ...domain.repricing import SetPrices
from ...domain.undo_stack import set_prices
from ...stream.redis.deployments import Deployments
from ...util.text import costs_text, threshold_text
from .common import json_option, print_json
from .servers import Servers, server_options


def change_options(command: Callable[..., None]) -> Callable[..., None]:
    """Hands the command ``servers``, ``as_json`` and ``reason``."""
    reason = click.option("--reason", default="", show_default=False, help="Why, for the history.")
    return reason(json_option(server_options(command)))


def change_command(make: Callable[..., Deployment]) -> Callable[..., None]:
    """Turn ``make(servers, reason, **its own options)`` into a command's function."""

    @change_options
    @wraps(make)
    def command(servers: Servers, as_json: bool, reason: str, **own: Any) -> None:
        report_change(servers, make(servers, reason, **own), as_json)

    return command


def report_change(servers: Servers, changed: Deployment, as_json: bool, **more_json: Any) -> None:
    history = Deployments(servers.store()).history()[: changed.revision]
    prices = set_prices(history)
    if as_json:
        print_json(flattened(changed) | {"set_prices": prices} | more_json)
    else:
        said = describe(changed, prices) + _dropped_shadow(history)
        click.echo(f"Revision {changed.revision}: {said}. Scorers follow with their next batch.")


def flattened(deployment: Deployment) -> dict[str, Any]:
    """With the model, threshold and costs at the top, where a script looks first."""
    active = deployment.active
    first = {"model": active.model} | {
        name: getattr(active.policy, name) for name in ("threshold", "decline_above", "costs")
    }
    return first | msgspec.structs.asdict(deployment)


def describe(deployment: Deployment, prices: SetPrices) -> str:
    model, policy = deployment.active.model, deployment.active.policy
    shadow = f"; shadow model {deployment.shadow.model}" if deployment.shadow else ""
    declines = "" if policy.decline_above is None else f", declining from {threshold_text(policy.decline_above)}"
    declines += ", which is every alert" if policy.declines_all else ""
    costs = f"{costs_text(policy.costs)} ({_whose(policy.costs, prices)})"
    return f"model {model} at threshold {threshold_text(policy.threshold)}{declines}; {costs}{shadow}"


def _whose(costs: Costs, prices: SetPrices) -> str:
    if prices.fp is None:
        return "the model's own prices"
    if prices.fn and not costs.by_amount:
        return "prices set by hand"
    unused = f", in place of the {prices.fn:g} that was set" if prices.fn else ""
    return f"the false alert's price was set by hand; the miss's is the model's own{unused}"


def _dropped_shadow(history: list[Deployment]) -> str:
    before, changed = history[-2].shadow if len(history) > 1 else None, history[-1]
    if before is None or changed.shadow or changed.action == "shadow" or before.model == changed.active.model:
        return ""
    return f"; shadow model {before.model} cannot run beside it, and was dropped"
