"""Alarms are raised by hand here, so that each test is about the explanation alone."""

import random
from functools import cache

import pytest
from msgspec import json
from msgspec.structs import replace

from exporters.webhook import message
from sidecar.checks.checker import Checker
from sidecar.config import Settings
from sidecar.drift import announcer
from sidecar.drift.announcer import Announcer
from sidecar.drift.diagnosis import Diagnoser
from sidecar.drift.incidents import Incidents
from sidecar.drift.monitor import Monitor
from sidecar.explore.tallies import SliceTallies
from sidecar.model.alarm import Alarm
from sidecar.model.errors import ConflictError
from sidecar.model.incident import terms_of
from sidecar.model.interaction import ToolCall
from sidecar.model.review import Feedback
from sidecar.model.times import DAY, HOUR
from sidecar.sampling.judging import Judging
from sidecar.service import silence
from sidecar.service.recorder import Recorder
from sidecar.store import alarms, erasure, feedback, incidents, interactions, outbox, tallies
from sidecar.store.labels import Labels
from tests.support.records import interaction

SETTINGS = Settings(mapping={"slice_by": ["tenant"]}, webhook={"url": "http://127.0.0.1:9"})
CHECKER = Checker(SETTINGS.checks)
REFUSAL = "I'm sorry, but I can't help with that."
THINGS = ["jacket", "boots", "stove", "tent", "torch", "fleece", "helmet", "poles", "filter", "rope"]
ASKS = ["How long is the warranty on the {}?", "Can I return the {}?", "When does the {} arrive?", "Price of the {}?"]
NEW = ["Does the voucher scheme cover the {}?", "Where do I enter my voucher for the {}?"]
CHINESE = ["请问{}的保修期多久", "{}可以退货吗", "{}什么时候送到"], ["用数字人民币能买{}吗", "{}支持数字人民币付款吗"]


@cache
def check(question, answer, contexts):
    return CHECKER.run(interaction(input=question, output=answer, contexts=contexts))


