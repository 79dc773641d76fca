"""Fit a Cox model to the Rossi data, and print its table and a predicted curve."""

import pandas as pd

from survbook import CoxPH
from survbook.datasets import load_rossi

model = CoxPH.fit_from_df(
    load_rossi(),
    x_col="week",
    event_col="arrest",
    formula="fin + age + race + wexp + mar + paro + prio",
)
print(model)

subject = {"fin": 1, "age": 22, "race": 1, "wexp": 0, "mar": 0, "paro": 1, "prio": 5}
weeks = pd.Index(range(0, 53, 4), name="week")
curve = pd.DataFrame(model.cb(weeks, subject), weeks, ["lower 95%", "upper 95%"])
curve.insert(0, "survival", model.sf(weeks, subject))
print("\nThe probability of no arrest, for a man of 22 with five convictions who is given aid\n")
print(curve.round(3))
