"""Every page of the built site, on a phone, under a sub-path and with no network."""

import re
from urllib.parse import unquote, urldefrag

import pytest
from playwright.sync_api import expect

import survbook

INSPECTION_SCRIPT = """async () => {
    await document.fonts.ready;
    const all = selector => [...document.querySelectorAll(selector)];
    const width = document.documentElement.clientWidth;
    const overflows = e => e.getBoundingClientRect().right > width + 1;
    const excess = document.documentElement.scrollWidth - width;
    return {
        ids: all('[id]').map(e => e.id),
        links: all('a[href]').map(e => e.href),
        maths: [...all('.katex-error'), ...all('span.math:not(:has(.katex))')].map(e => e.textContent),
        images: all('img').filter(e => e.complete && !e.naturalWidth).map(e => e.src.slice(0, 80)),
        overflow: excess > 0 ? [excess, ...all('main :is(p, li, table, h1, h2), main p > *, main li > *')
            .filter(e => overflows(e) && !e.closest('.cell-output-display'))
            .slice(0, 2).map(e => e.textContent.slice(0, 60))] : [],
    };
}"""


@pytest.fixture(scope="module")
def pages(browser, site, book):
    """The result of `INSPECTION_SCRIPT` on each page, by path."""
    results, errors = {}, []
    with browser.new_context(viewport={"width": 400, "height": 800}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on(
            "console", lambda m: m.type == "error" and errors.append((m.text, m.location["url"]))
        )
        page.on("request", lambda r: r.url.startswith((site, "data:")) or errors.append(r.url))
        for path in sorted(book.rglob("*.html")):
            name = path.relative_to(book).as_posix()
            page.goto(site + name)
            results[name] = page.evaluate(INSPECTION_SCRIPT) | {"errors": errors.copy()}
            errors.clear()
    return results


@pytest.mark.parametrize("defect", ["errors", "maths", "images", "overflow"])
def test_no_page_has_defect(pages, defect):
    failures = [f"{name}: {page[defect]}" for name, page in pages.items() if page[defect]]
    assert not failures, "\n".join(failures)


def test_every_internal_link_resolves(pages, site, book):
    origin, broken = "/".join(site.split("/")[:3]), set()
    for name, page in pages.items():
        for link in {link for link in page["links"] if link.startswith(origin)}:
            address, anchor = urldefrag(link)
            target = unquote(address.removeprefix(site)) or "index.html"
            if target in pages:
                is_resolved = not anchor or unquote(anchor) in pages[target]["ids"]
            else:
                is_resolved = address.startswith(site) and (book / target).is_file()
            if not is_resolved:
                broken.add(f"{name}: {link.removeprefix(site)}")
    assert not broken, "\n".join(sorted(broken))


SEARCH_TERMS = {
    "right censoring": "01",
    "independent censoring": "01",
    "left truncation": "01 11",
    "hazard function": "02",
    "Weibull distribution": "02",
    "Kaplan-Meier": "03",
    "Greenwood's formula": "03",
    "Nelson-Aalen": "03",
    "log-rank test": "04",
    "restricted mean": "04",
    "null hypothesis": "04 05",
    "Fisher information": "05",
    "delta method": "05",
    "counting process": "06",
    "partial likelihood": "07",
    "hazard ratio": "07",
    "Efron": "08",
    "Breslow estimator": "09",
    "stratification": "11",
    "time-dependent covariates": "12",
    "Schoenfeld residuals": "13",
    "robust standard errors": "15",
    "lasso": "16",
    "accelerated failure time": "18",
    "interval censoring": "21",
    "frailty": "31 32",
    "cause-specific hazard": "33 34",
    "cumulative incidence": "33",
    "IPCW": "37 38",
    "Brier score": "38",
}


def test_search_puts_the_chapter_or_glossary_in_the_first_three_results(page, site):
    page.goto(site)
    box, failures = page.locator("#quarto-search input").first, {}
    for term, numbers in SEARCH_TERMS.items():
        box.fill("")
        expect(page.locator(".aa-Item")).to_have_count(0)
        box.fill(term)
        links = page.locator(".aa-Item a.search-result-link")
        expect(links.first).to_have_attribute("href", re.compile(r"\?q="))
        first_three = links.evaluate_all("links => links.slice(0, 3).map(link => link.pathname)")
        expected = [f"book/{name}" for name in [*numbers.split(), "glossary"]]
        if not any(prefix in path for path in first_three for prefix in expected):
            failures[term] = first_three
    assert not failures


def test_sidebar_section_opens_by_keyboard(page, site):
    page.goto(site)
    chapter = page.locator("#quarto-sidebar a[href*='07_']")
    expect(chapter).to_be_hidden()
    page.locator("#quarto-sidebar").get_by_role("button", name="Cox regression").press("Enter")
    expect(chapter).to_be_visible()


def test_model_tables_fit_a_laptop_screen(page, site, book):
    find_wide_tables = """[...document.querySelectorAll('.survbook table')]
        .filter(e => e.offsetWidth > e.closest('.cell-output-display').clientWidth + 1)
        .map(e => e.textContent.slice(0, 80))"""
    paths = [p for p in book.glob("book/*.html") if 'class="survbook' in p.read_text("utf-8")]
    assert paths
    for path in paths:
        page.goto(f"{site}book/{path.name}")
        assert not page.evaluate(find_wide_tables), path.name


def test_equations_and_exercises_have_anchors_and_solutions_are_folded(page, site, book):
    page.goto(site + next(book.glob("book/07_*.html")).relative_to(book).as_posix())
    equation = page.locator(".equation").first
    equation.hover()
    equation.locator(".equation-link").click()
    assert page.url.endswith(f"#{equation.get_attribute('id')}")
    expect(page.locator("#exercise-7-1 > h3 a.anchorjs-link")).to_have_count(1)
    solution = page.locator("details.solution").first
    expect(solution.locator("p").first).to_be_hidden()
    solution.locator("summary").first.click()
    expect(solution.locator("p").first).to_be_visible()


def test_equation_preview_shows_the_whole_equation(page, site, book):
    page.goto(site + next(book.glob("book/08_*.html")).relative_to(book).as_posix())
    page.locator("main > section > p a.quarto-xref").first.hover()
    preview = page.locator(".tippy-content .katex-display")
    expect(preview).to_be_visible()
    assert preview.evaluate("e => e.scrollWidth <= e.clientWidth + 1")


def test_chapter_downloads_import_only_what_a_plain_install_has(pages, site, book):
    for name in (name for name in pages if re.match(r"book/\d", name)):
        download = f"notebooks/{name.removesuffix('.html')}.ipynb"
        assert site + download in pages[name]["links"]
        source = (book / download).read_text("utf-8")
        assert not re.search(
            r'"(import|from) (pytest|hypothesis|sklearn|polars|pyarrow|dask)', source
        )


def test_home_page_gives_installation_version_citation_and_pdf(page, site, book):
    page.goto(site)
    for text in ["pip install", survbook.__version__, "MIT", "How to cite"]:
        expect(page.locator("main")).to_contain_text(text)
    expect(page.locator("a[href$='survbook.pdf']")).to_be_visible()
    assert (book / "survbook.pdf").read_bytes().startswith(b"%PDF")


def test_api_has_a_page_for_every_public_name(book):
    text = "".join(path.read_text("utf-8") for path in book.glob("api/*.html"))
    assert not [name for name in survbook.__all__ if f">{name}<" not in text]
    model_page = (book / "api/CoxModel.html").read_text("utf-8")
    assert all(word in model_page for word in ["Parameters", "Returns", "Example", "book/07_"])
