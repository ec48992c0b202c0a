"""What the buttons do. Each request says what the person saw, so an old page cannot do what they never meant."""

from typing import Any

from flask import Blueprint, abort, request
from flask.typing import ResponseReturnValue

from ...domain import Deployment, ServerUnavailable, TauwatchError
from ...stream.redis.alerts.queue import AlertQueue
from ...stream.redis.client import Store
from ...stream.redis.deployments import Deployments
from ...stream.redis.flags import acknowledge
from ...stream.redis.recommendation import apply_recommendation
from ...util.text import threshold_text
from ..reports.page import templates


def action_routes(store: Store) -> Blueprint:
    actions, alerts = Blueprint("actions", __name__), AlertQueue(store)

    def notice(text: str, code: int = 200, verdict: tuple[str, str] | None = None) -> ResponseReturnValue:
        page = templates.get_template("notice.html")
        return page.render(name=store.name, page="", text=text, failed=code != 200, verdict=verdict), code

    @actions.post("/verdict")
    def verdict() -> ResponseReturnValue:
        id, given = request.values["id"], request.values["verdict"]
        if given != "fraud" and given != "legitimate":
            abort(400, "A verdict is 'fraud' or 'legitimate'.")
        if not alerts.resolve(id, given, correct="correct" in request.values):
            (standing,) = alerts.verdicts([id])
            if standing != given:
                return notice(f"{id} had already been marked {standing}, and that stands.", 409, (id, standing))
        return notice(f"{id} is marked {given}.", verdict=(id, given))

    @actions.post("/apply")
    def apply() -> ResponseReturnValue:
        return notice(_changed(apply_recommendation(store, seen=_shown("threshold", float))))

    @actions.post("/rollback")
    def rollback() -> ResponseReturnValue:
        return notice(_changed(Deployments(store).roll_back_policy("asked on the dashboard", _shown("revision", int))))

    @actions.post("/acknowledge")
    def acknowledged() -> ResponseReturnValue:
        acknowledge(store, request.values["id"])
        return notice("Acknowledged. The flag stays open until it no longer holds.")

    @actions.errorhandler(TauwatchError)
    def refused(error: TauwatchError) -> ResponseReturnValue:
        if isinstance(error, ServerUnavailable):
            return notice(f"That may not have been saved. {error}", 503)
        return notice(f"Nothing was changed: {error}.", 409)

    return actions


def _shown(name: str, kind: type) -> Any:
    value = request.values.get(name, type=kind)
    return abort(400, f"Send the {name} that was shown.") if value is None else value


def _changed(deployment: Deployment) -> str:
    threshold = threshold_text(deployment.active.policy.threshold)
    return f"The threshold is now {threshold}. Scorers follow with their next batch."
