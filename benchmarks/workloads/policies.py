"""Writes the made-up motor policies of the examples: ``python policies.py policies.csv``."""

import sys

import numpy as np
import pandas as pd

N_POLICIES = 8_000
AREAS = {"city": 1.6, "suburb": 1.15, "town": 1.0, "rural": 0.7}
CARS = {"hatchback": 1.0, "saloon": 1.0, "estate": 0.95, "van": 1.4, "sports": 2.0}


def policies() -> pd.DataFrame:
    """Young and very old drivers claim more, as do city drivers and those without a bonus."""
    random = np.random.default_rng(0)
    age = (18 + 67 * random.beta(1.6, 2.4, N_POLICIES)).astype(int)
    area = random.choice(list(AREAS), N_POLICIES, p=[0.25, 0.3, 0.25, 0.2])
    car = random.choice(list(CARS), N_POLICIES, p=[0.4, 0.25, 0.15, 0.12, 0.08])
    bonus = np.minimum(age - 18, random.integers(10, size=N_POLICIES))
    bonus[random.random(N_POLICIES) < 0.06] = -1  # a record from abroad, which cannot be checked
    years = np.minimum(1, random.uniform(0.05, 2.5, N_POLICIES)).round(2)
    rate = (
        0.16
        * (1 + 1.5 * np.exp((18 - age) / 6) + 0.02 * np.maximum(0, age - 65))
        * pd.Series(area).map(AREAS).to_numpy()
        * pd.Series(car).map(CARS).to_numpy()
        * np.where(bonus < 0, 0.6, 0.92**bonus)
    )
    claims = random.poisson(rate * years)
    cost = random.gamma(1.5 * claims, np.where(car == "sports", 1_800, 1_000))
    columns = {"age": age, "area": area, "car": car, "bonus": bonus, "years": years}
    return pd.DataFrame(columns | {"claims": claims, "cost": cost.round().astype(int)})


if __name__ == "__main__":
    policies().to_csv(sys.argv[1], index=False, lineterminator="\n")
