"""The models and policies of a pipeline, and every change to them."""

import time
from typing import Any

import msgspec
from msgspec.structs import replace

from ...domain import Costs, DeployedModel, Deployment, ModelMetadata, Policy, Schema, TauwatchError
from ...domain.deployment import ChangeKind
from ...domain.repricing import SetPrices, declining_like, repriced
from ...domain.schema import shared_history
from ...domain.undo_stack import set_prices, undo_stack
from .client import FORMAT_VERSION, Store
from .offsets import read_counts, read_progress


class ChangedMeanwhile(TauwatchError):
    """Someone else changed the deployment first."""


class Deployments:
    def __init__(self, store: Store) -> None:
        self._store = store

    def latest(self) -> Deployment | None:
        stored = self._store.call("lindex", self._store.keys.deployments, -1)
        return stored and msgspec.json.decode(stored, type=Deployment)

    def current(self) -> Deployment:
        latest = self.latest()
        if latest is None:
            raise TauwatchError(
                f"pipeline {self._store.name!r} has no model: start it with `tauwatch consume --model BUNDLE`"
            )
        return latest

    def history(self) -> list[Deployment]:
        stored = self._store.call("lrange", self._store.keys.deployments, 0, -1)
        return [msgspec.json.decode(revision, type=Deployment) for revision in stored]

    def metadata(self, model: str) -> ModelMetadata:
        return msgspec.json.decode(self._store.call("hget", self._store.keys.models, model), type=ModelMetadata)

    def schema(self) -> Schema | None:
        """The active model's."""
        latest = self.latest()
        return latest and self.metadata(latest.active.model).schema

    def history_schema(self) -> Schema | None:
        """The columns of the history that scorers keep. They keep one for good, once any model has needed it."""
        choices = (choice for past in reversed(self.history()) for choice in (past.active, past.shadow) if choice)
        schemas = (self.metadata(model).schema for model in dict.fromkeys(choice.model for choice in choices))
        return shared_history([schema for schema in schemas if schema.history])

    def models(self) -> dict[str, ModelMetadata]:
        return {model.decode(): self.metadata(model) for model in self._store.call("hkeys", self._store.keys.models)}

    def bundle(self, model: str) -> bytes:
        return self._store.call("hget", self._store.keys.bundles, model)

    def deploy_if_new(self, metadata: ModelMetadata, bundle: bytes) -> None:
        """Restarting a scorer with its old bundle must not undo a later change."""
        while True:
            history = self.history()
            known = {choice.model for past in history for choice in (past.active, past.shadow) if choice}
            if metadata.id in known:
                return
            # A model that has scored nothing may itself have been the wrong one.
            if history and read_counts(self._store)["scored"]:
                self._check_fit(history[-1], metadata)
            try:
                self._deploy(history, metadata, bundle, "a scorer started with it")
                return
            except ChangedMeanwhile:
                continue

    def deploy(self, metadata: ModelMetadata, bundle: bytes, reason: str) -> Deployment:
        history = self.history()
        if history:
            self._check_fit(history[-1], metadata)
        return self._deploy(history, metadata, bundle, reason)

    def shadow(self, metadata: ModelMetadata, bundle: bytes, reason: str) -> Deployment:
        history = self._started()
        self._check_fit(history[-1], metadata, beside=True)
        self._keep(metadata, bundle)
        return self.change(history[-1], "shadow", reason, shadow=priced(metadata, set_prices(history)))

    def stop_shadow(self, reason: str) -> Deployment:
        current = self.current()
        _shadow_of(current)
        return self.change(current, "shadow", reason, shadow=None)

    def promote(self, reason: str, evidence: dict[str, Any]) -> Deployment:
        history = self._started()
        active = priced(self.metadata(_shadow_of(history[-1]).model), set_prices(history))
        return self.change(history[-1], "promote", reason, evidence, active=_after(history[-1], active), shadow=None)

    def set_threshold(self, threshold: float, reason: str) -> Deployment:
        current = self.current()
        return self.change(current, "set", reason, active=current.active.at(threshold))

    def set_decline_above(self, value: float | None, reason: str) -> Deployment:
        """None has every alert reviewed."""
        current = self.current()
        active = DeployedModel(current.active.model, replace(current.active.policy, decline_above=value))
        return self.change(current, "decline", reason, active=active)

    def set_costs(self, costs: Costs, keep_threshold: bool, reason: str) -> Deployment:
        """The prices then hold for every model, until they are set again or rolled back."""
        history = self._started()
        model, policy = history[-1].active.model, history[-1].active.policy
        policy = (
            replace(policy, costs=costs) if keep_threshold else repriced(policy, costs, self.metadata(model).reference)
        )
        prices = set_prices(history).after_setting(costs)
        return self._activate(history[-1], "costs", reason, DeployedModel(model, policy), prices)

    def roll_back_policy(self, reason: str, shown: int | None = None) -> Deployment:
        """Undo the last change of threshold or costs that still stands. ``shown`` is the revision that the user saw."""
        history = self._started()
        if shown not in (None, history[-1].revision):
            raise ChangedMeanwhile("the model or threshold has changed since you looked")
        steps = undo_stack(history)[-1]
        if len(steps) < 2:
            raise TauwatchError("the active model's threshold and costs have no change to roll back")
        return self._activate(history[-1], "rollback", reason, *steps[-2])

    def roll_back_model(self, reason: str) -> Deployment:
        """Go back to the model before, with the threshold that it last had, moved for any prices set since."""
        history = self._started()
        models = undo_stack(history)
        if len(models) < 2:
            raise TauwatchError("there is no earlier model to roll back to")
        last = models[-2][-1]
        prices = models[-1][-1].prices.over(last.prices)
        active = priced(self.metadata(last.choice.model), prices, last.choice.policy)
        return self._activate(history[-1], "rollback_model", reason, _after(history[-1], active), prices)

    def change(
        self, base: Deployment, action: ChangeKind, reason: str, evidence: dict[str, Any] | None = None, **changes: Any
    ) -> Deployment:
        """Add a revision on top of ``base``, if that is still the newest."""
        event_time = max(read_progress(self._store).times.values(), default=None)
        changed = base.revised(action, reason, evidence or {}, time.time(), event_time, **changes)
        if not self._store.run("deploy", changed.revision, msgspec.json.encode(changed), FORMAT_VERSION):
            raise ChangedMeanwhile(
                "the model or threshold was changed by someone else just now: check it, and try again"
            )
        return changed

    def _started(self) -> list[Deployment]:
        """The history, which must have begun."""
        return self.history() or [self.current()]

    def _deploy(self, history: list[Deployment], metadata: ModelMetadata, bundle: bytes, reason: str) -> Deployment:
        prices = set_prices(history)
        active = priced(metadata, prices)
        self._keep(metadata, bundle)
        base = history[-1] if history else Deployment(revision=0, active=active)
        return self._activate(base, "deploy", reason, _after(base, active), prices)

    def _activate(
        self, base: Deployment, action: ChangeKind, reason: str, active: DeployedModel, prices: SetPrices
    ) -> Deployment:
        """The shadow stays if it can, at the same prices."""
        shadow = None
        if base.shadow and base.shadow.model != active.model:
            metadata = self.metadata(base.shadow.model)
            if misfit := _misfit(self.metadata(active.model), metadata, beside=True):
                reason += f"; the shadow was dropped, since {misfit}"
            else:
                shadow = priced(metadata, prices)
        return self.change(base, action, reason, active=active, shadow=shadow)

    def _check_fit(self, current: Deployment, metadata: ModelMetadata, beside: bool = False) -> None:
        if misfit := _misfit(self.metadata(current.active.model), metadata, beside):
            raise TauwatchError(misfit)

    def _keep(self, metadata: ModelMetadata, bundle: bytes) -> None:
        self._store.call("hset", self._store.keys.bundles, metadata.id, bundle)
        self._store.call("hset", self._store.keys.models, metadata.id, msgspec.json.encode(metadata))


