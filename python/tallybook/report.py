"""What `Book.cost` returns."""

from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Literal

from tallybook._display import Result
from tallybook.absorb import Refresh

By = Literal[
    "day", "week", "month", "block", "model", "source", "project", "branch", "session", "machine"
]


@dataclass(frozen=True)
class Totals(Result):
    """Exact sums. `input` has no cached tokens in it, and `output` includes reasoning."""

    input: int
    output: int
    cache_read: int
    cache_write: int
    web_searches: int
    responses: int
    lower_bounds: int
    """Responses whose final output count never landed."""
    unpriced: int
    """Entries with no known price."""
    cost_usd: Decimal | None
    """The cost of the priced entries, or `None` if there are only unpriced ones."""
    unitemised_usd: Decimal
    """The part of the cost that only a harness's meter shows."""
    cache_savings_usd: Decimal
    cache_hit_rate: float | None
    other_units: dict[str, Decimal]
    """Credits, premium requests and the like, which never add to dollars."""


@dataclass(frozen=True)
class CostRow(Totals):
    """One group and its sums. Only what the report is grouped by is set."""

    day: date | None = None
    week: date | None = None
    month: str | None = None
    block: datetime | None = None
    model: str | None = None
    source: str | None = None
    project: str | None = None
    branch: str | None = None
    session: str | None = None
    machine: str | None = None


@dataclass(frozen=True)
class Unpriced(Result):
    """A model with no known price. Its tokens are counted, and its cost is not."""

    model: str
    responses: int


@dataclass(frozen=True)
class CostReport(Result):
    """Exact sums. The rows add up to the totals, whatever they are grouped by."""

    by: tuple[By, ...]
    tz: str
    rows: tuple[CostRow, ...]
    totals: Totals
    unpriced: tuple[Unpriced, ...]
    refresh: Refresh | None
