"""Number the book and link its notebooks, in Markdown that stock JupyterLab renders.

A label is the id of the cell that it marks, and a cross-reference is a link to that cell. Authors
may type Quarto's shorthand instead (`{#eq-name}`, `#| fig-cap:`, `@eq-name`, `[@cox1972]`), which
`update_markup` expands. It also renumbers, and rewrites the contents and the navigation links.
"""

import os
import re
from collections.abc import Iterator, Mapping
from hashlib import sha256
from itertools import count, pairwise
from pathlib import Path
from typing import NamedTuple

import yaml
from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell
from project_files import NOTEBOOKS, list_sections

LABEL = r"(?:sec|eq|fig)-[\w-]*\w"
CITATION_KEY = r"[a-z]+\d{4}[a-z]*"
CODE = r"```.*?```|`[^`\n]*`"
HEADING = rf"^#{{1,4}} [^\n]*?(?: *\{{#(?P<section>{LABEL})\}})?$"
EQUATION = rf"\$\$(?:(?!\$\$).)*\$\$(?: *\{{#(?P<equation>{LABEL})\}})?"
LINK = re.compile(r"\[(?P<text>[^\[\]]+)\]\((?P<path>[^()#\s]*)#cell-id=(?P<label>[\w-]+)\)")
REFERENCES = NOTEBOOKS / "book/references.ipynb"
SOLUTION = "#### Solution"


class Target(NamedTuple):
    """The notebook that holds a label, and the text of a link to it."""

    path: Path
    text: str


def is_label(cell_id: str) -> bool:
    return bool(re.fullmatch(LABEL, cell_id))


def make_cell(source: str, cell_id: str) -> NotebookNode:
    return new_markdown_cell(source.strip(), id=cell_id)


def split_markdown(cell: NotebookNode) -> Iterator[NotebookNode]:
    """Split a cell before each heading, and so that each part has at most one label as its id."""
    starts, labels = [0], [cell.id if is_label(cell.id) else None]
    for match in re.finditer(f"{CODE}|{HEADING}|{EQUATION}", cell.source, re.M | re.S):
        label, is_heading = match["section"] or match["equation"], match[0].startswith("#")
        if match.start() > starts[-1] and (is_heading or (label and labels[-1])):
            starts.append(match.start())
            labels.append(None)
        labels[-1] = label or labels[-1]
        if match[0] == SOLUTION:  # collapsing a heading hides the cells after it, not its own
            starts.append(match.end())
            labels.append(None)
    for index, (start, stop) in enumerate(pairwise([*starts, len(cell.source)])):
        source = re.sub(r"\s*\$\$ *\{#eq-[\w-]+\}", r" \\tag{} $$", cell.source[start:stop])
        source = re.sub(r" *\{#sec-[\w-]+\}$", "", source, flags=re.M)
        derived_id = sha256(f"{cell.id}{index}{source}".encode()).hexdigest()[:8]
        if source.strip():
            yield make_cell(source, labels[index] or (derived_id if index else cell.id))


def split_caption(cell: NotebookNode) -> Iterator[NotebookNode]:
    """Move a code cell's figure label and caption to a Markdown cell after it."""
    directive = r"^#\| (label|fig-cap): (.*)\n"
    options = dict(re.findall(directive, cell.source, re.M))
    cell.source = re.sub(directive, "", cell.source, flags=re.M)
    yield cell
    if options:
        yield make_cell(f"**Figure 0.** {yaml.safe_load(options['fig-cap'])}", options["label"])


def get_chapter_number(path: Path) -> int | None:
    return int(path.name[:2]) if path.name[:2].isdigit() else None


def get_title(notebook: NotebookNode) -> str:
    return notebook.cells[0].source.partition("\n")[0].removeprefix("# ")


def number_cells(path: Path, cells: list[NotebookNode]) -> Iterator[tuple[str, Target]]:
    """Number the headings, exercises, equations and figures in place, and yield each label."""
    chapter = get_chapter_number(path)
    counters = {kind: count(1) for kind in ("Section", "Exercise", "Equation", "Figure")}
    patterns = {
        "Equation": (r"\\tag\{[\d.]*\}", r"\\tag{{{}}}"),
        "Figure": (r"\A\*\*Figure [\d.]+\*\*", "**Figure {}.**"),
        "Exercise": (r"\A### Exercise(?: [\d.]*\d)?\b", "### Exercise {}"),
    }
    section = ""
    if chapter:
        cells[0].source = re.sub(r"\A# (?:\d+\. )?", f"# {chapter}. ", cells[0].source)
        patterns["Section"], section = (r"\A## (?:\d+\.\d+ )?", "## {} "), f"Chapter {chapter}"
    for cell in (cell for cell in cells if cell.cell_type == "markdown"):
        names = {}
        for kind, (pattern, template) in patterns.items():
            if re.search(pattern, cell.source):
                number = f"{chapter}.{next(counters[kind])}" if chapter else next(counters[kind])
                cell.source = re.sub(pattern, template.format(number), cell.source)
                names[kind] = f"{kind} {number}"
        section = names.get("Section", section)
        cell.metadata = {"jp-MarkdownHeadingCollapsed": True} if cell.source == SOLUTION else {}
        if is_label(cell.id):
            heading = section or cell.source.partition("\n")[0].lstrip("# ")
            text = names.get({"eq": "Equation", "fig": "Figure"}.get(cell.id.split("-")[0], ""))
            yield cell.id, Target(path, text or heading)


