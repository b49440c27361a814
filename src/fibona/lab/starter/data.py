"""Data wrangling: files as they come from other people's systems."""

import gzip
import io
import json
import sqlite3
import zipfile
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta, timezone
from email.utils import format_datetime
from random import Random

from fibona.lab.starter.instance import CITIES, THINGS, Instance, csv_text, people, question, shuffled, table


def messy_amounts(random: Random) -> Instance:
    city, total, rows = random.choice(CITIES[:5]), 0, [["order", "city", "amount"]]
    for order in range(random.randint(300, 500)):
        place, cents, refund = random.choice(CITIES[:5]), random.randint(100, 400_000), random.random() < 0.1
        amount = random.choice(["{:.2f}", "${:,.2f}", "{:,.2f} USD"]).format(cents / 100)
        spelled = random.choice([place, place.upper(), f" {place.lower()}"])
        rows.append([str(1000 + order), spelled, f"({amount})" if refund else amount])
        total += (place == city) * (-cents if refund else cents)
    task = f"What is the net amount for {city} in sales.csv, as a number of dollars? Brackets mark refunds."
    return question(task, total / 100, {"sales.csv": csv_text(rows)}, within=0.005)


def merge_contacts(random: Random) -> Instance:
    rows, latest = [], []
    for name in people(random, random.randint(60, 90)):
        email = f"{name.lower().replace(' ', '.')}@example.org"
        for day in sorted(random.sample(range(700), random.randint(1, 3))):
            phone, when = f"0{random.randrange(10**8, 10**9)}", datetime(2023, 1, 1) + timedelta(day)
            rows.append([random.choice([email, email.title(), f"{email} "]), phone, f"{when:%d/%m/%Y}"])
        latest.append([email, phone])
    task = (
        "contacts.csv lists some people more than once. Write clean.csv with the columns email and phone: one row for "
        "each person, with the email trimmed and in lower case, the most recently updated phone, sorted by email."
    )
    files = {"contacts.csv": csv_text([["email", "phone", "updated"], *shuffled(random, rows)])}
    return table(task, files, "clean.csv", [["email", "phone"], *sorted(latest)])


def join_orders(random: Random) -> Instance:
    names, prices = people(random, 30), {thing: random.randint(200, 9000) for thing in THINGS}
    orders, spent = [], Counter[str]()
    for _ in range(600):
        who, thing, count = random.randrange(30), random.choice(THINGS), random.randint(1, 9)
        status = random.choices(["paid", "cancelled"], [5, 1])[0]
        orders.append(json.dumps({"customer": who + 1, "item": thing, "quantity": count, "status": status}))
        spent[names[who]] += prices[thing] * count * (status == "paid")
    files = {
        "customers.csv": csv_text([["id", "name"], *([f"{n:04}", name] for n, name in enumerate(names, 1))], ";"),
        "prices.tsv": csv_text([["item", "cents"], *prices.items()], "\t"),
        "orders.jsonl": "\n".join(orders),
    }
    task = "Which three customers spent most on paid orders? List their names, the highest first, ties by name."
    return question(task, sorted(spent, key=lambda name: (-spent[name], name))[:3], files)


def rotated_logs(random: Random) -> Instance:
    files, errors = dict[str, str | bytes](), Counter[str]()
    for name in ("access.log", "access.log.1", "access.log.2.gz", "access.log.3.gz"):
        lines = []
        for _ in range(1500):
            path, status = f"/{random.choice(THINGS[:6])}", random.choices([200, 404, 500, 503], [40, 4, 1, 1])[0]
            query, size = random.choice(["", f"?page={random.randint(1, 9)}"]), random.randint(400, 600)
            lines.append(f'192.0.2.{random.randint(1, 99)} - - "GET {path}{query} HTTP/1.1" {status} {size}\n')
            errors.update([path] * (status >= 500))
        text = "".join(lines)
        files[f"logs/{name}"] = gzip.compress(text.encode(), mtime=0) if name.endswith(".gz") else text
    task = "Count the 5xx responses in all of logs/ for each path, ignoring query strings, as an object of path: count."
    return question(task, dict(errors), files)


