import shutil

import pytest

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        launched = driver.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        yield launched
        launched.close()


@pytest.fixture
def page(browser, server):
    """Also checks that the page loads nothing from outside and raises no error."""
    with browser.new_context(locale="en-GB", timezone_id="America/Los_Angeles") as context:
        page, problems = context.new_page(), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda x: x.url.startswith(server.url) or problems.append(x.url))
        page.goto(server.url)
        expect(page.locator("#day-title")).to_contain_text("22 March 2024")
        yield page
    assert problems == []


def search(page, sentence):
    page.locator("#query").fill(sentence)
    page.keyboard.press("Enter")
    expect(page.locator("#grid")).to_have_attribute("aria-busy", "false")


def expect_first(page, image):
    expect(page.locator(".card .open").first).to_have_attribute("title", image)


def test_find_preview_pin_and_export_by_keyboard(page):
    page.keyboard.type("pizza with friends, a Friday evening, after the train\n")
    expect_first(page, "8-pizza-1.jpg")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("p")
    page.keyboard.press("Enter")
    expect(page.locator("#preview-title")).to_contain_text("8 Mar 2024, 18:11")
    expect(page.locator("#preview-picture img")).to_have_js_property("naturalWidth", 64)
    page.keyboard.press("ArrowUp")
    expect(page.locator("#preview-facts")).to_contain_text("8-train-1.jpg")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("p")
    page.keyboard.press("d")
    expect(page.locator("#day-title")).to_contain_text("8 March 2024")
    expect(page.locator("#timeline button")).to_have_count(2)
    page.keyboard.press("ArrowRight")
    expect(page.locator(".card .open").nth(1)).to_be_focused()

    page.reload()
    expect(page.locator("#pin-count")).to_have_text("2")
    page.locator("#open-pins").press("Enter")
    page.get_by_role("button", name="Move up").nth(1).press("Enter")
    with page.expect_download() as download:
        page.locator("#export").press("Enter")
    assert download.value.path().read_text() == "1, 8-train-2, 1.0000\n1, 8-pizza-1, 0.5000\n"


def test_filters_change_and_back_undoes_it(page):
    search(page, "pizza on a Friday, after the train")
    chip = page.get_by_label("Filter", exact=True)
    expect(chip).to_have_value("Friday")
    chip.fill("Saturday")
    chip.press("Enter")
    expect_first(page, "2-pizza-1.jpg")
    page.get_by_label("Add a filter").fill("Atlantis")
    page.keyboard.press("Enter")
    expect(page.locator("#note")).to_contain_text("'Atlantis' is not a date")
    page.get_by_label("Remove Saturday").click()
    expect(page.locator(".card")).to_have_count(12)
    page.go_back()
    expect(chip).to_have_value("Saturday")


def test_similar_marks_and_a_photo_of_ones_own(page, album):
    search(page, "beach")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("n")
    expect(page.locator("#chips")).to_contain_text("0 right, 1 wrong")
    expect(page.locator("[title='22-beach-1.jpg']")).to_have_count(0)
    page.locator(".card", has_text="Undated").get_by_text("Similar").click()
    expect_first(page, "undated.png")
    page.locator("#upload").set_input_files(album.add("mine.jpg", "office"))
    expect_first(page, "1-office-1.jpg")


def test_markup_in_a_query_or_a_caption_stays_text(page):
    search(page, "<script> sand, not <img src=x>")
    expect(page.locator("#chips")).to_contain_text("without <img src=x>")
    page.locator(".card .open").first.click()
    expect(page.locator("#preview-facts")).to_contain_text("<script>document.title=1</script>")
    assert (page.title(), page.locator("#chips img").count()) == ("Lifelog", 0)
