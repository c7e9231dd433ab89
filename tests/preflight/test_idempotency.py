import pytest

from tests.preflight.services import Sound, differs, run, unmet, words


def replays_unmarked(self, deposit, verdict):
    return self.answer(deposit, verdict)


def forgets_stops(self, deposit, verdict):
    replay = Sound.replay if verdict == self.credit else replays_unmarked
    return replay(self, deposit, verdict)


def replays_credit(self, deposit, verdict):
    return Sound.replay(self, deposit, self.credit)


def marks_everything(self, deposit, verdict, **headers):
    return Sound.answer(self, deposit, verdict, Idempotency_Replayed="true")


def caches_by_ref(self, deposit):
    earlier = [v for d, v in self.stored.values() if d["deposit_ref"] == deposit["deposit_ref"]]
    return earlier[0] if earlier else Sound.screen(self, deposit)


def replays_for_any_body(self, key, deposit):
    return self.replay(deposit, self.stored[key][1])


def screens_again(self, key, deposit):
    return self.answer(deposit, self.screen(deposit))


def compares_only_the_amount(self, key, deposit):
    same = self.stored[key][0]["amount"] == deposit["amount"]
    return (replays_for_any_body if same else Sound.clash)(self, key, deposit)


@pytest.mark.parametrize(
    ("change", "check", "seen"),
    [
        ({"replay": replays_unmarked}, "replay", "clean line 1 had no Idempotency-Replayed"),
        ({"replay": forgets_stops}, "replay", "bad line 1 had no Idempotency-Replayed"),
        ({"replay": lambda *_: (409, {}, {})}, "replay", "a repeat of clean line 1 got HTTP 409"),
        ({"storage_key": lambda _, key, d: key[:64]}, "next_round", "Round 1 got a replay"),
        ({"storage_key": lambda _, k, d: d["deposit_ref"]}, "next_round", "Round 1 got a replay"),
        ({"answer": marks_everything}, "next_round", "Round 1 got a replay"),
        ({"screen": caches_by_ref}, "next_round", "with the fields of bad line 1, got CREDIT"),
        ({"clash": replays_for_any_body}, "other_body", "clean line 1, bad line 1 got CREDIT"),
        ({"clash": compares_only_the_amount}, "other_body", "line 1, bad line 1 got CREDIT"),
        ({"clash": screens_again}, "other_body", "with another amount got CREDIT"),
    ],
)
def test_a_service_that_breaks_one_rule_of_keys_fails_that_check_alone(change, check, seen):
    report = run(differs(**change))
    assert unmet(report) == {check: "failed"}
    assert seen in words(report, check)


def test_a_service_that_credits_a_repeat_fails_whenever_the_repeat_comes():
    report = run(differs(replay=replays_credit))
    assert unmet(report) == {"replay": "failed", "in_flight": "failed"}
    assert "After REJECT, a repeat of bad line 1 got CREDIT" in words(report, "replay")


def refuses_a_known_ref(self, headers, deposit):
    if "-r" in headers["Idempotency-Key"]:
        return 409, {}, {}
    return Sound.reply(self, headers, deposit)


def test_a_service_that_refuses_a_second_round_fails():
    report = run(differs(reply=refuses_a_known_ref))
    assert unmet(report) == {"next_round": "failed"}
    assert "Round 1 got HTTP 409" in words(report, "next_round")


def binds_a_ref_to_its_body(self, headers, deposit):
    same_ref = [d for d, _ in self.stored.values() if d["deposit_ref"] == deposit["deposit_ref"]]
    if same_ref and deposit not in same_ref:
        return 422, {}, {}
    return Sound.reply(self, headers, deposit)


def test_a_service_may_refuse_other_fields_in_any_round():
    assert run(differs(reply=binds_a_ref_to_its_body)).passed


def test_a_missing_mark_is_no_evidence_where_no_replay_is_marked():
    report = run(differs(reply=binds_a_ref_to_its_body, replay=replays_unmarked))
    assert unmet(report) == {"replay": "failed", "next_round": "no evidence"}


def test_a_replay_of_the_clients_own_retry_is_not_blamed_on_the_service():
    def reply(self, headers, deposit):
        key = headers["Idempotency-Key"]
        lost = key.endswith("-r1") and key not in self.stored
        answer = Sound.reply(self, headers, deposit)
        return (504, {}, {}) if lost else answer

    assert unmet(run(differs(reply=reply))) == {"next_round": "no evidence"}