def flatten_json(random: Random) -> Instance:
    orders, rows = [], [["order", "city", "item", "quantity"]]
    for number in range(100, 100 + random.randint(40, 60)):
        city = random.choice([*CITIES, "Washington, D.C.", ""])
        counts = {thing: random.randint(1, 4) for thing in random.sample(THINGS, random.randint(0, 3))}
        lines = [{"item": thing} | ({"quantity": count} if count > 1 else {}) for thing, count in counts.items()]
        orders.append({"id": number, "customer": {"address": {"city": city} if city else None}, "lines": lines})
        rows += [[str(number), city, thing, str(count)] for thing, count in counts.items()]
    task = (
        "Turn orders.json into lines.csv, with the columns order, city, item and quantity and a row for each order "
        "line, in the file's order. A missing city is empty, and a missing quantity is 1."
    )
    return table(task, {"orders.json": json.dumps({"orders": orders}, indent=1)}, "lines.csv", rows)


def query_database(random: Random) -> Instance:
    year, members = random.randint(2021, 2024), [(n, name) for n, name in enumerate(people(random, 150), 1)]
    loans = [
        (random.choice([None, *range(1, 151)]), f"{random.randint(2021, 2024)}-{random.randint(1, 12):02}-15", void)
        for void in random.choices([0, 1], [6, 1], k=700)
    ]
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE TABLE members (id INTEGER PRIMARY KEY, name TEXT)")
        db.execute("CREATE TABLE loans (member INTEGER REFERENCES members, day TEXT, voided INTEGER)")
        db.executemany("INSERT INTO members VALUES (?, ?)", members)
        db.executemany("INSERT INTO loans VALUES (?, ?, ?)", [*loans, (None, f"{year}-06-15", 0)])
        db.commit()
        files = {"library.db": db.serialize()}
    active = {member for member, day, void in loans if member and day.startswith(str(year)) and not void}
    return question(
        f"How many members in library.db had no loan in {year}, voided ones aside?", 150 - len(active), files
    )


def mixed_times(random: Random) -> Instance:
    moments = [datetime(2024, 3, 1, tzinfo=UTC) + timedelta(minutes=n) for n in random.sample(range(4000), 60)]
    rows = [["event", "time"]]
    for number, moment in enumerate(moments):
        local = moment.astimezone(timezone(timedelta(minutes=random.choice([-480, -210, 0, 60, 345, 540]))))
        spellings = [local.isoformat(), format_datetime(local), f"{moment.timestamp():.0f}"]
        rows.append([f"e{number}", random.choice([*spellings, f"{moment.timestamp() * 1000:.0f}"])])
    ordered = [[f"e{moments.index(moment)}", f"{moment:%Y-%m-%d %H:%M}"] for moment in sorted(moments)]
    task = "Write timeline.csv from events.csv, with the columns event and utc (as 2024-01-31 23:59), earliest first."
    return table(task, {"events.csv": csv_text(rows)}, "timeline.csv", [["event", "utc"], *ordered])


def mixed_encodings(random: Random) -> Instance:
    towns = ["Zürich", "Málaga", "Besançon", "Tromsø", "São Paulo", "Malmö"]
    town, files, total = random.choice(towns), {}, 0
    for number, encoding in enumerate(shuffled(random, ["utf-8", "utf-8-sig", "utf-16", "cp1252"] * 2), 1):
        rows = [(random.choice(towns), random.randint(1, 99)) for _ in range(40)]
        files[f"branches/{number}.csv"] = csv_text([("town", "parcels"), *rows]).encode(encoding)
        total += sum(count for place, count in rows if place == town)
    return question(f"How many parcels went to {town}, over all the files in branches/?", total, files)


def nested_archives(random: Random) -> Instance:
    amounts: dict[int, int] = {}

    def archive(depth: int) -> bytes:
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as zipped:
            for number in random.sample(range(1, 200), 12):
                amount = amounts.setdefault(number, random.randint(10, 999))
                zipped.writestr(zipfile.ZipInfo(f"invoice-{number}.txt"), f"Invoice {number}\nTotal: {amount}\n")
            for part in range(2 if depth else 0):
                zipped.writestr(
                    zipfile.ZipInfo(f"older/part{part}.{random.choice(['zip', 'bak'])}"), archive(depth - 1)
                )
        return buffer.getvalue()

    files = {"backup.zip": archive(3)}
    task = "backup.zip holds invoices, some in archives within it. What is the sum of their totals, each invoice once?"
    return question(task, sum(amounts.values()), files)


KINDS = [messy_amounts, merge_contacts, join_orders, rotated_logs, flatten_json]
KINDS += [query_database, mixed_times, mixed_encodings, nested_archives]
