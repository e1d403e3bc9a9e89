"""The audit lane: reservoirs that fill as traffic arrives, and draws from them when a reviewer asks."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from random import Random

from sidecar.config.quality import ReviewSettings
from sidecar.model.interaction import Stored
from sidecar.model.review import Case, Evidence
from sidecar.model.times import DAY
from sidecar.review import strata
from sidecar.review.evidence import with_verdict
from sidecar.review.strata import StratumName, Window
from sidecar.sampling.editions import edition_of
from sidecar.store import audit, cases, kept_verdicts
from sidecar.store.audit import Place, Ticket
from sidecar.store.database import Tx
from sidecar.store.kept_verdicts import KeptVerdict


def first_day(window_days: int, now: float) -> int:
    return int(now // DAY) - window_days + 1


class AuditLane:
    def __init__(self, settings: ReviewSettings, random: Random, *, judged: bool) -> None:
        self._judged = judged
        self._size = settings.audit_reservoir
        self._days = settings.window_days
        self._random = random.random

    def first_day(self, now: float) -> int:
        return first_day(self._days, now)

    def read_ahead(self, tx: Tx, service: str, now: float) -> None:
        tx.read_ahead(audit.cutoffs, service, int(now // DAY))

    def add_traffic(self, tx: Tx, batch: Sequence[Stored], now: float) -> None:
        groups = defaultdict(list)
        for stored in batch:
            if stratum := strata.in_traffic(stored.checked):
                groups[stored.checked.interaction.service, stratum].append(stored)
        places = [Place(service, int(now // DAY), stratum) for service, stratum in groups]
        cutoffs = [audit.cutoff_of(tx, place) for place in places]  # before a write spoils what was read ahead
        for place, cutoff, members in zip(places, cutoffs, groups.values(), strict=True):
            audit.count(tx, place, float(len(members)), float(len(members)))
            if low := [(lot, one) for one in members if (lot := 1 - self._random()) < cutoff]:
                # One more than there is room for, since that one sets the cutoff.
                lowest = heapq.nsmallest(self._size + 1, low, key=itemgetter(0))
                self._admit(tx, place, [Ticket(lot, 1.0, Evidence(one)) for lot, one in lowest])

    def add_sampled(self, tx: Tx, evidence: Evidence, weight: float, frame: str, now: float) -> None:
        """A case that stands for more traffic gets a lower lot, so all audits of a stratum weigh about the same."""
        stratum = strata.in_sample(evidence.checked, evidence.result, frame)
        place = Place(evidence.interaction.service, int(now // DAY), stratum)
        lot, cutoff = (1 - self._random()) / weight, audit.cutoff_of(tx, place)
        audit.count(tx, place, weight, weight**2)
        if lot < cutoff:
            self._admit(tx, place, [Ticket(lot, weight, evidence)])

    def _admit(self, tx: Tx, place: Place, tickets: Sequence[Ticket]) -> None:
        audit.admit(tx, place, tickets)
        audit.trim(tx, place, self._size)

    def draw(self, tx: Tx, service: str | None, now: float) -> Iterator[Case]:
        """Each step makes one draw, for the services in turn. The case may be one that triage already has."""
        names = [name for name in audit.services(tx, int(now // DAY)) if service in (None, name)]
        lanes = [self._draw(tx, name, now) for name in names]
        while lanes:
            lane = lanes.pop(0)
            if case := next(lane, None):
                lanes.append(lane)
                yield case

    def _draw(self, tx: Tx, service: str, now: float) -> Iterator[Case]:
        window = Window(tx, service, self.first_day(now))
        shares = window.shares(judged=self._judged)
        drawn = {stratum: len(window.draws[stratum]) for stratum in shares}
        while shares:
            # The stratum that is furthest behind its share, but in no order that a reviewer could learn.
            stratum = max(shares, key=lambda one: shares[one] / (drawn[one] + 0.05 + self._random()))
            taken = audit.take(tx, service, window.frames[stratum], self.first_day(now))
            if taken is None:
                del shares[stratum]
                continue
            place, ticket = taken
            case = cases.get(tx, cases.id_of(ticket.evidence.interaction))
            if case is None:
                evidence = with_verdict(tx, ticket.evidence)
                case = cases.new(evidence, now, audited=True)
                cases.add(tx, case, evidence)
            audit.record(tx, place, window.frames[stratum], ticket, case.id, int(now // DAY))
            if stratum.sampled and (verdict := ticket.evidence.result):
                seen, edition = ticket.evidence.interaction, edition_of(strata.frame_of(place.stratum))
                kept_verdicts.add(tx, seen.key, seen, edition, KeptVerdict(ticket.evidence.stored.received_at, verdict))
            drawn[stratum] += 1
            yield case

    def thin(self, tx: Tx, service: str, now: float) -> None:
        """Let go of what left the window, and of each case that a reservoir's worth of newer ones would come before."""
        audit.prune(tx, service, self.first_day(now))
        lots = [(StratumName.of(stratum), day, stratum, lot) for stratum, day, lot in audit.lots(tx, service)]
        for _, of_stratum in groupby(sorted(lots, reverse=True), key=itemgetter(0)):
            lowest: list[float] = []
            for day, of_day in groupby(of_stratum, key=itemgetter(1)):
                held = [(lot, stratum) for _, _, stratum, lot in of_day]
                lowest = heapq.nsmallest(self._size, lowest + [lot for lot, _ in held])
                cutoffs = {stratum: lot for lot, stratum in held if lot > lowest[-1]}  # the lowest of each comes last
                for stratum, cutoff in cutoffs.items():
                    audit.cut(tx, Place(service, day, stratum), cutoff)
