"""Each question is also solved here from the task and its files alone, so its answer is not just the generator's word."""

import csv
import gzip
import io
import json
import re
import sqlite3
import zipfile
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from random import Random
from urllib.parse import urldefrag, urljoin

import pytest

from fibona.lab.starter import KINDS, charts, write_suite
from fibona.lab.starter.judge import same
from fibona.lab.tasks import read_tasks


def rows(text, delimiter=","):
    return list(csv.reader(io.StringIO(text), delimiter=delimiter))[1:]


def number(text):
    return float(re.sub(r"[^\d.]", "", text))


def messy_amounts(task, files):
    return sum(
        number(a) * (-1 if "(" in a else 1) for _, city, a in rows(files["sales.csv"]) if city.strip().title() in task
    )


def merge_contacts(task, files):
    ordered = sorted(rows(files["contacts.csv"]), key=lambda row: row[2].split("/")[::-1])
    return sorted({email.strip().lower(): phone for email, phone, _ in ordered}.items())


def join_orders(task, files):
    names, prices = (
        {int(n): name for n, name in rows(files["customers.csv"], ";")},
        dict(rows(files["prices.tsv"], "\t")),
    )
    spent = Counter()
    for order in map(json.loads, files["orders.jsonl"].splitlines()):
        spent[names[order["customer"]]] += int(prices[order["item"]]) * order["quantity"] * (order["status"] == "paid")
    return [name for name, _ in spent.most_common(3)]


def rotated_logs(task, files):
    text = "".join(gzip.decompress(data).decode() if name.endswith(".gz") else data for name, data in files.items())
    return Counter(re.findall(r'GET (/\w+)\S* HTTP/1.1" 5', text))


def flatten_json(task, files):
    orders = json.loads(files["orders.json"])["orders"]
    return [
        [o["id"], (o["customer"]["address"] or {}).get("city", ""), line["item"], line.get("quantity", 1)]
        for o in orders
        for line in o["lines"]
    ]


def query_database(task, files):
    with closing(sqlite3.connect(":memory:")) as db:
        db.deserialize(files["library.db"])
        query = "SELECT count(*) FROM members WHERE NOT EXISTS (SELECT 1 FROM loans WHERE member = id AND NOT voided AND instr(?, substr(day, 1, 4)))"
        return db.execute(query, [task]).fetchone()[0]


def mixed_times(task, files):
    def moment(text):
        if text.isdigit():
            return datetime.fromtimestamp(int(text[:10]), UTC)
        return (parsedate_to_datetime if "," in text else datetime.fromisoformat)(text).astimezone(UTC)

    return sorted(
        ([name, f"{moment(text):%Y-%m-%d %H:%M}"] for name, text in rows(files["events.csv"])), key=lambda row: row[1]
    )


def mixed_encodings(task, files):
    def text(data):
        return data.decode("utf-16" if data[:2] == b"\xff\xfe" else "utf-8-sig" if b"\xc3" in data else "cp1252")

    return sum(int(count) for data in files.values() for town, count in rows(text(data)) if town in task)


def nested_archives(task, files):
    def invoices(data):
        if not data.startswith(b"PK"):
            return {data}
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return {each for name in archive.namelist() for each in invoices(archive.read(name))}

    return sum(int(invoice.split()[-1]) for invoice in invoices(files["backup.zip"]))


def crawl(site):
    seen = ["/index.html"]
    for page in seen:
        links = {urldefrag(urljoin(page, href)).url for href in re.findall('href="(.*?)"', site.get(page[1:], ""))}
        seen += sorted(links - set(seen))
    return seen


def scrape_catalog(task, site):
    cards = re.findall("<h2>(.*?)<.*<b>(.*?)</b><p>In stock", "".join(site[page[1:]] for page in crawl(site)))
    return sum(number(price) for thing, price in cards if thing in task)


def broken_links(task, site):
    return sorted(page for page in crawl(site) if page[1:] not in site)


