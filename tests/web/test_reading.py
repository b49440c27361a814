"""Reading runs in a browser."""

import json

from playwright.sync_api import expect
from stage import ON

from fibona.agent import Session
from fibona.agent.archive import Archive
from fibona.agent.demo import DRAW, READ, SALES
from fibona.lab.archive import Candidate, Evolution, folder_of, save_evolution
from fibona.lab.attempt import PARENT
from fibona.testing import Cell, ScriptedModel
from fibona.ui.export import FORMATS


def sales_run(stage):
    stage.write("sales.csv", SALES)
    replies = [
        Cell(READ, "Read"),
        Cell("int('n/a')", "Parse"),
        Cell(DRAW, "Draw", "July is `n/a`."),
        "quit('**June**')",
    ]
    return stage.play(ScriptedModel(replies, price=(3, 15)), "Chart the sales.")


def test_a_run_reads_as_a_notebook_and_a_wake_shows_exactly_what_was_sent(stage, serve, page):
    run = sales_run(stage)
    page.goto(serve())
    page.get_by_role("link", name="Chart the sales.").click()

    expect(page.locator(".cell h3")).to_have_text(["Boot", "Read", "Parse", "Repair", "Draw", ""])
    expect(page.locator('[data-cell="1"] .output')).to_contain_text("10 rows")
    expect(page.locator('[data-cell="2"] .error')).to_contain_text("ValueError")
    expect(page.locator('[data-cell="4"] img')).to_have_js_property("naturalWidth", 480)
    expect(page.locator(".end strong")).to_have_text("June")
    expect(page.locator(".files")).to_contain_text("sales.png")
    expect(page.locator(".chart")).to_contain_text(f"${run.cost:.4f}")

    page.get_by_role("link", name="Wake 3").press("Enter")
    expect(page.locator(".inspector")).to_contain_text("New since wake 2")
    page.get_by_text("unchanged from wake 2").click()
    told = [entry.text for entry in run.model.request(2).entries if entry.kind in ("user", "result")]
    for text in told:
        expect(page.locator(".inspector")).to_contain_text(text)
    with page.expect_popup() as popup:
        page.get_by_role("link", name="JSON").click()
    with Archive() as archive:
        sent = archive.request(archive.journal.find(run.run), 3)
    assert json.loads(popup.value.locator("pre").inner_text()) == sent

    page.keyboard.press("]")
    expect(page.locator(".new img")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.get_by_role("link", name="Wake 4")).to_be_focused()


def test_every_export_can_be_downloaded(stage, serve, page):
    run = stage.play(["print('take me along')\nquit()"])
    page.goto(f"{serve()}#/runs/{run.run}")
    page.get_by_text("Export").click()
    expect(page.locator(".menu a")).to_have_count(len(FORMATS))

    for link, ending in zip(page.locator(".menu a").all(), FORMATS.values(), strict=True):
        with page.expect_download() as download:
            link.click()
        assert download.value.suggested_filename == f"fibona-{run.run}{ending}"
        assert "take me along" in download.value.path().read_text()


def test_a_wake_that_rewrites_its_input_shows_a_diff(stage, serve, page):
    run = stage.play(["call_me('goal\\nstep one')", "call_me('goal\\nstep two')", "quit()"])
    page.goto(f"{serve()}#/runs/{run.run}?request=3")

    expect(page.locator(".diff .removed").first).to_have_text("-step one")
    expect(page.locator(".diff .added")).to_have_text(["+step two"])


def test_words_of_the_user_the_model_and_cells_stay_text(stage, serve, page):
    markup = "<b id=made>bold</b><img src=/made><script>made = 1</script>"
    said = f"{markup} ![chart](/made.png) [link](/made)"
    run = stage.play([Cell(f"print({markup!r})\nraise OSError({markup!r})", markup, said), f"quit({said!r})"], markup)
    url = serve()

    for route, sign in (("", ".rows"), (f"#/runs/{run.run}?request=2", ".new .item")):
        page.goto(url + route)
        expect(page.locator(sign).first).to_contain_text(markup)
        expect(page.locator("main :is(#made, img, script, a[href^='/made'])")).to_have_count(0)
    for place in ("h1", ".speech p", ".cell h3", ".output", ".exchange .prose", ".end"):
        expect(page.locator(place, has_text=markup).first).to_be_visible()


def test_a_long_run_opens_at_its_end_and_any_cell_can_be_reached(stage, serve, page):
    again = "set_next_cell(history.current['code']) if len(history) < 150 else quit(print('line\\n' * 9000, 'last'))"
    run = stage.play([again])
    page.goto(f"{serve()}#/runs/{run.run}")

    expect(page.locator(".end")).to_be_in_viewport()
    assert page.locator(".cell").count() <= 40
    expect(page.locator(".output")).to_contain_text("bytes left out")
    page.get_by_role("button", name="Show all of it").click()
    expect(page.locator(".output")).to_have_text("line\n" * 9000 + " last")

    page.get_by_role("button", name="Earlier").click()
    expect(page.locator('[data-cell="80"]')).to_be_attached()
    page.get_by_label("Go to cell").fill("999")
    page.keyboard.press("Enter")
    expect(page.locator("#trouble")).to_contain_text("has no cell 999")
    page.get_by_label("Go to cell").fill("7")
    page.keyboard.press("Enter")
    expect(page.locator('[data-cell="7"]')).to_be_in_viewport()
    page.get_by_role("button", name="Later").click()
    expect(page.locator('[data-cell="80"]')).to_be_attached()
    numbers = page.locator(".cell .n").all_inner_texts()
    assert numbers == [str(n) for n in range(4, 84)]
    page.get_by_role("button", name="Latest").click()
    expect(page.locator(".end")).to_be_in_viewport()


