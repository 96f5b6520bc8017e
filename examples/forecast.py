"""Forecast daily riders from a trend and two seasons, and score it on the latest rows. Needs no service."""

import numpy as np

import fitline

# Three years of riders: slow growth, busy summers, and quiet weekends.
days = np.arange("2022-01-01", "2025-01-01", dtype="datetime64[D]")
elapsed = np.arange(len(days))
expected = 7 + 0.0002 * elapsed - 0.3 * np.cos(2 * np.pi * elapsed / 365.25) - 0.5 * ~np.is_busday(days)
riders = np.exp(np.random.default_rng(0).normal(expected, 0.08)).round()
table = {"day": days, "riders": riders}

seasons = "log(riders) ~ day + weekday(day) + fourier(day, 365.25, 2)"
for label, formula in {"trend alone": "log(riders) ~ day", "with seasons": seasons}.items():
    scores = fitline.fit(table, formula, validation={"last": 0.2, "by": "day"}).metrics.validation
    print(f"{label:12}  R² on the latest {scores.n} days: {scores.r2:.2f}")

# The forecast itself learns from every day. Any later date is an extrapolation, so that warning says nothing here.
model = fitline.fit(table, seasons, on_warning=lambda notice: notice.code == "extrapolation" or print(notice.message))
week = np.arange("2025-01-06", "2025-01-13", dtype="datetime64[D]")
forecast = model.predict({"day": week}, scale="original", interval="prediction")
for day, mean, lower, upper in zip(week, forecast["prediction"], forecast["lower"], forecast["upper"], strict=True):
    print(f"{day}  {mean:5.0f} riders ({lower:.0f} to {upper:.0f})")
