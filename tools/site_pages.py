"""Convert an executed notebook to the markup of its page on the site."""

import ast
import re
from collections.abc import Iterator
from copy import deepcopy

from markup import LINK, SOLUTION, is_label
from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell

NBDEV_DIRECTIVE = re.compile(r"^#\s*\|\s*(default_exp|export[si]?|hide|slow)\b.*\n?", re.M)


def make_anchor(label: str) -> str:
    """Return the HTML id of a label. Quarto would renumber an id that began 'eq-' or 'fig-'."""
    return re.sub(r"^fig-", "figure-", re.sub(r"^eq-", "equation-", label))


def convert_links(source: str) -> str:
    """Point links to cells at the anchors that those cells get."""

    def convert(match: re.Match[str]) -> str:
        preview = "{.quarto-xref}" if match["label"].startswith("eq-") else ""
        return f"[{match['text']}]({match['path']}#{make_anchor(match['label'])}){preview}"

    return LINK.sub(convert, source)


def convert_markdown(cell: NotebookNode) -> str:
    """Return a Markdown cell's source, with an anchor for its label."""
    source, anchor = convert_links(cell.source), make_anchor(cell.id)
    heading, _, body = source.partition("\n")
    if exercise := re.match(r"### Exercise ([\d.]*\d)", heading):
        return f"{heading} {{#exercise-{exercise[1].replace('.', '-')}}}\n{body}"
    if cell.id.startswith("eq-"):
        link = f'<a class="equation-link" href="#{anchor}" aria-label="Link to this equation">#</a>'
        equation = r"\$\$(?:(?!\$\$).)*\\tag\{[\d.]+\}\s*\$\$"
        block = f"\n\n::: {{#{anchor} .equation}}\n%s\n\n{link}\n:::\n\n"
        return re.sub(equation, lambda match: block % match[0], source, flags=re.S)
    if cell.id.startswith("sec-") and heading.startswith("##"):
        return f"{heading} {{#{anchor}}}\n{body}"
    if cell.id.startswith("sec-"):  # the title, which Quarto takes out of the page's body
        return f"{heading}\n\n[]{{#{anchor}}}\n{body}"
    if is_label(cell.id) or cell.id == "navigation" or re.search(r"\d{4}[a-z]*$", cell.id):
        return f"::: {{#{anchor}}}\n{source}\n:::"
    return source


def is_import_cell(cell: NotebookNode) -> bool:
    statements = ast.parse(cell.source).body
    return bool(statements) and all(isinstance(s, ast.Import | ast.ImportFrom) for s in statements)


def is_check_cell(cell: NotebookNode) -> bool:
    """Return whether a code cell only verifies: it has no output, and ends in an assertion."""
    statements = ast.parse(cell.source).body
    is_definition = any(isinstance(s, ast.FunctionDef | ast.ClassDef) for s in statements)
    has_assertion = bool(statements) and "assert" in ast.unparse(statements[-1])
    return has_assertion and not (cell.outputs or is_definition)


def iterate_visible_cells(notebook: NotebookNode) -> Iterator[tuple[str, NotebookNode]]:
    """Yield a copy of each cell that readers see, without nbdev's directives, and its role."""
    for cell in deepcopy(notebook.cells):
        if cell.cell_type == "markdown":
            if cell.id != "navigation":
                yield "markdown", cell
            continue
        directives = set(NBDEV_DIRECTIVE.findall(cell.source))
        cell.source = NBDEV_DIRECTIVE.sub("", cell.source)
        if directives & {"default_exp", "hide"}:
            continue
        if is_import_cell(cell):
            yield "Imports", cell
        elif directives & {"export", "exports", "exporti"}:
            yield "exported", cell
        else:
            yield "Check" if is_check_cell(cell) else "code", cell


def convert_cells(notebook: NotebookNode, is_chapter: bool) -> list[NotebookNode]:
    """Return the cells of a page: imports, a chapter's checks, and solutions are folded."""
    cells: list[NotebookNode] = []
    previous_role, is_in_solution = "", False
    for role, cell in iterate_visible_cells(notebook):
        if is_in_solution and role == "markdown" and re.match(r"#{1,4} ", cell.source):
            cells.append(new_markdown_cell("```{=html}\n</details>\n```"))
            is_in_solution = False
        if role == "markdown" and cell.source == SOLUTION:
            opening = '<details class="solution"><summary>Solution</summary>'
            cell.source, is_in_solution = f"```{{=html}}\n{opening}\n```", True
        elif role == "markdown":
            cell.source = convert_markdown(cell)
        elif role == previous_role == "Imports":
            cells[-1].source += f"\n\n{cell.source}"
            continue
        elif role == "Imports" or (role == "Check" and is_chapter):
            cell.source = f"#| code-fold: true\n#| code-summary: {role}\n{cell.source}"
        elif role == "exported":
            cell.source = f"#| classes: exported\n{cell.source}"
        cells.append(cell)
        previous_role = role
    return cells + [new_markdown_cell("```{=html}\n</details>\n```")] * is_in_solution
