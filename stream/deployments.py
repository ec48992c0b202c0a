"""The models and policies of a pipeline, and every change to them."""

import time
from typing import Any

import msgspec
from msgspec.structs import replace

from ..domain import Choice, Costs, Deployment, ModelCard, Schema, TauwatchError
from ..domain.deployment import Action
from ..domain.repricing import repriced
from .progress import read_counts, read_progress
from .store import FORMAT_VERSION, Store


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

    def card(self, model: str) -> ModelCard:
        return msgspec.json.decode(self._store.call("hget", self._store.keys.cards, model), type=ModelCard)

    def schema(self) -> Schema | None:
        """The active model's."""
        latest = self.latest()
        return latest and self.card(latest.active.model).schema

    def cards(self) -> dict[str, ModelCard]:
        return {model.decode(): self.card(model) for model in self._store.call("hkeys", self._store.keys.cards)}

    def bundle(self, model: str) -> bytes:
        return self._store.call("hget", self._store.keys.bundles, model)

    def deploy_if_new(self, card: ModelCard, bundle: bytes) -> None:
        """Restarting a scorer with its old bundle must not undo a later change."""
        while True:
            history = self.history()
            known = {choice.model for past in history for choice in (past.active, past.shadow) if choice}
            if card.id in known:
                return
            # A model that has scored nothing may itself have been the wrong one.
            if history and read_counts(self._store)["scored"]:
                self._check_fit(history[-1], card)
            try:
                self._deploy(history[-1] if history else None, card, bundle, "a scorer started with it")
                return
            except ChangedMeanwhile:
                continue

    def deploy(self, card: ModelCard, bundle: bytes, reason: str) -> Deployment:
        latest = self.latest()
        if latest:
            self._check_fit(latest, card)
        return self._deploy(latest, card, bundle, reason)

    def shadow(self, card: ModelCard, bundle: bytes, reason: str) -> Deployment:
        current = self.current()
        self._check_fit(current, card)
        self._keep(card, bundle)
        return self.change(current, "shadow", reason, shadow=Choice(card.id, card.policy))

    def stop_shadow(self, reason: str) -> Deployment:
        return self.change(self._with_shadow(), "shadow", reason, shadow=None)

    def promote(self, reason: str, evidence: dict[str, Any]) -> Deployment:
        current = self._with_shadow()
        return self.change(current, "promote", reason, evidence, active=current.shadow, shadow=None)

    def set_threshold(self, threshold: float, reason: str) -> Deployment:
        current = self.current()
        return self.change(current, "set", reason, active=current.active.at(threshold))

    def set_costs(self, costs: Costs, keep_threshold: bool, reason: str) -> Deployment:
        current = self.current()
        policy = current.active.policy
        reference = self.card(current.active.model).reference
        priced = replace(policy, costs=costs) if keep_threshold else repriced(policy, costs, reference)
        return self.change(current, "costs", reason, active=Choice(current.active.model, priced))

    def roll_back_policy(self, reason: str, seen: int | None = None) -> Deployment:
        """Undo the last change of threshold or costs that still stands. ``seen`` is the revision that was shown."""
        history = self.history() or [self.current()]
        if seen not in (None, history[-1].revision):
            raise ChangedMeanwhile("the model or threshold has changed since you looked")
        before = policy_before(history)
        if before is None:
            raise TauwatchError("the active model's threshold and costs have no change to roll back")
        return self.change(history[-1], "rollback", reason, active=before)

    def roll_back_model(self, reason: str) -> Deployment:
        """Go back to the model before, with the threshold that it last had."""
        history = self.history() or [self.current()]
        models = _undo_stack(history)
        if len(models) < 2:
            raise TauwatchError("there is no earlier model to roll back to")
        return self.change(history[-1], "rollback_model", reason, active=models[-2][-1], shadow=None)

    def change(
        self, base: Deployment, action: Action, reason: str, evidence: dict[str, Any] | None = None, **changes: Any
    ) -> Deployment:
        """Add a revision on top of ``base``, if that is still the newest."""
        event_time = max(read_progress(self._store).times.values(), default=None)
        changed = base.revised(action, reason, evidence or {}, time.time(), event_time, **changes)
        if not self._store.run("deploy", changed.revision, msgspec.json.encode(changed), FORMAT_VERSION):
            raise ChangedMeanwhile("the model or threshold was changed at the same moment: look, and try again")
        return changed

    def _deploy(self, base: Deployment | None, card: ModelCard, bundle: bytes, reason: str) -> Deployment:
        choice = Choice(card.id, card.policy)
        self._keep(card, bundle)
        return self.change(base or Deployment(revision=0, active=choice), "deploy", reason, active=choice, shadow=None)

    def _check_fit(self, current: Deployment, card: ModelCard) -> None:
        if card.id == current.active.model:
            raise TauwatchError(f"model {card.id} is already active")
        active, new = self.card(current.active.model).schema, card.schema
        if not set(active.inputs) & set(new.inputs):
            raise TauwatchError(f"model {card.id} is for other data: it shares no feature with the active model")
        if clash := set(active.numeric) & set(new.categorical) | set(active.categorical) & set(new.numeric):
            raise TauwatchError(f"{min(clash)} is a number to one model and a category to the other")

    def _keep(self, card: ModelCard, bundle: bytes) -> None:
        self._store.call("hset", self._store.keys.bundles, card.id, bundle)
        self._store.call("hset", self._store.keys.cards, card.id, msgspec.json.encode(card))

    def _with_shadow(self) -> Deployment:
        current = self.current()
        if current.shadow is None:
            raise TauwatchError("there is no shadow model: start one with `tauwatch model shadow BUNDLE`")
        return current


def policy_before(history: list[Deployment]) -> Choice | None:
    """Where a rollback of the threshold and costs would go."""
    policies = _undo_stack(history)[-1] if history else []
    return policies[-2] if len(policies) > 1 else None


def _undo_stack(history: list[Deployment]) -> list[list[Choice]]:
    """For each model that a rollback can reach, the policies that it has had."""
    models: list[list[Choice]] = []
    for past in history:
        if past.action in ("deploy", "promote"):
            models.append([past.active])
        elif past.action == "rollback_model":
            models.pop()
        elif past.action == "rollback":
            models[-1].pop()
        elif past.action != "shadow":
            models[-1].append(past.active)
    return models
