"""Dates, in any container or format, give the same lifetimes."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from survbook import CodingWarning, CoxPH, DroppedRowsWarning, KaplanMeier, Turnbull, durations

START = pd.Series(pd.to_datetime(["2020-02-03", "2020-02-20", "2020-03-01"]), index=[7, 7, 2])
END = pd.Series(pd.to_datetime(["2020-03-04", None, "2020-03-25"]))
OPTIONS = {"unit": "days", "as_of": "2020-04-01"}
EXPECTED = [[30, 0], [41, 1], [24, 0]]
DATE_FORMATS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y %I:%M %p", " %d.%m.%Y ", "%d-%b-%Y", "%B %d, %Y"]


@pytest.mark.parametrize(
    "convert",
    [
        *(
            lambda dates, date_format=date_format: dates.dt.strftime(date_format)
            for date_format in DATE_FORMATS
        ),
        lambda dates: dates.dt.date,
        lambda dates: dates.to_numpy("datetime64[D]"),
        lambda dates: dates.astype("datetime64[ns]"),
        lambda dates: dates.astype("timestamp[s][pyarrow]"),
        lambda dates: dates.astype("date32[pyarrow]"),
        lambda dates: dates.astype("category"),
        lambda dates: dates.dt.to_period("D"),
        list,
        pd.DatetimeIndex,
        pl.from_pandas,
        pa.array,
    ],
)
def test_any_container_or_format_gives_the_same_lifetimes(convert):
    assert_allclose(durations(convert(START), convert(END), **OPTIONS), EXPECTED)


@pytest.mark.parametrize(
    "convert", [pd.Series, list, pl.from_pandas, pa.array, lambda d: d.astype(str)]
)
def test_zones_give_elapsed_time(convert):
    start = convert(START.dt.tz_localize("Asia/Tokyo"))
    with pytest.raises(ValueError, match="tz="):
        durations(start, END, **OPTIONS)
    assert_allclose(durations(start, END, tz="UTC", **OPTIONS).x, np.add([30, 41, 24], 9 / 24))


def test_units_and_index():
    for unit, days in [("Hour", 1 / 24), ("weeks", 7), ("months", 30.4375), ("year", 365.25)]:
        times = durations(START, END, unit=unit, as_of=pd.Timestamp(2020, 4, 1))
        assert_allclose(times.x * days, [30, 41, 24])
    assert times.index.equals(START.index)


def test_csv_with_status_blank_row_and_placeholder_date():
    text = "in;out;why\n13.01.2020;23.01.2020; failed\n;;\n01.02.2020;03.02.2020;Sold\n"
    log = pd.read_csv(io.StringIO(text + "01.03.2020;31.12.9999;ok\n01.03.2020;;\n"), sep=";")
    with pytest.warns(CodingWarning, match=r"1 row \(3\)"):
        coding = {"event_value": "Failed", "censored_value": ["Sold", "ok"]}
        times = durations(log["in"], log["out"], event=log.why, **coding, **OPTIONS)
    assert_allclose(times.x, [10, np.nan, 2, 31, 31])
    with pytest.warns(DroppedRowsWarning):
        assert_allclose(KaplanMeier.fit(**times).sf(10), 2 / 3)


def test_blank_end_dates_are_censored_at_as_of():
    assert_allclose(durations(START, [np.nan] * 3, **OPTIONS), [[58, 1], [41, 1], [31, 1]])


def test_inspections_with_entry_are_ready_to_fit():
    times = durations(
        START, END, last_ok=[None, "2020-03-21", None], entry="2020-02-13", unit="days"
    )
    assert_allclose(times, [[10, 30, 2, 10], [30, np.inf, 1, 0], [0, 24, -1, 0]])
    assert_allclose(Turnbull.fit(**times).sf(24), 1 / 3)
    with pytest.raises(ValueError, match="no term for"):
        CoxPH.fit(Z=[0, 1, 0], **times)


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"unit": "m"}, "Unknown unit 'm'"),
        ({"as_of": None}, "as_of="),
        ({"as_of": "today"}, "as_of has values that are not dates"),
        ({"as_of": "01/04/2020"}, "dayfirst"),
        ({"as_of": "2020-02-25"}, "as_of is before start in row 2"),
        ({"end": END[:1]}, "start has 3, end has 1"),
        ({"end": END - END}, "Timedelta"),
        ({"removed": ["2020-03-01", None, None]}, "removed is before end in row 0"),
        ({"last_ok": "2020-03-10"}, "end is before last_ok in row 0"),
        ({"event": [1, 1, 1]}, "no end date in row 1"),
        ({"tz": "Paris"}, "Unknown time zone"),
    ],
)
def test_invalid_dates_raise(changes, message):
    with pytest.raises(ValueError, match=message):
        durations(**{"start": START, "end": END} | OPTIONS | changes)
