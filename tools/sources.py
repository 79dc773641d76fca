"""Export, lint or test the notebooks that _quarto.yml lists and the Python that git tracks.

Run directly, ruff and nbdev would also process a reader's own notebooks and erase their outputs.
"""

import argparse
import os
import subprocess
import sys
from unittest.mock import patch

import nbformat
from fastcore.foundation import L
from markup import update_markup
from nbdev.clean import nbdev_clean
from nbdev.doclinks import nbdev_export
from nbdev.test import nbdev_test
from project_files import ROOT, list_notebooks, list_tracked_files


def run_ruff(*arguments: str) -> None:
    paths = [path.relative_to(ROOT) for path in list_notebooks() + list_tracked_files("*.py")]
    command = [sys.executable, "-m", "ruff", *arguments, "--force-exclude", *paths]
    if exit_code := subprocess.run(command).returncode:
        sys.exit(exit_code)


def link_notebooks() -> None:
    notebooks = {path: nbformat.read(path, as_version=4) for path in list_notebooks()}
    update_markup(notebooks)
    for path, notebook in notebooks.items():
        nbformat.write(notebook, path)


def export_notebooks() -> None:
    run_ruff("format")
    notebooks = list_notebooks()
    for path in notebooks:
        nbdev_clean.__wrapped__(str(path))
    link_notebooks()  # after cleaning, which erases the metadata that collapses a solution
    # nbdev's commands take a directory and no list of files, so replace their directory search.
    with patch("nbdev.doclinks.nbglob", return_value=L(notebooks)):
        nbdev_export.__wrapped__()


def lint_sources() -> None:
    run_ruff("check")
    run_ruff("format", "--check")


def test_notebooks() -> None:
    with patch("nbdev.test.nbglob", return_value=L(list_notebooks())):
        nbdev_test.__wrapped__()


if __name__ == "__main__":
    commands = {"export": export_notebooks, "lint": lint_sources, "test": test_notebooks}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=commands)
    os.chdir(ROOT)
    commands[parser.parse_args().command]()
