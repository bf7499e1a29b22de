"""Writes the bundled table of made-up loans to standard output."""

import sys

import numpy as np
import pandas as pd


def loans(n_rows: int = 4_000, seed: int = 0) -> pd.DataFrame:
    """About one in nine goes bad. The cells are spelled as in a spreadsheet's export."""
    random = np.random.default_rng(seed)
    income, debt = random.lognormal(10.7, 0.45, n_rows).round(-2), random.beta(2, 5, n_rows)
    late, years = random.poisson(0.45, n_rows), random.integers(0, 25, n_rows)
    purpose = random.choice(["car", "home", "cards", "business"], n_rows, p=[0.3, 0.3, 0.3, 0.1])
    unstated = random.random(n_rows) < 0.07
    risk = 5 * debt + 0.75 * late - 1.1 * np.log(income / 45_000) + 1.1 * unstated - 4.6
    risk += 0.9 * (purpose == "business") + 0.5 * (years < 2)
    days = np.sort(random.integers(0, 730, n_rows))
    return pd.DataFrame(
        {
            "loan": [f"L{number:05}" for number in range(1, n_rows + 1)],
            "opened": (np.datetime64("2023-01-01") + days).astype(str),
            "income": np.where(unstated, "n/a", [f"${amount:,.0f}" for amount in income]),
            "debt_ratio": [f"{share:.0%}" for share in debt],
            "late_payments": late,
            "years_employed": years,
            "purpose": purpose,
            "status": np.where(random.logistic(risk) > 0, "bad", "good"),
        }
    )


if __name__ == "__main__":
    loans().to_csv(sys.stdout, index=False)
