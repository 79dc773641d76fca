"""Join the executed chapters into one Markdown file, and typeset it with Typst."""

import base64
import re
import subprocess
from collections.abc import Iterable, Iterator
from io import BytesIO
from pathlib import Path

from nbformat import NotebookNode
from PIL import Image
from site_pages import iterate_visible_cells

FRONT_MATTER = """---
title: survbook
subtitle: Survival regression, derived and run. Version {version}
format:
  typst:
    toc: true
    toc-depth: 1
    papersize: a4
    fontsize: 10pt
    margin: {{x: 2cm, y: 2.2cm}}
    page-numbering: "1"
    include-before-body:
      text: |
        #show raw.where(block: true): set text(size: 7.4pt)
        #show heading.where(level: 1): it => pagebreak(weak: true) + it
        #show table: set text(size: 8.5pt)
        #show table: set par(justify: false)
---
"""


def convert_markdown(source: str) -> str:
    """Replace links between notebooks by their text, and equation tags by plain numbers."""
    source = re.sub(r"\[([^\[\]]+)\]\((?!http)[^()\s]*\.\w+(?:#[^()\s]*)?\)", r"\1", source)
    return re.sub(r"\\tag\{([\d.]+)\}", r"\\qquad (\\text{\1})", source)


def convert_output(output: NotebookNode, image_path: Path) -> str:
    """Return an output as Markdown. An explorer is shown by its first frame."""
    data = output.get("data", {})
    frame = re.search(r"data:image/webp;base64,([\w+/=]+)", data.get("text/html", ""))
    if image := data.get("image/png") or (frame and frame[1]):
        Image.open(BytesIO(base64.b64decode(image))).save(image_path)
        pixels = output.metadata.get("image/png", {}).get("width", 700)
        return f"![]({image_path.name}){{width={min(pixels / 7.5, 100):.0f}%}}"
    if "text/markdown" in data:
        return convert_markdown(data["text/markdown"])
    return f"```text\n{(output.get('text') or data.get('text/plain', '')).rstrip()}\n```"


def iterate_blocks(notebook: NotebookNode, directory: Path) -> Iterator[str]:
    for role, cell in iterate_visible_cells(notebook):
        if role == "markdown" and cell.id != "sec-contents":
            yield convert_markdown(cell.source)
        elif role not in ("markdown", "Imports", "Check"):
            if "#| echo: false" not in cell.source:
                yield f"```python\n{re.sub(r'(?m)^#[|].*\n', '', cell.source)}\n```"
            for output in cell.outputs:
                image_path = directory / f"{len(list(directory.iterdir()))}.png"
                yield convert_output(output, image_path)


def write_pdf(notebooks: Iterable[NotebookNode], version: str, directory: Path) -> Path:
    """Typeset `notebooks` in the new `directory`, and return the path of the PDF."""
    directory.mkdir()
    blocks = [block for notebook in notebooks for block in iterate_blocks(notebook, directory)]
    text = "\n\n".join([FRONT_MATTER.format(version=version), *blocks])
    (directory / "survbook.md").write_text(text, encoding="utf-8")
    (directory / "_quarto.yml").write_text("project: {type: default}\n")  # not part of the site
    subprocess.run(["quarto", "render", "survbook.md"], cwd=directory, check=True)
    return directory / "survbook.pdf"
