"""List the project's own source files, so that no tool reads or rewrites a reader's files."""

import subprocess
from collections.abc import Collection
from pathlib import Path
from typing import Any

import yaml

ROOT = Path(__file__).resolve().parent.parent
NOTEBOOKS = ROOT / "nbs"


def read_site_configuration() -> dict[str, Any]:
    return yaml.safe_load((ROOT / "_quarto.yml").read_text(encoding="utf-8"))


def list_sections(sidebar_titles: Collection[str] | None = None) -> list[tuple[str, list[Path]]]:
    """Return the title and notebooks of each section in some sidebars of _quarto.yml, or in all."""
    return [
        (entry["section"], [NOTEBOOKS / name for name in entry["contents"]])
        for sidebar in read_site_configuration()["website"]["sidebar"]
        if sidebar_titles is None or sidebar["title"] in sidebar_titles
        for entry in sidebar["contents"]
        if isinstance(entry, dict)
    ]


def list_notebooks() -> list[Path]:
    """Return the notebooks that _quarto.yml lists, whether or not they are committed."""
    paths = [NOTEBOOKS / "index.ipynb", *(path for _, paths in list_sections() for path in paths)]
    if missing := [str(path.relative_to(ROOT)) for path in paths if not path.is_file()]:
        raise SystemExit(f"_quarto.yml lists files that do not exist: {', '.join(missing)}")
    return [path for path in paths if path.suffix == ".ipynb"]


def list_tracked_files(pattern: str) -> list[Path]:
    """Return the existing files in git's index that match the pathspec `pattern`."""
    if not (ROOT / ".git").exists():  # a downloaded archive tracks nothing
        return []
    output = subprocess.check_output(["git", "ls-files", "-z", pattern], cwd=ROOT, encoding="utf-8")
    return [ROOT / name for name in output.split("\0") if (ROOT / name).is_file()]
