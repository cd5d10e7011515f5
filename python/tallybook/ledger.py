"""The cost ledger."""

from collections.abc import Sequence
from datetime import date

from tallybook._convert import StrPath
from tallybook._handle import Handle
from tallybook.absorb import Observer
from tallybook.report import By, CostReport


class LedgerMethods(Handle):
    def cost(
        self,
        by: By | Sequence[By] = ("day",),
        *,
        since: date | str | None = None,
        until: date | str | None = None,
        tz: str | None = None,
        source: str | None = None,
        project: StrPath | None = None,
        itemised: bool = False,
        refresh: bool = True,
        progress: Observer | None = None,
    ) -> CostReport:
        """Brings the ledger up to date from every local store, and reports on it."""
        by = [by] if isinstance(by, str) else by
        return self._call("cost", CostReport, locals())