def priced(metadata: ModelMetadata, prices: SetPrices, policy: Policy | None = None) -> DeployedModel:
    """A model at the set prices, starting from ``policy`` or else from the one that training chose."""
    policy = policy or metadata.policy
    return DeployedModel(metadata.id, repriced(policy, prices.applied_to(policy.costs), metadata.reference))


def _after(base: Deployment, active: DeployedModel) -> DeployedModel:
    return DeployedModel(active.model, declining_like(active.policy, base.active.policy))


def policy_before(history: list[Deployment]) -> DeployedModel | None:
    """Where a rollback of the threshold and costs would go."""
    steps = undo_stack(history)[-1] if history else []
    return steps[-2].choice if len(steps) > 1 else None


def _shadow_of(deployment: Deployment) -> DeployedModel:
    if deployment.shadow is None:
        raise TauwatchError("there is no shadow model: start one with `tauwatch model shadow BUNDLE`")
    return deployment.shadow


def _misfit(active_metadata: ModelMetadata, metadata: ModelMetadata, beside: bool) -> str | None:
    """Why a model cannot run beside the active one, or after it."""
    active, new = active_metadata.schema, metadata.schema
    if metadata.id == active_metadata.id:
        return f"model {metadata.id} is already active"
    if not (set(active.inputs) & set(new.inputs) or active.score_column or new.score_column):
        return f"model {metadata.id} is for other data: it shares no feature with the active model"
    if clash := set(active.numeric) & set(new.categorical) | set(active.categorical) & set(new.numeric):
        return f"{min(clash)} is a number to one model and a category to the other"
    for role, column in new.history_columns.items() if beside and new.history and active.history else ():
        if column and (used := active.history_columns[role]) not in (None, column):
            return f"the two models share one history, whose {role} is {used} to one and {column} to the other"
    return None