def test_sub_agents_are_a_tree_under_their_parent_and_not_in_the_list(stage, serve, page):
    replies = ["quit(me.spawn('Count the words.').result())", "quit(me.spawn('Count one page.').result())", "quit(7)"]
    run = stage.play(ScriptedModel(replies, price=(3, 15)), "Count it all.")
    page.goto(serve())
    expect(page.locator(".rows strong")).to_have_text(["Count it all."])
    page.get_by_label("Search runs").fill("words")
    expect(page.get_by_text("No run matches")).to_be_visible()
    page.get_by_label("Search runs").fill("COUNT done")
    page.locator(".rows a").click()

    expect(page.locator(".chart")).to_contain_text(f"${run.cost:.4f}")
    page.locator(".children ul ul").get_by_role("link", name="Count one page.").click()
    expect(page.locator("h1")).to_have_text("Count one page.")
    expect(page.locator("textarea")).to_be_hidden()
    page.get_by_role("link", name="sub-agent of").click()
    expect(page.locator("h1")).to_have_text("Count the words.")


def test_the_self_stands_beside_the_body_with_its_versions(stage, serve, page):
    skill = 'def double(x):\n    "Twice x."\n    return {}\nskills.save(double)\n{}'
    run = stage.play([skill.format("x + x", ON), skill.format("2 * x", "quit()")], body="shared")
    page.goto(f"{serve()}#/runs/{run.run}")
    page.get_by_role("link", name="Self and body").click()

    expect(page.locator(".panel").first).to_contain_text(run.of("start")[0].identity)
    expect(page.locator(".panel").first).to_contain_text(run.of("start")[0].system)
    expect(page.locator(".diff .removed")).to_have_text("-    return x + x")
    page.get_by_role("link", name="Bodies").click()
    page.get_by_role("link", name="v1").click()
    page.locator("summary", has_text="lines").filter(has_text="skills/double.py").click()
    expect(page.locator("pre:not(.diff)")).to_contain_text("return x + x")
    page.get_by_role("link", name=f"{run.run}, cell 2").click()
    expect(page.locator('[data-cell="2"]')).to_be_focused()


def test_an_evolution_is_a_family_tree(stage, serve, page):
    with Session(stage.agent(ScriptedModel(["quit()"]), body={}).settings, parent=PARENT) as proposal:
        proposal.run("Propose a change.")
    candidates = [
        Candidate(0, None, {}, "The start", verdict="start", score=0.4),
        Candidate(1, 0, {"lessons.md": "- Test first.\n"}, "Test first", verdict="kept", score=0.8, cost=0.01),
        Candidate(
            2, 1, {"lessons.md": "- Guess.\n"}, "Guess", verdict="rejected", reason="It passes fewer.", run=proposal.id
        ),
    ]
    folder_of(stage.home, "e1").mkdir(parents=True)
    save_evolution(stage.home, Evolution("e1", "chores.jsonl", "scripted", 0, {"train": ["a"]}, candidates, best=1))
    page.goto(f"{serve()}#/evolutions")
    page.get_by_role("link", name="chores.jsonl").click()

    expect(page.locator(".family [aria-current=true]")).to_contain_text("80% pass")
    page.locator(".family ul ul ul").get_by_role("link", name="Guess").click()
    expect(page.get_by_text("It passes fewer.")).to_be_visible()
    expect(page.locator(".diff .removed")).to_have_text("-- Test first.")
    page.get_by_role("link", name="the run that proposed it").click()
    expect(page.locator("h1")).to_have_text("Propose a change.")
    expect(page.locator(".about a, textarea:visible")).to_have_count(0)
    page.get_by_role("link", name="Self and body").click()
    expect(page.get_by_text("No lasting body")).to_be_visible()


def test_it_fits_a_phone_and_follows_the_choice_of_light_or_dark(stage, serve, page):
    run, url = sales_run(stage), serve(model="scripted")
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")

    for route, sign in (("", ".rows"), (f"/{run.run}/self", ".panel pre"), (f"/{run.run}", ".end")):
        page.goto(f"{url}#/runs{route}")
        expect(page.locator(sign).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.get_by_role("link", name="Wake 2").click()
    expect(page.locator(".inspector")).to_be_in_viewport(ratio=1)
    page.get_by_label("Close").click()

    expect(page.locator("body")).to_have_css("background-color", "rgb(19, 19, 22)")
    page.get_by_label("Switch between light and dark").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(248, 247, 244)")
