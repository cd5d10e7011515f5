from datetime import date
from decimal import Decimal

import tallybook


def test_the_main_job(book):
    assert {store.source for store in book.survey().stores if store.found} == {"claude", "codex"}
    planned = book.absorb("all", dry_run=True)
    assert book.absorb("all").added == planned.added
    report = book.cost(by=["day", "model"], tz="UTC")
    assert report.rows[0].day == date(2026, 6, 1)
    assert sum(row.cost_usd for row in report.rows) == report.totals.cost_usd > Decimal(0)
    assert isinstance(report, tallybook.CostReport)
