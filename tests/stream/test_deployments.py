import numpy as np
import pytest
from msgspec.structs import replace

from tauwatch.domain import Costs, Limits, TauwatchError
from tauwatch.stream.deployments import ChangedMeanwhile, Deployments


@pytest.fixture
def deployments(either_store, cards):
    deployments = Deployments(either_store)
    deployments.deploy_if_new(cards.bundle.card, b"first")
    either_store.call("hset", either_store.keys.counts, "scored", 1)
    return deployments


@pytest.fixture
def other(cards):
    card = cards.bundle.card
    return replace(card, id="other", policy=replace(card.policy, threshold=0.77))


def running(deployments):
    active = deployments.current().active
    return active.model, active.policy.threshold


def test_a_scorer_that_restarts_undoes_nothing(deployments, cards, other):
    deployments.set_threshold(0.3, "")
    deployments.deploy_if_new(cards.bundle.card, b"first")
    assert running(deployments) == (cards.bundle.card.id, 0.3)
    deployments.deploy_if_new(other, b"second")
    deployments.deploy_if_new(cards.bundle.card, b"first")
    assert running(deployments) == ("other", 0.77)
    assert deployments.bundle("other") == b"second"


def test_rollbacks_go_back_step_by_step_and_a_threshold_stays_with_its_model(deployments, cards, other):
    first = running(deployments)
    for threshold in (0.2, 0.3):
        deployments.set_threshold(threshold, "")
    deployments.shadow(other, b"second", "")
    assert running(deployments) == (first[0], 0.3)
    deployments.promote("", {})
    assert (running(deployments), deployments.current().shadow) == (("other", 0.77), None)
    with pytest.raises(TauwatchError, match="no change to roll back"):
        deployments.roll_back_policy("")
    deployments.roll_back_model("")
    assert running(deployments) == (first[0], 0.3)
    deployments.roll_back_policy("")
    assert running(deployments) == (first[0], 0.2)
    deployments.roll_back_policy("")
    assert running(deployments) == first
    with pytest.raises(TauwatchError, match="no earlier model"):
        deployments.roll_back_model("")
    assert [change.revision for change in deployments.history()] == list(range(1, 9))


def test_a_change_on_top_of_an_old_revision_is_refused(deployments):
    seen = deployments.current()
    deployments.set_threshold(0.3, "")
    with pytest.raises(ChangedMeanwhile):
        deployments.change(seen, "set", "", active=seen.active.at(0.9))


def test_a_model_for_other_data_is_refused(deployments, other):
    alien = replace(other, schema=replace(other.schema, numeric=("x",), categorical=()))
    with pytest.raises(TauwatchError, match="for other data"):
        deployments.deploy(alien, b"", "")
    with pytest.raises(TauwatchError, match="for other data"):
        deployments.deploy_if_new(alien, b"")


def test_new_prices_move_the_threshold_to_their_break_even(deployments):
    before = deployments.current().active.policy
    for costs in (Costs(60, 1), Costs(20, 4)):
        policy = deployments.set_costs(costs, False, "").active.policy
        assert policy.calibration.probability(np.array([policy.threshold]))[0] == pytest.approx(
            costs.break_even, rel=0.01
        )
    assert deployments.set_costs(Costs(), False, "").active.policy.threshold == pytest.approx(
        before.threshold, rel=0.01
    )
    assert deployments.set_costs(Costs(99, 1), True, "").active.policy.threshold == pytest.approx(
        before.threshold, rel=0.01
    )


def test_new_prices_break_no_limit(deployments, cards, other):
    per_day = float(cards.alerts.mean()) * other.reference.transactions_per_day
    limited = replace(cards.bundle.policy, limits=Limits(max_alerts_per_day=1.5 * per_day))
    deployments.deploy(replace(other, policy=limited), b"", "")
    threshold = deployments.set_costs(Costs(5000, 1), False, "").active.policy.threshold
    assert threshold < limited.threshold
    assert (cards.scores >= threshold).mean() < 2 * cards.alerts.mean()
