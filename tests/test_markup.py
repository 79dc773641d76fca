"""Labels and references are expanded to Markdown that JupyterLab renders, and are renumbered."""

import markup
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

CHAPTER = markup.NOTEBOOKS / "book/07_cox_model.ipynb"


@pytest.fixture
def notebooks(monkeypatch):
    monkeypatch.setattr(markup, "list_sections", lambda titles: [("Part", [CHAPTER])])
    text = """# Cox {#sec-cox}

## Hazards
$$ a = 1 $$ {#eq-first}
and
$$ b = 2 $$ {#eq-second}
By @eq-second and @cox1972 [@cox1972], not `@eq-code`.
### Exercise
Why?
#### Solution
See @fig-plot."""
    figure = '#| label: fig-plot\n#| fig-cap: "A plot."\nplot()'
    entry = new_markdown_cell("Cox, D. R. (1972). Regression models.", id="cox1972")
    cells = {
        markup.NOTEBOOKS / "index.ipynb": [
            new_markdown_cell("# Home\n## Contents {#sec-contents}")
        ],
        CHAPTER: [new_markdown_cell(text), new_code_cell(figure)],
        markup.REFERENCES: [new_markdown_cell("# References"), entry],
    }
    return {path: new_notebook(cells=content) for path, content in cells.items()}


def get_sources(notebook):
    return {cell.id: cell.source for cell in notebook.cells}


def test_shorthand_becomes_numbers_and_links(notebooks):
    markup.update_markup(notebooks)
    sources = get_sources(notebooks[CHAPTER])
    assert sources["sec-cox"] == "# 7. Cox"
    assert sources["eq-first"] == "## 7.1 Hazards\n$$ a = 1 \\tag{7.1} $$\nand"
    assert sources["eq-second"].splitlines()[1] == (
        "By [Equation 7.2](07_cox_model.ipynb#cell-id=eq-second) and "
        "[Cox (1972)](references.ipynb#cell-id=cox1972) "
        "([Cox, 1972](references.ipynb#cell-id=cox1972)), not `@eq-code`."
    )
    assert sources["fig-plot"] == "**Figure 7.1.** A plot."
    assert "### Exercise 7.1\nWhy?" in sources.values()
    collapsed = [cell.source for cell in notebooks[CHAPTER].cells if cell.metadata]
    assert collapsed == ["#### Solution"]


def test_links_follow_renumbered_equations(notebooks):
    markup.update_markup(notebooks)
    notebooks[CHAPTER].cells.insert(1, new_markdown_cell("$$ c = 3 $$ {#eq-new}"))
    markup.update_markup(notebooks)
    source = get_sources(notebooks[CHAPTER])["eq-second"]
    assert "\\tag{7.3}" in source and "[Equation 7.3](" in source


def test_undefined_label_is_an_error(notebooks):
    notebooks[CHAPTER].cells.append(new_markdown_cell("See @sec-absent."))
    with pytest.raises(SystemExit, match="sec-absent"):
        markup.update_markup(notebooks)
