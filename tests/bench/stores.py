"""A store as four weeks of use leave it, for the benchmarks that read one.

Answers, verdicts and reviews go through the sidecar's own stages and jobs, on a simulated clock. Only the reading,
checking and masking of each text are done once and reused, and the judge's scores are made up.
"""

import logging
import time
from itertools import accumulate
from random import Random
from unittest import mock

import msgspec
from msgspec.structs import replace

from sidecar.config import Settings
from sidecar.explore.search import index_words
from sidecar.model.golden import Label
from sidecar.model.interaction import Interaction, ToolCall, ToolSpec
from sidecar.model.times import DAY
from sidecar.model.verdict import Score, Verdict
from sidecar.sampling import records
from sidecar.sampling.budget import Ledger, amounts
from sidecar.service.wiring import Sidecar
from sidecar.store import cases, interactions, judge_jobs
from sidecar.store.folder import DataFolder
from tests.bench.corpus import SLICES

SERVICES = {"shop": 0.7, "returns": 0.2, "handbook": 0.1}  # with their shares of the traffic
TENANTS = [f"t{rank}" for rank in range(200)]
RARE = "quetzalcoatl"  # in one of the oldest answers that are kept
DAYS, KEPT_DAYS = 28, 13
_BAD_DAYS = (12, 19, 27)  # each has a bad release of the first service, and the last one is still out
_EARLIER_SHARE = 0.05  # of the answers. They have expired, and only their figures are left.
_TEXTS = 3000
_REVIEWERS = ("ana", "ben", "chen")
_SIZES = list(accumulate(1 / (rank + 3) for rank in range(len(TENANTS))))
_JOBS = ("drift_checks", "drift_misses", "incidents", "slice_names", "fold_slices")
_PRUNING = ("prune_slices", "prune_verdicts", "review_prune", "drift_prune", "retention")


def fill_store(folder, judge, corpus, answers):
    logging.disable(logging.WARNING)  # of the incidents
    History(folder, judge, corpus, answers).live()


