"""A rate card gives what genai-prices itself would."""

import json
import subprocess
from contextlib import closing
from datetime import UTC, datetime

import pytest
from genai_prices import Usage, calc_price
from genai_prices.data import providers
from models.model_port import ask, served

from fibona.core.records import usage
from fibona.models import connect, prices, rate_card
from fibona.models.reader import Tokens
from fibona.testing import Say

MOMENTS = [
    datetime(2025, 3, 1, 17, tzinfo=UTC),
    datetime(2027, 1, 1, 1, tzinfo=UTC),
    datetime(2027, 2, 1, 4, tzinfo=UTC),
]


@pytest.mark.parametrize("name", ["openai", "anthropic", "deepseek", "google", "openrouter"])
def test_every_card_agrees_with_the_library_across_tiers_dates_and_hours(name):
    provider = next(provider for provider in providers if provider.id == name)
    for model in provider.models:
        card = prices.parse_card(json.dumps(rate_card.card(model)).encode())
        for tokens in Tokens(1000, 600, 300, 50), Tokens(200_000, 0, 0, 50), Tokens(400_000, 300_000, 1000, 50):
            names = "input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens"
            used = Usage(**dict(zip(names, tokens, strict=True)))
            for moment in MOMENTS if isinstance(model.prices, list) else MOMENTS[:1]:
                expected = model.calc_price(used, provider, genai_request_timestamp=moment).total_price
                assert card.cost(tokens, moment.timestamp()) == pytest.approx(float(expected)), model.id


def test_a_model_behind_any_url_is_priced_by_its_name_or_not_at_all():
    with served([Say(".").using(1000, 100, 400)], model="openai/gpt-4o") as (_, model):
        expected = calc_price(Usage(input_tokens=1000, cache_read_tokens=400, output_tokens=100), "gpt-4o")
        assert ask(model).cost == pytest.approx(float(expected.total_price))
        assert model.cost("scripted", usage(1000)) is None
    with served([]) as (_, model):
        assert model.window() == 128_000


def test_a_card_is_worked_out_once_and_then_read_from_the_cache(tmp_path, monkeypatch):
    def window():
        monkeypatch.setattr(prices, "_lookups", {})
        with closing(connect(model="gemini-3.8-flash", api_key="k", environ={}, cache=tmp_path)) as model:
            return model.window()

    assert window() >= 1_000_000
    monkeypatch.setattr(subprocess, "Popen", None)
    assert window() >= 1_000_000
