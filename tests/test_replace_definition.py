"""An edited copy of a chapter's cell can replace the library's definition."""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import survbook as sb

CHAPTER = Path(__file__).parents[1] / "nbs/book/08_tied_event_times.ipynb"


@pytest.fixture(autouse=True)
def restore_library():
    yield
    sb.restore_definitions()


def run_exported_cells(old="", new=""):
    """Run the chapter's exported cells with `old` replaced by `new`, and return their names."""
    cells = ["".join(cell["source"]) for cell in json.loads(CHAPTER.read_text("utf-8"))["cells"]]
    source = "\n".join(cell for cell in cells if cell.startswith("#| export"))
    assert old in source
    namespace = {"__name__": "__main__"}
    exec(source.replace(old, new), namespace)
    return namespace


def fit_rossi():
    return sb.CoxPH.fit_from_df(sb.datasets.load_rossi(), "week", "fin", event_col="arrest").beta


def test_fit_uses_each_edit_until_it_is_restored():
    efron, breslow = -0.36906921, -0.36858397  # R's coxph(Surv(week, arrest) ~ fin, ties=...)
    edit = "self.ties = ties", "self.ties = ties = ties._replace(fractions=0 * ties.fractions)"
    for change, expected in [(edit, breslow), ((), efron), (edit, breslow)]:
        sb.replace_definition(run_exported_cells(*change)["Efron"])
        assert_allclose(fit_rossi(), expected, rtol=1e-6)
    sb.restore_definitions()
    assert_allclose(fit_rossi(), efron, rtol=1e-6)


def test_unedited_copy_of_a_class_changes_no_result():
    def compute_results():
        model = sb.CoxPH.fit_from_df(sb.datasets.load_rossi(), "week", "fin", event_col="arrest")
        return model.H0, model.compute_residuals("score"), model.check_ph()

    expected = compute_results()
    sb.replace_definition(run_exported_cells()["Efron"])
    for actual, value in zip(compute_results(), expected, strict=True):
        assert_allclose(actual, value, rtol=1e-12)


def test_unknown_name_raises():
    with pytest.raises(ValueError, match="Efron"):
        sb.replace_definition(type("Efrom", (), {}))