class History:
    def __init__(self, folder, judge, corpus, answers):
        self.answers, self.rng = answers, Random(1)
        judge = judge | {"sample_rate": 0.01, "min_per_day": min(200, answers // 200)}  # verdicts are slow to make
        self.app = Sidecar(Settings(judge=judge, mapping={"slice_by": SLICES}), DataFolder(folder))
        self.db = self.app.db
        self.db._writer.execute("PRAGMA synchronous=OFF")
        self.texts = [self._text(corpus.exchange()) for _ in range(min(answers, _TEXTS))]
        self.refusal = self._text(corpus.exchange(), output="I'm sorry, but I can't help with that.")
        self.count, self.now, self.rare = 0, time.time() - DAYS * DAY, RARE

    def _text(self, said, **changes):
        seen = Interaction(
            *("0" * 32, "ab" * 8, "", said.question, said.answer),
            system_prompt=said.system_prompt,
            contexts=tuple(said.documents),
            tool_calls=tuple(
                ToolCall("find_order", asked, msgspec.json.encode(got).decode()) for asked, got in said.calls
            ),
            tools=tuple(ToolSpec(tool["name"], tool["description"], tool["parameters"]) for tool in said.tools),
        )
        return self.app.pipeline.masker.mask(self.app.pipeline.checker.run(replace(seen, **changes)))

    def live(self):
        """Four weeks in steps, of which a full store has three an hour."""
        steps = min(DAYS * 72, self.answers // 5)
        jobs = {job.name: job for job in self.app._list_jobs()}
        owed = 0.0
        with mock.patch("time.time", lambda: self.now):  # the hourly counters read the clock themselves
            for step in range(steps):
                self.now += DAYS * DAY / steps
                day = DAYS * step / steps
                kept = day >= DAYS - KEPT_DAYS
                owed += self.answers * DAYS / steps * (1 / KEPT_DAYS if kept else _EARLIER_SHARE / (DAYS - KEPT_DAYS))
                count, owed = int(owed), owed % 1
                self._answer(count, day, kept)
                self._judge()
                self._review(step, steps)
                for name in _JOBS if step % 3 == 2 else ():
                    jobs[name].run(self.now)
            for name in _PRUNING:
                jobs[name].run(self.now)
        while index_words(self.db, self.now + DAY) < 1:
            pass
        self.db.close()

    def _answer(self, count, day, kept):
        rng, batch = self.rng, []
        for service in rng.choices(list(SERVICES), SERVICES.values(), k=count):
            self.count += 1
            bad = service == "shop" and int(day) in _BAD_DAYS and rng.random() < 0.5
            text = self.refusal if bad and rng.random() < 0.3 else rng.choice(self.texts)
            [tenant] = rng.choices(TENANTS, cum_weights=_SIZES)
            asked = f"{text.interaction.input} Ticket {rng.getrandbits(40):x}."
            if self.rare and day > DAYS - KEPT_DAYS + 2:  # the size limit may take the first two days
                asked, tenant, self.rare = f"{asked} {self.rare}", TENANTS[7], None
            seen = replace(
                text.interaction,
                trace_id=rng.randbytes(16).hex(),
                service=service,
                input=asked,
                model=rng.choice(("small", "large")),
                route=f"/r{rng.randrange(5)}",
                prompt_version=rng.choice(("v1", "v2")),
                service_version=f"1.{int(day) // 7}.{int(day) * bad}",
                conversation_id=f"c{self.count // 5}",
                user_id=f"u{rng.randrange(self.answers // 20)}",
                attributes=dict(zip(SLICES, (tenant, rng.choice(("free", "plus", "business"))), strict=True)),
                latency_seconds=rng.lognormvariate(0, 1),
                input_tokens=rng.randrange(500, 1500),
                output_tokens=rng.randrange(400),
                cost=rng.random() / 100,
                started_at=self.now - 1,
                ended_at=self.now,
            )
            batch.append(replace(text, interaction=seen))
        with self.db.write() as tx:
            self.app.stages.take_answers(tx, batch, {}, self.now)
            for checked in batch:
                if rng.random() < 0.004:
                    self.app.reviewing.feedback(tx, checked.interaction.trace_id, rng.random() < 0.5, None, self.now)

    def _is_bad(self, seen):
        """The same for the judge and for the reviewers."""
        return int(seen.trace_id[:2], 16) < (16 if seen.service_version.endswith(".0") else 150)

    def _judge(self):
        judging, settings = self.app.judging, self.app.settings.judge
        with self.db.write() as tx:
            ledger = records.load(tx, Ledger)
            for job in judge_jobs.claim(tx, "bench", 10_000, self.now):
                [stored] = interactions.get(tx, [job.interaction_id])
                bad = self._is_bad(stored.checked.interaction) != (self.rng.random() < 0.03)
                values = {name: self.rng.choice((1, 2, 3) if bad else (4, 5, 5)) for name in settings.criteria}
                scores = {name: Score(value, "A made-up reason.", failed=value < 3) for name, value in values.items()}
                verdict = Verdict(scores, judging.judge.fails(values), judging.version_of(tx, job.service))
                self.app.stages.take_verdict(tx, job, stored, verdict, self.now)
                ledger.add(job.kind, spent := amounts(settings, 1, 1700, 300), self.now)
                ledger.note_job(spent)
            records.save(tx, ledger)

    def _review(self, step, steps):
        """Three reviews for 1,000 answers, and 50 at least."""
        reviewing, total = self.app.reviewing, max(50, self.answers * 3 // 1000)
        with self.db.write() as tx:
            for _ in range(total * (step + 1) // steps - total * step // steps):
                if case := reviewing.next(tx, name := self.rng.choice(_REVIEWERS), self.now):
                    seen = cases.evidence(tx, case.case_id).interaction
                    label = Label(self._is_bad(seen) != (self.rng.random() < 0.03), category=f"kind {step % 12}")
                    reviewing.submit(tx, case.case_id, name, label, self.now)
