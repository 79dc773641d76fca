"""The book as a reader sees it in stock JupyterLab, started by `make lab`."""

import re

import nbformat
import pytest
from lab_process import TIMEOUT, run_jupyterlab
from markup import LINK, REFERENCES, SOLUTION, get_chapter_number, get_title, update_markup
from playwright.sync_api import expect
from project_files import NOTEBOOKS, ROOT, list_notebooks, list_sections

PAGES = [path for _, paths in list_sections(("Book", "User guide")) for path in paths]
CHAPTERS = [path for path in PAGES if get_chapter_number(path)]
CHAPTER = CHAPTERS[5]  # any chapter that cites earlier ones would do
RAW_MARKUP = r"@(?:sec|eq|fig)-|@[a-z]+\d{4}|\{#|:::|\$\$|\\[a-zA-Z]{2,}|\]\(|\*\*"
OPEN_NOTEBOOK = """async path => {
    [...jupyterapp.shell.widgets('main')].forEach(widget => widget.dispose());
    await (await jupyterapp.commands.execute('docmanager:open', {path})).revealed;
}"""
GET_PROSE = """cells => cells.map(cell => {
    const copy = cell.cloneNode(true);
    copy.querySelectorAll('code, mjx-container').forEach(element => element.remove());
    return copy.textContent;
}).join(' ')"""


@pytest.fixture(scope="module")
def notebooks():
    notebooks = {path: nbformat.read(path, as_version=4) for path in list_notebooks()}
    update_markup(notebooks)
    return notebooks


@pytest.fixture(scope="module")
def lab(browser, notebooks, tmp_path_factory):
    """The page that `make lab` opens, on a copy of the notebooks."""
    directory = tmp_path_factory.mktemp("lab")
    for path, notebook in notebooks.items():
        (copy := directory / path.relative_to(ROOT)).parent.mkdir(parents=True, exist_ok=True)
        nbformat.write(notebook, copy)
    with (
        run_jupyterlab(directory) as url,
        browser.new_context(viewport={"width": 1280, "height": 900}) as context,
    ):
        page = context.new_page()
        page.goto(url)
        page.locator(".jp-Notebook h1").wait_for(timeout=TIMEOUT)
        yield page


def get_panel(lab):
    return lab.locator(
        f'.jp-NotebookPanel[id="{lab.evaluate("jupyterapp.shell.currentWidget.id")}"]'
    )


def open_notebook(lab, path):
    """Open `path` alone, and return its panel once the last cell has been rendered."""
    lab.evaluate(OPEN_NOTEBOOK, path.relative_to(ROOT).as_posix())
    lab.wait_for_function("jupyterapp.shell.currentWidget?.context")
    navigation = get_panel(lab).locator('a[href$="cell-id=sec-contents"]').last
    navigation.wait_for(state="attached", timeout=TIMEOUT)
    return get_panel(lab)


def get_cell(lab, index):
    return get_panel(lab).locator(f'.jp-Cell[data-windowed-list-index="{index}"]')


def scroll_to(locator):
    """Scroll until the position is stable, since cells change height as they are rendered."""
    for _ in range(3):
        locator.evaluate("element => element.scrollIntoView({block: 'center'})")
        locator.page.wait_for_timeout(300)
    return locator


def expect_title(lab, notebook):
    get_heading = "jupyterapp.shell.currentWidget?.node.querySelector('h1')?.textContent"
    has_title = f"title => {get_heading}?.startsWith(title)"
    lab.wait_for_function(has_title, arg=get_title(notebook), timeout=TIMEOUT)


def test_make_lab_opens_the_contents(lab, notebooks):
    expect_title(lab, notebooks[NOTEBOOKS / "index.ipynb"])
    link = get_panel(lab).locator("li a", has_text=get_title(notebooks[CHAPTER]))
    scroll_to(link).click()
    expect_title(lab, notebooks[CHAPTER])


@pytest.mark.parametrize("kind", ["other section", "own equation", "own figure", "citation"])
def test_link_scrolls_to_its_target(lab, notebooks, kind):
    def matches_kind(link, source, target):
        return {
            "other section": target != source and link["text"].startswith("Section"),
            "own equation": target == source and link["text"].startswith("Equation"),
            "own figure": target == source and link["text"].startswith("Figure"),
            "citation": target == REFERENCES,
        }[kind]

    def iterate_links():
        for source in CHAPTERS:
            for index, cell in enumerate(notebooks[source].cells):
                if cell.source == SOLUTION:
                    break
                for link in LINK.finditer(cell.source):
                    target = (source.parent / link["path"]).resolve()
                    if matches_kind(link, source, target):
                        target_index = [c.id for c in notebooks[target].cells].index(link["label"])
                        distance = abs(target_index - index * (target == source))
                        yield distance, source, index, link["label"], target, target_index

    _, source, index, label, target, target_index = max(iterate_links())
    open_notebook(lab, source)
    scroll_to(get_cell(lab, index).locator(f'a[href$="cell-id={label}"]').first).click()
    expect_title(lab, notebooks[target])
    expect(get_cell(lab, target_index)).to_be_in_viewport(timeout=TIMEOUT)
    lab.wait_for_timeout(2000)  # typesetting the cells above must not displace it
    expect(get_cell(lab, target_index)).to_be_in_viewport()


def test_next_and_previous_links(lab, notebooks):
    open_notebook(lab, CHAPTER)
    for path, position in [(PAGES[PAGES.index(CHAPTER) + 1], -1), (CHAPTER, 0)]:
        navigation = get_panel(lab).locator(".jp-RenderedMarkdown p", has_text="Previous:").last
        scroll_to(navigation.locator("a").nth(position)).click()
        expect_title(lab, notebooks[path])


def test_solution_starts_collapsed_and_opens_on_a_click(lab, notebooks):
    open_notebook(lab, CHAPTER)
    indices = [k for k, cell in enumerate(notebooks[CHAPTER].cells) if cell.source == SOLUTION]
    for index in indices:
        expect(scroll_to(get_cell(lab, index))).to_be_in_viewport()
        expect(get_cell(lab, index + 1)).to_be_hidden()
    get_cell(lab, indices[-1]).locator(".jp-showHiddenCellsButton").click()
    expect(get_cell(lab, indices[-1] + 1)).to_be_visible()
    expect(get_cell(lab, indices[0] + 1)).to_be_hidden()


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.stem)
def test_page_is_numbered_and_has_no_raw_markup(lab, notebooks, path):
    panel = open_notebook(lab, path)
    source = "\n".join(c.source for c in notebooks[path].cells if c.cell_type == "markdown")
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", source, flags=re.S)
    numbers = [f"({number})" for number in re.findall(r"\\tag\{([\d.]+)\}", prose)]
    tags = panel.locator("mjx-assistive-mml mlabeledtr > mtd:first-child")
    expect(tags).to_have_text(numbers, timeout=TIMEOUT / 3)
    cells = panel.locator(".jp-RenderedMarkdown")
    expect(cells.locator("mjx-merror, mjx-mtext[style*=red]")).to_have_count(0)
    text = cells.evaluate_all(GET_PROSE)
    assert re.findall(f".{{0,30}}(?:{RAW_MARKUP}).{{0,30}}", text) == []
    assert all(caption in text for caption in re.findall(r"\*\*(Figure [\d.]+)\*\*", prose))