def list_citations(references: NotebookNode) -> Iterator[tuple[str, Target]]:
    """Yield 'Cox (1972)' for each entry that begins 'Cox, D. R. (1972)'."""
    for cell in references.cells:
        if re.fullmatch(CITATION_KEY, cell.id):
            authors, year = re.match(r"(.*?) \((\d{4})\)", cell.source).groups()
            surnames = re.findall(r"(?:^|, | and )([^,.]+), \w\.", authors) or [authors]
            has_many = len(surnames) > 2 or authors.endswith("et al.")
            names = f"{surnames[0]} et al." if has_many else " and ".join(surnames)
            yield cell.id, Target(REFERENCES, f"{names} ({year})")


def make_relative(target: Path, source: Path) -> str:
    return Path(os.path.relpath(target, source.parent)).as_posix()


def update_links(source: str, path: Path, targets: Mapping[str, Target]) -> str:
    """Expand the shorthand references in `source`, and correct the paths and numbers of its links."""

    def make_link(label: str, text: str = "") -> str:
        if label not in targets:
            raise SystemExit(f"{path} refers to {label}, which no notebook defines.")
        if not text or re.fullmatch(r"(Chapter|Section|Equation|Figure) [\d.]+", text):
            text = targets[label].text
        return f"[{text}]({make_relative(targets[label].path, path)}#cell-id={label})"

    def expand(match: re.Match[str]) -> str:
        if match["citations"]:
            links = [make_link(key) for key in re.findall(CITATION_KEY, match["citations"])]
            return "(" + re.sub(r" \((\d{4})\)\]", r", \1]", "; ".join(links)) + ")"
        if match["label"]:
            return make_link(match["label"], match["text"])
        label = match["bracketed"] or match["bare"]
        return make_link(label) if label else match[0]

    pattern = (
        rf"{CODE}|{LINK.pattern}|\[(?P<citations>@{CITATION_KEY}(?:;\s+@{CITATION_KEY})*)\]"
        rf"|\[-@(?P<bracketed>{LABEL})\]|(?<![\w@])@(?P<bare>{LABEL}|{CITATION_KEY})"
    )
    return re.sub(pattern, expand, source, flags=re.S)


def write_navigation(notebooks: Mapping[Path, NotebookNode]) -> None:
    """Write the contents into the home page, and end each page with its previous and next links."""
    home, sections = NOTEBOOKS / "index.ipynb", list_sections(("Book", "User guide"))

    def make_link(target: Path, source: Path) -> str:
        return f"[{get_title(notebooks[target])}]({make_relative(target, source)})"

    contents = [
        f"**{title}**\n\n" + "\n".join(f"- {make_link(path, home)}" for path in paths)
        for title, paths in sections
    ]
    (cell,) = (cell for cell in notebooks[home].cells if cell.id == "sec-contents")
    cell.source = "\n\n".join(["## Contents", *contents])
    order = [home, *(path for _, paths in sections for path in paths)]
    for index, path in enumerate(order):
        links = [f"Previous: {make_link(order[index - 1], path)}"] if index else []
        links.append(f"[Contents]({make_relative(home, path)}#cell-id=sec-contents)")
        links += [f"Next: {make_link(other, path)}" for other in order[index + 1 : index + 2]]
        cells = [cell for cell in notebooks[path].cells if cell.id != "navigation"]
        notebooks[path].cells = [*cells, make_cell(" · ".join(links), "navigation")]


def update_markup(notebooks: Mapping[Path, NotebookNode]) -> dict[str, Target]:
    """Update all of the project's notebooks in place, and return the target of each label."""
    targets = dict(list_citations(notebooks[REFERENCES]))
    for path, notebook in notebooks.items():
        notebook.cells = [
            part
            for cell in notebook.cells
            for part in (split_markdown if cell.cell_type == "markdown" else split_caption)(cell)
        ]
        for label, target in number_cells(path, notebook.cells):
            if label in targets:
                raise SystemExit(f"{label} is defined in {targets[label].path} and in {path}.")
            targets[label] = target
    write_navigation(notebooks)
    for path, notebook in notebooks.items():
        for cell in notebook.cells:
            if cell.cell_type == "markdown":
                cell.source = update_links(cell.source, path, targets)
    return targets
