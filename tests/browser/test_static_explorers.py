"""On the site, every explorer is interactive without a Python kernel."""

import pytest
from playwright.sync_api import expect

import survbook as sb
from survbook import explore
from survbook.datasets import load_rossi


def list_explorer_pages(book):
    pages = [page for page in book.rglob("*.html") if b'class="explorer"' in page.read_bytes()]
    assert "explorers.html" in [page.name for page in pages]
    return [page.relative_to(book).as_posix() for page in pages]


def get_image_source(form):
    image = form.get_by_role("img")
    expect(image).to_have_count(1)
    source = image.locator("div").first.evaluate("""async panel => {
        const image = new Image();
        image.src = getComputedStyle(panel).backgroundImage.slice(5, -2);
        await image.decode();
        return image.src;
    }""")
    assert source.startswith("data:image/webp")
    return source


def test_every_control_changes_the_image(page, site, book):
    for path in list_explorer_pages(book):
        page.goto(site + path)
        for form in page.locator("form.explorer:visible").all():
            assert form.locator("input").count()
            for control in form.locator("input, select").all():
                control.press("Home")
                first_source = get_image_source(form)
                control.press("End")
                assert get_image_source(form) != first_source, path


@pytest.mark.parametrize(("width", "is_stacked"), [(1280, False), (390, True)])
def test_panels_stack_only_on_a_phone(page, site, book, width, is_stacked):
    page.set_viewport_size({"width": width, "height": 900})
    for path in list_explorer_pages(book):
        page.goto(site + path)
        for form in page.locator("form.explorer:visible").all():
            assert form.evaluate("form => form.scrollWidth <= form.clientWidth"), path
            first, *others = (p.bounding_box() for p in form.locator("[role=img] > :visible").all())
            assert first["width"] > 250, path
            assert all((other["y"] > first["y"]) == is_stacked for other in others), path


def test_no_page_has_a_widget_that_needs_a_kernel(book):
    live = b"application/vnd.jupyter.widget-view"
    assert not [page.name for page in book.rglob("*.html") if live in page.read_bytes()]


def test_visible_frame_matches_the_controls(page):
    rossi = load_rossi()
    model = sb.CoxPH.fit_from_df(rossi, x_col="week", event_col="arrest", formula="prio + fin")
    tour = {"prio": [0, 5, 10], "Side": ["lower", "upper"]}
    page.set_content(explore.bands(model, {"fin": 1}).set(Time=52).to_html(tour))
    page.get_by_role("slider").fill("2")
    page.get_by_role("combobox").select_option(label="lower")
    lower = model.cb(52, {"prio": 10, "fin": 1}, bound="lower")
    expect(page.locator("output")).to_have_text("10")
    expect(page.locator(".frame:visible")).to_contain_text(f"at least {lower:.4g}")
