"""The make targets process the book's files and leave a reader's own files unchanged."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

ROOT = Path(__file__).resolve().parent.parent
QUARTO_CONFIG = """website:
  sidebar:
    - title: Book
      contents:
        - section: Models
          contents:
            - models/draft.ipynb
            - book/references.ipynb
            # - analysis.ipynb
"""
READER_NOTEBOOKS = {
    "analysis.ipynb": ["x=( 1 )"],
    "nbs/analysis.ipynb": ["def broken(:"],
    "nbs/draft.ipynb": ["#| default_exp mine", "#| export\nx=1", "1/0"],  # a chapter's file name
    "nbs/models/my résumé.ipynb": ["import os"],
}


def write_notebook(path, sources, title="# Title"):
    output = new_output("stream", name="stdout", text="an hour's result")
    cells = [new_code_cell(source, outputs=[output], execution_count=1) for source in sources]
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(new_notebook(cells=[new_markdown_cell(title), *cells]), path)


def run_command(directory, *command):
    # A git hook sets GIT_DIR and GIT_INDEX_FILE, and nbdev exports nothing under IN_TEST.
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("GIT_", "IN_TEST"))}
    return subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)


def run_tool(project, command):
    return run_command(project, sys.executable, "tools/sources.py", command)


@pytest.fixture
def project(tmp_path):
    """A two-chapter book with one untracked chapter, and a reader's untracked files."""
    (tmp_path / "tools").mkdir()
    tools = [f"tools/{name}.py" for name in ("sources", "project_files", "markup")]
    for name in ["Makefile", "settings.ini", "pyproject.toml", *tools]:
        shutil.copy(ROOT / name, tmp_path / name)
    (tmp_path / "_quarto.yml").write_text(QUARTO_CONFIG)
    (tmp_path / "setup.py").write_text("x=1\n")
    write_notebook(
        tmp_path / "nbs/index.ipynb", ["assert 1 + 1 == 2"], "# Contents {#sec-contents}"
    )
    write_notebook(tmp_path / "nbs/book/references.ipynb", [])
    run_command(tmp_path, "git", "init").check_returncode()
    run_command(tmp_path, "git", "add", "setup.py", "nbs").check_returncode()
    write_notebook(tmp_path / "nbs/models/draft.ipynb", ["#| default_exp draft", "#| export\ny=2"])
    for name, sources in READER_NOTEBOOKS.items():
        write_notebook(tmp_path / name, sources)
    (tmp_path / "script.py").write_text("import os;x=1\n")
    return tmp_path


def test_export_lint_and_test_process_only_the_books_files(project):
    expected = {name: (project / name).read_bytes() for name in [*READER_NOTEBOOKS, "script.py"]}
    assert run_tool(project, "lint").returncode == 1  # the book's own files are not formatted yet
    make = ["make", "export", "READY=", f"BIN={Path(sys.executable).parent}"]
    for result in run_command(project, *make), run_tool(project, "lint"), run_tool(project, "test"):
        assert result.returncode == 0, result.stdout + result.stderr
    assert {name: (project / name).read_bytes() for name in expected} == expected
    assert "y = 2" in (project / "survbook/draft.py").read_text()
    assert not (project / "survbook/mine.py").exists()
    assert "an hour's result" not in (project / "nbs/models/draft.ipynb").read_text()
    assert (project / "setup.py").read_text() == "x = 1\n"


@pytest.mark.parametrize("command", ["export", "test"])
def test_syntax_error_in_a_chapter_fails(project, command):
    write_notebook(project / "nbs/models/draft.ipynb", ["def broken(:"])
    result = run_tool(project, command)
    assert result.returncode and "draft.ipynb" in result.stdout + result.stderr


def test_missing_chapter_is_named(project):
    (project / "nbs/models/draft.ipynb").unlink()
    assert "do not exist: nbs/models/draft.ipynb" in run_tool(project, "export").stderr