def paged_api(task, site):
    page, tickets = {"next": "events.json"}, {}
    while page["next"]:
        page = json.loads(site[f"api/{page['next']}"])
        tickets |= {event["ticket"]: event for event in page["events"]}
    return sorted(n for n, event in tickets.items() if event["state"] == "open" and event["owner"] in task)


def amended_budget(task, files):
    city, text = re.search(r"budget for (\w+)", task)[1], files["minutes.md"]
    motions = re.findall(rf"(raise|cut) the {city} budget by (\S+) euros (?:was carried|passed)", text)
    return number(re.search(rf"{city} was set at (\S+)", text)[1]) + sum(
        number(n) * (1 if way == "raise" else -1) for way, n in motions
    )


def follow_references(task, files):
    who = None
    for line in files["minutes.md"].splitlines():
        if " in charge of " in line and line.split()[-2] in task:
            who = line.partition(" was")[0]
        elif "all duties" in line and (
            found := re.match(rf"{who} handed all duties over to (.*)\.|(.*) took over all duties from {who}\.", line)
        ):
            who = found[1] or found[2]
    return who


def heights(png, colour):
    from PIL import Image

    pixels, wanted = Image.open(io.BytesIO(png)).load(), tuple(charts.COLOURS[colour])
    return [
        max(charts.BASE - y for y in range(charts.HEIGHT) if pixels[charts.Chart.x(month) + 4, y] == wanted)
        for month in range(1, 13)
    ]


def line_chart(task, files):
    income, costs = (heights(files["chart.png"], colour) for colour in ("blue", "orange"))
    return [month + 1 for month in range(12) if costs[month] > income[month]]


SOLVERS = [
    messy_amounts,
    merge_contacts,
    join_orders,
    rotated_logs,
    flatten_json,
    query_database,
    mixed_times,
    mixed_encodings,
]
SOLVERS += [nested_archives, scrape_catalog, broken_links, paged_api, amended_budget, follow_references, line_chart]


@pytest.mark.parametrize("solve", SOLVERS)
def test_the_answer_follows_from_the_task_and_its_files(solve):
    for seed in range(5):
        instance = KINDS[solve.__name__.replace("_", "-")](Random(seed))
        found, expected = solve(instance.task, instance.files or instance.site), instance.expected
        if "table" in expected:
            assert [list(map(str, row)) for row in found] == expected["rows"][1:]
        else:
            assert same(found, expected["answer"], expected["within"])


def test_the_bars_add_up_to_the_answer_in_the_axis_unit():
    instance = KINDS["bar-chart"](Random(0))
    bars = heights(instance.files["chart.png"], "blue")
    assert instance.expected["answer"] * charts.TICK / sum(
        bars[int(m) - 1] for m in re.findall(r"\d+", instance.task)
    ) in (5, 20, 50, 200)


def test_every_check_fails_untouched_and_passes_after_its_solution(stage):
    suite = stage.cli("suite", stage.folder / "starter", "--each", 1, "--seed", 7).stdout.strip()
    assert stage.cli("eval", suite, "--verify").stdout == "Tried 20 checks and 20 solutions: 0 faults.\n"


def test_a_seed_decides_each_instance(tmp_path):
    def digests(name, seed, each):
        return [
            task.digest
            for task in read_tasks(write_suite(tmp_path / name, seed, each, ["Nested_Archives", "fix-bugs"])[0])
        ]

    assert digests("a", 1, 1) == (more := digests("b", 1, 3))[:2]
    assert len({*more, *digests("c", 2, 3)}) == 12


def test_an_agent_scrapes_the_site_that_the_host_serves(stage):
    suite, _ = write_suite(stage.folder / "starter", 1, 1, ["paged-api"])
    cell = """
import json, os, re, urllib.request
assert not os.listdir()
base, page, tickets = re.match(r'(.*)events.json', me.task)[1], {'next': 'events.json'}, {}
while page['next']:
    page = json.load(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(base + page['next']))
    tickets |= {event['ticket']: event for event in page['events']}
quit(sorted(n for n, event in tickets.items() if event['state'] == 'open' and event['owner'] in me.task))
"""
    assert "100.0% passed" in stage.cli("eval", suite, endpoint=stage.endpoint([cell])).stdout
