"""`tauwatch model`"""

import logging
from pathlib import Path
from typing import Any

import click
import msgspec

from ...domain import Deployment, ModelMetadata, Snapshot, TauwatchError
from ...domain.undo_stack import undo_stack
from ...stream.health.preflight import model_fault, refuse_unfit_model
from ...stream.redis.deployments import Deployments
from ...stream.redis.monitor_state import read_snapshot
from ...util.text import threshold_text
from ..options.changes import change_command
from ..options.common import INPUT_FILE, json_option, print_json
from ..options.servers import Servers, server_options
from ..render import table

log = logging.getLogger(__name__)


@click.group()
def model() -> None:
    """Change models with no restart. Bundles travel through Redis, each with its own threshold."""


@model.command()
@change_command
@click.argument("bundle", type=INPUT_FILE)
def deploy(servers: Servers, reason: str, bundle: Path) -> Deployment:
    """Make BUNDLE the active model, unless it needs a field that the stream lacks."""
    store, (metadata, data) = servers.store(), _read(bundle)
    refuse_unfit_model(servers.kafka, store, metadata)
    return Deployments(store).deploy(metadata, data, reason or f"deployed from {bundle.name}")


@model.command()
@change_command
@click.argument("bundle", type=INPUT_FILE, required=False)
@click.option("--stop", is_flag=True, help="Drop the shadow model.")
def shadow(servers: Servers, reason: str, bundle: Path | None, stop: bool) -> Deployment:
    """Score the same traffic with BUNDLE too, without alerts, and compare the costs."""
    if stop == (bundle is not None):
        raise TauwatchError("give either a BUNDLE or --stop")
    store = servers.store()
    if bundle is None:
        return Deployments(store).stop_shadow(reason or "shadow dropped")
    metadata, data = _read(bundle)
    changed = Deployments(store).shadow(metadata, data, reason or f"shadow from {bundle.name}")
    try:
        fault = model_fault(servers.kafka, store, metadata)
    except TauwatchError as error:
        fault = f"it is not known whether the stream has the fields that the model needs: {error}"
    if fault:
        log.warning("Warning: %s. The shadow takes what it cannot read as missing, and cannot be promoted so.", fault)
    return changed


@model.command()
@change_command
def promote(servers: Servers, reason: str) -> Deployment:
    """Make the shadow model the active one, unless it needs a field that the stream lacks."""
    store = servers.store()
    deployments, comparison = Deployments(store), (read_snapshot(store) or Snapshot()).shadow
    if shadow := deployments.current().shadow:
        refuse_unfit_model(servers.kafka, store, deployments.metadata(shadow.model))
    why = reason or (comparison.message if comparison else "promoted with no comparison")
    if comparison and comparison.saving_low <= 0:
        log.warning("Warning: the comparison did not call for this. %s", comparison.message)
        why = reason or f"promoted by hand, where the comparison said: {comparison.message}"
    return deployments.promote(why, msgspec.to_builtins(comparison) or {})


@model.command()
@change_command
def rollback(servers: Servers, reason: str) -> Deployment:
    """Go back to the model before, with the threshold that it last had, moved for any prices set since."""
    store = servers.store()
    deployments = Deployments(store)
    for steps in undo_stack(deployments.history())[-2:-1]:
        refuse_unfit_model(servers.kafka, store, deployments.metadata(steps[-1].choice.model))
    return deployments.roll_back_model(reason or "rolled back by hand")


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
            "description": deployments.metadata(id).description,
        }
        | ({"comparison": comparison} if comparison and comparison.model == id else {})
        for id, choice in last.items()
    ]
    if as_json:
        print_json(models)
        return
    rows = ((row["model"], row["role"], threshold_text(row["threshold"]), row["description"]) for row in models)
    click.echo(table(("model", "role", ">threshold", ""), rows))
    if comparison:
        click.echo(f"\n{comparison.message}")
    elif history[-1].shadow:
        click.echo("\nNo comparison yet: the shadow scores only new traffic, and a monitor must be running.")


def _read(path: Path) -> tuple[ModelMetadata, bytes]:
    from ...models import Bundle

    bundle = Bundle.load(path)
    return bundle.metadata, bundle.to_bytes()
