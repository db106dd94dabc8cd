"""Fusion's state machine, by itself."""

from hypothesis import given
from hypothesis import strategies as st

from ros2_posenet.fusion.modes import Agreement, Decision, FilterStatus, Mode

A, M, C, N = Agreement.AGREES, Agreement.MISSES, Agreement.CONFLICTS, Agreement.NO_FIX
PROVEN = [A] * 8


def after(agreements, after_blind=False):
    decision, status = None, FilterStatus()
    for agreement in agreements:
        decision, status = status.next(agreement, after_blind)
    return decision, status


def test_only_a_proven_filter_coasts():
    assert not after([*PROVEN[1:], N])[1].may_coast
    decision, status = after([*PROVEN, N])
    assert (decision, status.mode, status.may_coast) == (Decision.COAST, Mode.COASTING, True)


def test_an_unproven_filter_yields_at_once():
    assert after([A, A, C]) == (Decision.START, FilterStatus(Mode.STARTING, 1))


def test_a_conflict_silences_until_a_fix_agrees():
    assert after([*PROVEN, M])[1].may_coast
    assert not after([*PROVEN, C, N, N])[1].may_coast
    assert after([*PROVEN, C, N, A])[1].mode is Mode.TRACKING


def test_the_third_fix_in_a_row_overrules_or_the_second_after_a_blind_spell():
    assert after([*PROVEN, C, C])[0] is Decision.REFUSE
    assert after([*PROVEN, C, C, C]) == (Decision.OVERRULE, FilterStatus(Mode.RESTARTING, 1))
    assert after([*PROVEN, M, M, M]) == (Decision.OVERRULE, FilterStatus(Mode.STARTING, 1))
    assert after([*PROVEN, N, M, M], after_blind=True)[0] is Decision.OVERRULE


@given(st.lists(st.sampled_from([A, A, A, M, C, N]), max_size=60))
def test_no_history_coasts_unproven_or_refuses_for_ever(agreements):
    status = after(agreements)[1]
    assert status.proven or not status.may_coast
    assert after([*agreements, C, C, C])[1].accepted == 1
    assert after([*agreements, *PROVEN])[1].mode is Mode.TRACKING
