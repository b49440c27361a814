"""A script that prints one model's window and prices, from genai-prices, as JSON. The host never imports it.

Usage: python -I rate_card.py FOLDER PROVIDER URL MODEL, where FOLDER holds the library.
The card has every dated and hourly price, so it stays right until the library changes.
"""

import json
import sys
from datetime import UTC, date, datetime, time
from typing import Any

_RATES = ("input_mtok", "cache_read_mtok", "cache_write_mtok", "output_mtok", "requests_kcount")


def find(provider: str, url: str, model: str) -> Any:
    from genai_prices.data_snapshot import get_snapshot

    if provider:
        guesses: list[tuple[str, str | None, str | None]] = [(model, provider, None)]
    else:
        guesses = [(model, None, url), (model, None, None), (model.rpartition("/")[2], None, None)]
    for name, provider_id, api_url in guesses:
        try:
            return get_snapshot().find_provider_model(name, None, provider_id, api_url)[1]
        except LookupError:
            continue
    return None


def _period(constraint: Any, prices: Any) -> dict[str, Any]:
    def moment(day: date, clock: time) -> float:
        return datetime.combine(day, clock, clock.tzinfo or UTC).timestamp()

    period: dict[str, Any] = {"rates": {}}
    if hasattr(constraint, "start_date"):
        period["since"] = moment(constraint.start_date, time())
    elif constraint is not None:
        period["daily"] = [moment(date(2000, 1, 1), clock) for clock in (constraint.start_time, constraint.end_time)]
    for name in _RATES:
        if (price := getattr(prices, name, None)) is not None:
            tiers = [[tier.start, float(tier.price)] for tier in getattr(price, "tiers", ())]
            period["rates"][name] = [[-1, float(getattr(price, "base", price))], *tiers]
    return period


def card(model: Any) -> dict[str, Any]:
    if model is None:
        return {"window": None, "periods": []}
    if isinstance(model.prices, list):
        periods = [_period(each.constraint, each.prices) for each in model.prices]
    else:
        periods = [_period(None, model.prices)]
    return {"window": model.context_window, "periods": periods}


if __name__ == "__main__":
    # Isolated mode leaves out the user's site and PYTHONPATH, where the library may be.
    sys.path.append(sys.argv[1])
    json.dump(card(find(*sys.argv[2:])), sys.stdout)
