"""Writes the tutorial's spreadsheets into the current folder: the daily sales of four bakeries. All are synthetic."""

import csv
from pathlib import Path

import numpy as np

LOAVES = {"Harbour": 210, "Market Square": 340, "Old Town": 260, "Station": 420}
WEATHER = {"cloud": 0, "rain": -0.12, "sun": 0.04}
MONDAY_TO_SUNDAY = [0, -0.03, -0.02, 0.02, 0.14, 0.32, -0.2]
DAYS_PER_YEAR = 365.25

rng = np.random.default_rng(0)


def sales(first_day, end_day, usual_price):
    """A row for each shop and day. 1% more on the price sells 0.8% fewer loaves, and a promotion sells 16% more."""
    for day in np.arange(first_day, end_day, dtype="datetime64[D]").tolist():
        weather = rng.choice(list(WEATHER), p=[0.45, 0.25, 0.3])
        season = 0.1 * np.cos(2 * np.pi * day.timetuple().tm_yday / DAYS_PER_YEAR)
        calendar = season + MONDAY_TO_SUNDAY[day.weekday()]
        for shop, loaves in LOAVES.items():
            price = usual_price + rng.choice([-0.4, -0.2, 0, 0.2, 0.4])
            is_promoted = rng.random() < 0.15
            change = calendar + WEATHER[weather] - 0.8 * np.log(price / 3.5) + np.log(1.16) * is_promoted
            sold = round(loaves * np.exp(rng.normal(change, 0.07)))
            yield f"{day:%d/%m/%Y}", shop, weather, f"€{price:.2f}", "yes" if is_promoted else "no", sold


def write(path, rows):
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("day", "shop", "weather", "price", "promotion", "loaves"), *rows])


write("history.csv", sales("2023-01-01", "2025-01-01", 3.5))
# In the new year prices rise, and a fifth shop opens.
LOAVES["University"] = 150
write("january.csv", sales("2025-01-01", "2025-02-01", 4.1))
write("february.csv", sales("2025-02-01", "2025-03-01", 4.1))
