"""Fusion's state machine, by itself."""

from hypothesis import given
from hypothesis import strategies as st

from ros2_posenet.fusion.modes import Decision, FilterStatus, Finding, Mode

A, M, C, N = Finding.AGREES, Finding.MISSES, Finding.CONFLICTS, Finding.NO_FIX
PROVEN = [A] * 8


def after(findings, after_blind=False):
    decision, status = None, FilterStatus()
    for finding in findings:
        decision, status = status.next(finding, after_blind)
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
def test_no_history_coasts_unproven_or_refuses_for_ever(findings):
    status = after(findings)[1]
    assert status.proven or not status.may_coast
    assert after([*findings, C, C, C])[1].accepted == 1
    assert after([*findings, *PROVEN])[1].mode is Mode.TRACKING
