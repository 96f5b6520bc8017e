"""Analyse a simulated experiment: did a training programme raise earnings, and for whom? Needs no service."""

import numpy as np

import fitline

random = np.random.default_rng(0)
n = 2_000
age = random.integers(20, 60, n)
site = random.choice(["east", "north", "west"], n)
treated = random.integers(0, 2, n)
gain = 1_500 + 200 * (age - 40)  # The truth: 1,500 at age 40, and more for older people.
noise = random.normal(0, 3_000 + 1_000 * treated)
earnings = 20_000 + 300 * age + 1_000 * (site == "north") + gain * treated + noise

people = {"earnings": earnings, "treated": treated, "age": age, "site": site}
model = fitline.fit(people, "earnings ~ treated * age + site", covariance={"type": "HC3"})

# Beside an interaction, the coefficient is the effect at age 0. The average effect is what the experiment is for.
print(f"Coefficient of treated: {model.estimates['treated']:,.0f}")
effect = next(each for each in model.effects().effects if each.term == "treated")
print(f"Average effect: {effect.estimate:,.0f} (95% limits {effect.ci_lower:,.0f} to {effect.ci_upper:,.0f})")

for years in (25, 55):
    [effect] = model.test(f"treated + {years}*treated:age = 0").estimates
    print(f"Effect at {years}: {effect.estimate:,.0f} (standard error {effect.std_error:,.0f})")

for test in model.anova().terms:
    print(f"Does {test.term} matter? F = {test.statistic:.1f}, p = {test.p_value:.2g}")
print(f"Do north and west differ? p = {model.test('site[north] = site[west]').p_value:.2g}")

rows = model.residuals(keep="age").sort_by([("cooks_distance", "descending")])
[row] = rows[:1].to_pylist()
print(f"Most influential: row {row['row']}, aged {row['age']:.0f}, Cook's distance {row['cooks_distance']:.3f}")
