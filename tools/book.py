"""Build the site and the PDF in _book/: execute the notebooks, render them, check the result."""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from configparser import ConfigParser
from pathlib import Path

import nbformat
import yaml
from api_reference import write_api_pages
from markup import get_chapter_number, make_relative, update_markup
from nbclient import NotebookClient
from nbformat import NotebookNode
from pdf import write_pdf
from project_files import NOTEBOOKS, ROOT, list_notebooks, list_sections, read_site_configuration
from site_pages import convert_cells

STAGING_DIRECTORY, SITE_DIRECTORY = ROOT / "_proc", ROOT / "_book"
KATEX = "katex@0.19"
PROGRAMS = {
    "quarto": "https://quarto.org/docs/get-started/ (or: conda install -c conda-forge quarto)",
    "npm": "https://nodejs.org/en/download (it fetches KaTeX, which typesets the equations)",
}
# Quarto adds jQuery and RequireJS to pages with a table; no page needs them or the network.
CDN_SCRIPT = re.compile(
    r"<script[^>]*src=\"https://[^>]*></script>|<script[^>]*>define\('jquery'.*?</script>"
)


def execute_notebook(path: Path, notebook: NotebookNode) -> NotebookNode:
    """Return `notebook` with its outputs, run in the directory of `path`."""
    return NotebookClient(
        notebook,
        kernel_name="python3",
        resources={"metadata": {"path": path.parent}},
        extra_arguments=["--InlineBackend.figure_formats=retina", "--IPKernelApp.log_level=ERROR"],
        record_timing=False,
        allow_errors=True,
    ).execute()


def list_errors(path: Path, notebook: NotebookNode) -> list[str]:
    """Return the errors and warnings in an executed notebook."""
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    messages = [out.text for out in outputs if out.get("name") == "stderr"]
    messages += [f"{out.ename}: {out.evalue}" for out in outputs if out.output_type == "error"]
    return [f"{path.relative_to(ROOT)}: {message}" for message in messages]


def write_notebook(notebook: NotebookNode, directory: Path, source_path: Path) -> None:
    path = directory / source_path.relative_to(NOTEBOOKS)
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, path)


def stage_page(path: Path, notebook: NotebookNode, repository_url: str) -> None:
    """Write the page of an executed notebook to the staging directory."""
    cells = convert_cells(notebook, is_chapter=path.parent.name in ("book", "guide"))
    download = make_relative(NOTEBOOKS / "notebooks" / path.relative_to(NOTEBOOKS), path)
    links = [f'<a href="{download}" download>Download this notebook</a>']
    if not get_chapter_number(path) and path.parent != NOTEBOOKS / "guide":
        links = []
    if path == NOTEBOOKS / "index.ipynb":
        links = ['<a href="survbook.pdf" download>Download the book as a PDF</a>']
        links += [f"Source: `git clone {repository_url}`"] * bool(repository_url)
    if repository_url:
        source_url = f"{repository_url}/blob/main/{path.relative_to(ROOT).as_posix()}"
        links.append(f"[View the source]({source_url})")
    if links:
        cells[0].source += f"\n\n::: {{.downloads}}\n{' · '.join(links)}\n:::"
    write_notebook(NotebookNode(notebook | {"cells": cells}), STAGING_DIRECTORY, path)


def stage_resources(api_sections: list[dict[str, object]], repository_url: str) -> None:
    """Write the site's configuration, styles and KaTeX to the staging directory."""
    configuration = read_site_configuration()
    website = configuration["website"]
    (api_sidebar,) = (sidebar for sidebar in website["sidebar"] if sidebar["title"] == "API")
    api_sidebar["contents"] += api_sections
    if repository_url:
        website["navbar"]["right"] = [{"text": "Source", "href": repository_url}]
    (STAGING_DIRECTORY / "_quarto.yml").write_text(yaml.safe_dump(configuration), encoding="utf-8")
    for name in ("site.css", "site.html"):
        shutil.copy(NOTEBOOKS / name, STAGING_DIRECTORY)
    cache = ROOT / ".npm_cache"
    npm = [str(shutil.which("npm")), "install", "--silent", "--prefer-offline"]
    subprocess.run([*npm, "--prefix", cache, KATEX], check=True)
    shutil.copytree(cache / "node_modules/katex/dist", STAGING_DIRECTORY / "katex")


def main() -> None:
    if missing := [name for name in PROGRAMS if not shutil.which(name)]:
        sys.exit(
            "\n".join(f"The site needs {name}. Get it from {PROGRAMS[name]}" for name in missing)
        )
    os.environ.update(MATPLOTLIBRC=str(NOTEBOOKS / "matplotlibrc"), QUARTO_PYTHON=sys.executable)
    os.environ.update(OMP_NUM_THREADS="1", TQDM_DISABLE="1")
    os.environ["SURVBOOK_STATIC"] = "1"  # explorers show pre-rendered frames
    settings = ConfigParser()
    settings.read(ROOT / "settings.ini", encoding="utf-8")
    version, repository_url = settings["DEFAULT"]["version"], settings["DEFAULT"]["git_url"]

    sources = {path: nbformat.read(path, as_version=4) for path in list_notebooks()}
    targets = update_markup(sources)
    with ProcessPoolExecutor() as pool:
        results = pool.map(execute_notebook, sources, sources.values())
        executed = dict(zip(sources, results, strict=True))

    shutil.rmtree(STAGING_DIRECTORY, ignore_errors=True)
    for path, notebook in executed.items():
        stage_page(path, notebook, repository_url)
    stage_resources(write_api_pages(STAGING_DIRECTORY / "api", targets), repository_url)
    chapters = [
        NOTEBOOKS / "index.ipynb",
        *(p for _, paths in list_sections(["Book"]) for p in paths),
    ]
    with ThreadPoolExecutor() as pool:
        pdf = pool.submit(
            write_pdf, [executed[path] for path in chapters], version, STAGING_DIRECTORY / "_pdf"
        )
        subprocess.run(["quarto", "render", "--no-execute"], cwd=STAGING_DIRECTORY, check=True)

    shutil.rmtree(SITE_DIRECTORY, ignore_errors=True)
    shutil.move(STAGING_DIRECTORY / "_book", SITE_DIRECTORY)
    shutil.copy(pdf.result(), SITE_DIRECTORY)
    for path, notebook in sources.items():
        write_notebook(notebook, SITE_DIRECTORY / "notebooks", path)
    for page in SITE_DIRECTORY.rglob("*.html"):
        page.write_text(CDN_SCRIPT.sub("", page.read_text(encoding="utf-8")), encoding="utf-8")
    if errors := [
        line for path, notebook in executed.items() for line in list_errors(path, notebook)
    ]:
        sys.exit("\n".join(errors))
    print(f"The book is at {SITE_DIRECTORY / 'index.html'}")


if __name__ == "__main__":
    main()