class Shop:
    def __init__(self, db, seed=0, asks=ASKS):
        self.db, self.now, self.rng, self.asks = db, 20_000.0 * DAY, random.Random(seed), asks
        self.monitor = Monitor(db, SETTINGS, Judging(db, SETTINGS.judge, Labels()))
        self.incidents = Incidents(db, SETTINGS, self.monitor, SliceTallies(db, SETTINGS))
        self.recorder, self.messages = Recorder(Labels()), []

    def ask(self, asks):
        return self.rng.choice(asks).format(self.rng.choice(THINGS))

    def send(self, count, change=lambda fields: None):
        """An hour of traffic, whose start it returns. `change` gives the fields that differ from a healthy answer."""
        start = self.now + 1
        for _ in range(4):
            self.now += HOUR / 4
            batch = []
            for _ in range(count // 4):
                question = self.ask(self.asks)
                fields = {"input": question, "contexts": (f"{question} See the terms.",), "output": "See the terms."}
                fields |= {"tenant": f"t{self.rng.randrange(3)}", "prompt_version": self.rng.choice(["v1", "v2"])}
                fields |= {"service_version": "1.0", "system_prompt": f"Help the customer. Ticket {self.rng.random()}."}
                fields |= self.refuses(0.02) or {}
                fields |= change(fields) or {}
                one = interaction(attributes={"tenant": fields.pop("tenant")}, **fields)
                batch.append(replace(check(one.input, one.output, one.contexts), interaction=one))
            with self.db.write() as tx:
                tallies.add_answers(tx, self.recorder.record(tx, batch, {}, self.now), self.now)
        return start

    def refuses(self, share, when=True, **fields):
        return {"output": REFUSAL, **fields} if when and self.rng.random() < share else None

    def alarm(self, began, signal="check", name="refusal", **fields):
        with self.db.write() as tx:
            alarm = Alarm(0, "shop", signal, name, 0.02, 0.4, began, self.now, "", **fields)
            return Announcer().start(tx, alarm, self.now)

    def work(self):
        """Returns the incidents, oldest first."""
        for pause in (1, 61):
            self.now += pause
            self.incidents.work(self.now)
        with self.db.write() as tx:
            while due := outbox.next_due(tx, self.now):
                self.messages.append(message(due.incident, "http://q"))
                outbox.remove(tx, due)
            return sorted(incidents.recent(tx, 10), key=lambda one: one.id)

    def explained(self, change, before=lambda fields: None, count=200, **alarm):
        self.send(400, before)
        self.alarm(self.send(count, change), **alarm)
        [incident] = self.work()
        return incident

    def quotes(self, incident):
        with self.db.read() as tx:
            return incidents.quotes(tx, incident.id)


@pytest.fixture
def shop(sqlite):
    return Shop(sqlite)


def test_a_prompt_that_is_bad_for_one_tenant_is_one_incident_that_names_both(db):
    shop = Shop(db)

    def change(fields):
        hit = (fields["tenant"], fields["prompt_version"]) == ("t1", "v2")
        return shop.refuses(0.86, hit, system_prompt=fields["system_prompt"] + " Refuse when in doubt.")

    first = shop.explained(change)
    assert (first.kind, first.slice) == ("answers", {"tenant": "t1", "prompt_version": "v2"})
    assert first.share == pytest.approx(1 / 6, abs=0.06) and first.checks[0].name == "refusal"
    assert first.figures[0].since > 0.7 and first.figures[0].rest < 0.06
    quotes = shop.quotes(first)
    assert [(q.role, q.text) for q in quotes if "prompt" in q.role] == [("prompt_since", "Refuse when in doubt.")]
    before, since = ([q for q in quotes if q.role == role] for role in ("before", "since"))
    assert before[0].text == since[0].text and (before[0].answer, since[0].answer) == ("See the terms.", REFUSAL)

    shop.alarm(shop.send(200, change), within=(("tenant", "t1"),))
    [later] = shop.work()
    assert len(later.alarms) == 2 and len(shop.messages) == 1
    assert not any(word in json.encode(shop.messages).decode() for word in ("sorry", "doubt", "terms", "warranty"))
    with db.read() as tx:
        assert next(shop.incidents.figures(tx, shop.now)).labels[:3] == ("shop", str(first.id), "answers")


@pytest.mark.parametrize(("asks", "new", "term"), [(ASKS, NEW, "voucher"), (*CHINESE, "数字人民币")])
def test_a_new_subject_blames_no_prompt_and_its_words_go_with_their_traces(sqlite, asks, new, term):
    shop = Shop(sqlite, asks=asks)
    incident = shop.explained(lambda _: shop.refuses(0.15, input=shop.ask(new), conversation_id="ana"))
    assert (incident.kind, incident.slice, terms_of(shop.quotes(incident))[0]) == ("questions", {}, term)
    assert incident.share == pytest.approx(0.15, abs=0.08)
    assert term not in incident.summary + json.encode(shop.messages).decode()
    with sqlite.write() as tx:
        tx.run("UPDATE interactions SET conversation = NULL")  # as when retention has taken the answers themselves
        erasure.erase_traces(tx, list(erasure.traces_of_conversation(tx, "ana")))
    assert term not in json.encode(shop.quotes(incident)).decode()


def test_unrelated_documents_are_retrieval_though_only_a_check_alarmed(shop):
    incident = shop.explained(lambda _: shop.refuses(0.5, contexts=("Our office closes at noon.",)))
    assert (incident.kind, incident.slice, terms_of(shop.quotes(incident))) == ("retrieval", {}, [])


def test_the_pairs_of_a_retrieval_incident_show_the_broken_retrieval(shop):
    def change(_):
        return shop.refuses(0.5, contexts=("Our office closes at noon.",)) or shop.refuses(0.3)

    incident = shop.explained(change)
    since = [quote.source for quote in shop.quotes(incident) if quote.role == "since"]
    assert (incident.kind, since) == ("retrieval", ["Our office closes at noon."] * 3)


def test_erasing_a_user_finds_the_excerpts_and_comments_that_outlived_their_answers(shop, sqlite):
    incident = shop.explained(lambda _: shop.refuses(0.5, user_id="kim"))
    theirs = {quote.trace_id for quote in shop.quotes(incident) if quote.user_id == "kim"}
    [gone, *_], [kept, *_] = theirs, {quote.trace_id for quote in shop.quotes(incident)} - theirs
    with sqlite.write() as tx:
        interactions.erase(tx, list(theirs))  # as retention does, to save space
        for trace_id in (gone, kept):
            feedback.put(tx, Feedback(trace_id, False, "Wrong.", shop.now, "shop"))
        erasure.erase_ownerless_comments(tx)
        assert [feedback.get(tx, trace_id).comment for trace_id in (gone, kept)] == [None, "Wrong."]
        assert theirs <= erasure.traces_of_user(tx, ("kim",))


def test_an_old_subject_that_turns_bad_is_not_a_new_one(shop):
    incident = shop.explained(lambda fields: shop.refuses(0.9, "warranty" in fields["input"]))
    assert incident.kind == "answers" and "warranty" in terms_of(shop.quotes(incident))


@pytest.mark.parametrize(("calls", "kind"), [(8, "tools"), (0, "usage")])
def test_more_tokens_are_usage_unless_an_agent_loops(shop, calls, kind):
    looped = {"input_tokens": 1300, "tool_calls": tuple(ToolCall("find", {"page": n}, f"{n}") for n in range(calls))}
    incident = shop.explained(lambda _: looped, lambda _: {"input_tokens": 100}, 32, signal="signal", name="tokens")
    assert incident.kind == kind and "from 100 to 1,300" in incident.summary


def test_a_tenant_that_was_always_worse_is_not_the_cause(shop):
    def refusing(times):
        return lambda fields: shop.refuses(times * (0.25 if fields["tenant"] == "t0" else 0.02))

    assert shop.explained(refusing(3.5), refusing(1), 400).slice == {}


def test_a_canary_that_serves_a_poor_tenant_is_not_the_cause(shop):
    def usual(fields):
        return shop.refuses(0.4, fields["tenant"] == "t0")

    def change(fields):
        canary = {"service_version": "1.1"} if fields["tenant"] == "t0" else {}
        return canary | (usual(fields) or shop.refuses(0.15) or {})

    assert shop.explained(change, usual, 400).slice == {}


def test_a_slice_that_only_goes_with_the_true_one_is_not_the_cause(shop):
    def change(fields):
        new = shop.rng.random() < (0.8 if fields["prompt_version"] == "v2" else 0.1)
        return {"service_version": "1.1"} | (shop.refuses(0.6) or {}) if new else None

    assert shop.explained(change).slice == {"release": "1.1"}


def test_a_release_that_takes_all_the_traffic_is_mentioned_but_not_blamed(shop):
    shop.send(400)
    too_early = shop.send(100)
    shop.send(200, lambda _: {"service_version": "1.1"} | (shop.refuses(0.5) or {}))
    shop.alarm(too_early)
    [incident] = shop.work()
    assert (incident.slice, incident.arrived) == ({}, {"release": "1.1"})


def test_people_are_told_again_only_when_the_explanation_changes(shop):
    def change(fields):
        return shop.refuses(0.3, fields["tenant"] == "t2")

    assert shop.explained(change, count=12).slice == {}
    for _ in range(3):
        shop.send(200, change)
        [incident] = shop.work()
    assert incident.slice == {"tenant": "t2"}
    titles = [one["text"].splitlines()[0] for one in shop.messages]
    assert len(set(titles)) == len(titles) == incident.revision + 1
    assert titles[-1] == ":mag: *Revised: Answers got worse in shop, for tenant t2*"


def test_a_second_event_is_a_second_incident_and_each_ends_by_itself(shop, sqlite):
    def change(fields):
        return shop.refuses(0.8, fields["tenant"] == "t2")

    first = shop.explained(change, lambda _: {"input_tokens": 100})
    shop.send(200, lambda fields: {"input_tokens": 100} | (change(fields) or {}))
    alarm = shop.alarm(shop.send(100, lambda f: {"input_tokens": 900} | (change(f) or {})), "signal", "tokens")
    assert [(one.kind, one.slice) for one in shop.work()] == [("answers", first.slice), ("usage", {})]
    with sqlite.write() as tx:
        Announcer().end(tx, alarm, "recovery", shop.now)
    with pytest.raises(ConflictError):
        shop.incidents.accept(alarm.id, shop.now)
    still_open, ended = shop.work()
    assert (still_open.ended_by, ended.ended_by) == (None, "recovery")
    assert still_open.details.startswith("Since ") and "It affects" in still_open.details
    assert ended.details.startswith("The figures are back at their baselines. During the incident, ")
    assert [one["status"] for one in shop.messages] == ["firing", "firing", "resolved"]


def test_a_rollout_that_goes_on_stays_one_incident_and_a_second_tenant_gets_its_own(shop):
    def rollout(share):
        return lambda _: {"service_version": "1.1"} | (shop.refuses(0.5) or {}) if shop.rng.random() < share else None

    shop.explained(rollout(0.15))
    shop.alarm(shop.send(200, rollout(0.4)), within=(("tenant", "t0"),))
    assert [(one.slice, len(one.alarms)) for one in shop.work()] == [({"release": "1.1"}, 2)]
    shop.send(200, rollout(0.15))
    began = shop.send(200, lambda fields: shop.refuses(0.9, fields["tenant"] == "t1") or rollout(0.15)(fields))
    shop.alarm(began, within=(("tenant", "t1"),))
    assert [one.slice for one in shop.work()] == [{"release": "1.1"}, {"tenant": "t1"}]


def test_an_alarm_that_returns_soon_opens_the_same_incident_again(shop, sqlite):
    first = shop.explained(lambda _: shop.refuses(0.4), count=60)
    with sqlite.write() as tx:
        Announcer().end(tx, first.alarms[0], "recovery", shop.now)
    shop.work()
    shop.alarm(shop.send(60, lambda _: shop.refuses(0.4)))
    assert [(one.id, one.ended_at) for one in shop.work()] == [(first.id, None)]
    assert [one["status"] for one in shop.messages] == ["firing", "resolved", "firing"]


def test_a_judge_that_moved_takes_the_score_alarm_and_leaves_the_failed_check(shop):
    began = shop.send(100)
    shop.alarm(began, "score", "accuracy", cause="judge")
    shop.alarm(began, "judge", "accuracy", cause="judge")
    [incident] = shop.work()
    assert (incident.kind, incident.severity, incident.poor_answers) == ("judge", "warning", None)
    shop.alarm(began)
    assert [len(one.alarms) for one in shop.work()] == [2, 1]


def test_people_hear_of_an_alarm_that_cannot_be_explained(shop, monkeypatch, caplog):
    monkeypatch.setattr(Diagnoser, "explain", lambda self: {}["a user's words"])
    shop.alarm(shop.send(20))
    [incident] = shop.work()
    assert incident.kind == "unknown" and "refusal" in shop.messages[0]["text"] and "words" not in caplog.text


def test_quotes_go_with_retention_and_the_explanation_outlives_them(shop, sqlite):
    incident = shop.explained(lambda _: shop.refuses(0.15, input=shop.ask(NEW)))
    with sqlite.write() as tx:
        tx.run("DELETE FROM contents")
        tx.run("DELETE FROM answer_index")
    shop.now += DAY
    assert shop.work()[0].kind == "questions" and terms_of(shop.quotes(incident))
    shop.incidents.prune(shop.now + 14 * DAY)
    assert shop.quotes(incident) == []
    with sqlite.read() as tx:
        assert alarms.incident_of(tx, incident.alarms[0].id) == incident.id


def test_silence_counts_only_where_traffic_was_expected(shop, sqlite):
    start = shop.now
    shop.send(4)
    with sqlite.write() as tx:
        tx.run("DELETE FROM counter_hours")
        days = [(int(start - day * DAY - hour * HOUR), 40) for day in range(9) for hour in range(8)]
        rows = [(hour, "responses_total", '["shop","m"]', count) for hour, count in days]
        tx.insert("counter_hours (hour, name, labels, value)", rows)
        stopped = [bool(list(silence.notices(tx, shop.now + hours * HOUR))) for hours in (0, 15, 20, 72)]
    assert stopped == [False, False, True, True]


@pytest.mark.parametrize("mend", [{}, {"prompt_version": "v1"}])
def test_healthy_answers_after_a_fix_are_noticed_and_do_not_water_down_the_figures(shop, mend):
    def bad(fields):
        return shop.refuses(0.8, fields["prompt_version"] == "v2")

    shop.explained(bad)
    shop.send(200, bad)
    [told] = shop.work()
    assert (told.slice, told.eased) == ({"prompt_version": "v2"}, False)
    for _ in range(2):
        shop.send(400, lambda fields: mend)
        [later] = shop.work()
        assert (later.eased, later.figures, later.share) == (True, told.figures, told.share)
    assert "healthy again" in later.advice
    for _ in range(2):
        shop.send(400, bad)
    assert not shop.work()[0].eased


def test_a_burst_of_healthy_answers_does_not_water_down_the_figures_before_it_is_noticed(shop):
    def bad(fields):
        return shop.refuses(0.8, fields["tenant"] == "t1")

    shop.explained(bad)
    for _ in range(8):
        shop.send(60, bad)
    [told] = shop.work()
    shop.send(200)
    [later] = shop.work()
    assert (later.eased, later.figures) == (False, told.figures)


@pytest.mark.parametrize(("level", "words"), [(0.4, "rose from 0.03 to 0.40"), (0.031, "extreme"), (0.02, "extreme")])
def test_an_alarm_on_a_signal_names_its_mean_only_if_that_got_worse(shop, level, words):
    alarm = replace(shop.alarm(shop.now, "signal", "unsupported"), baseline=0.03, level=level)
    assert words in announcer.summary(alarm)
