"""`tauwatch model`"""

from pathlib import Path
from typing import Any

import click
import msgspec

from ..domain import Deployment, ModelCard, Snapshot, TauwatchError
from ..stream.deployments import Deployments
from ..stream.monitor_store import read_snapshot
from ..stream.store import Store
from .changes import change_command
from .common import INPUT_FILE, json_option, print_json
from .servers import Servers, server_options
from .terminal import table


@click.group()
def model() -> None:
    """Change models with no restart. Bundles travel through Redis, each with its own threshold."""


@model.command()
@change_command
@click.argument("bundle", type=INPUT_FILE)
def deploy(store: Store, reason: str, bundle: Path) -> Deployment:
    """Make BUNDLE the active model."""
    return Deployments(store).deploy(*_read(bundle), reason or f"deployed from {bundle.name}")


@model.command()
@change_command
@click.argument("bundle", type=INPUT_FILE, required=False)
@click.option("--stop", is_flag=True, help="Drop the shadow model.")
def shadow(store: Store, reason: str, bundle: Path | None, stop: bool) -> Deployment:
    """Score the same traffic with BUNDLE too, without alerts, and compare the costs."""
    if stop == (bundle is not None):
        raise TauwatchError("give either a BUNDLE or --stop")
    if bundle is None:
        return Deployments(store).stop_shadow(reason or "shadow dropped")
    return Deployments(store).shadow(*_read(bundle), reason or f"shadow from {bundle.name}")


@model.command()
@change_command
def promote(store: Store, reason: str) -> Deployment:
    """Make the shadow model the active one."""
    comparison = (read_snapshot(store) or Snapshot()).shadow
    why = reason or (comparison.message if comparison else "promoted with no comparison")
    return Deployments(store).promote(why, msgspec.to_builtins(comparison) or {})


@model.command()
@change_command
def rollback(store: Store, reason: str) -> Deployment:
    """Go back to the model before, with the threshold that it last had."""
    return Deployments(store).roll_back_model(reason or "rolled back by hand")


@model.command("list")
@json_option
@server_options
def list_(as_json: bool, servers: Servers) -> None:
    """Show the pipeline's models, and how the shadow compares."""
    store = servers.store()
    deployments, comparison = Deployments(store), (read_snapshot(store) or Snapshot()).shadow
    history = deployments.history() or [deployments.current()]
    last = {choice.model: choice for past in history for choice in (past.shadow, past.active) if choice}
    roles = {choice.model: role for role in ("active", "shadow") if (choice := getattr(history[-1], role))}
    models: list[dict[str, Any]] = [
        {
            "model": id,
            "role": roles.get(id, "earlier"),
            "threshold": choice.policy.threshold,
            "description": deployments.card(id).description,
        }
        | ({"comparison": comparison} if comparison and comparison.model == id else {})
        for id, choice in last.items()
    ]
    if as_json:
        print_json(models)
        return
    rows = ((row["model"], row["role"], f"{row['threshold']:.4g}", row["description"]) for row in models)
    click.echo(table(("model", "role", ">threshold", ""), rows))
    if comparison:
        click.echo(f"\n{comparison.message}")
    elif history[-1].shadow:
        click.echo("\nNo comparison yet: the shadow scores only new traffic, and a monitor must be running.")


def _read(path: Path) -> tuple[ModelCard, bytes]:
    from ..models import Bundle

    bundle = Bundle.load(path)
    return bundle.card, bundle.to_bytes()
