"""Write a simulated cohort of hospital admissions, and new admissions with their true risks."""

import csv
from pathlib import Path

import numpy as np

MISSING_FRACTIONS = {"lactate": 0.25, "albumin": 0.1, "ward": 0.03}


def simulate_admissions(
    patient_count: int, first_number: int, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Return the columns of a table with one to four admissions for each patient."""
    patients = np.repeat(np.arange(patient_count), rng.integers(1, 5, patient_count))
    row_count = len(patients)
    age = rng.normal(66, 13, patient_count).clip(18, 99).round()[patients]
    frailty = rng.normal(0, 0.4, patient_count)[patients]  # Unmeasured, and shared by a patient's rows.
    lactate = rng.lognormal(0.4, 0.5, row_count).round(1)
    albumin = rng.normal(36, 5, row_count).round()
    ward = rng.choice(["medical", "surgical", "intensive care"], row_count, p=[0.55, 0.3, 0.15])
    logit = -3 + 0.05 * (age - 66) + 0.6 * (lactate - 1.7) - 0.1 * (albumin - 36) + frailty
    risk = 1 / (1 + np.exp(-logit - 1.2 * (ward == "intensive care")))
    columns = {
        "patient": np.array([f"P{first_number + patient:05}" for patient in patients]),
        "age": age.astype(int),
        "sex": rng.choice(["female", "male"], patient_count)[patients],
        "ward": ward,
        "lactate": lactate,
        "albumin": albumin.astype(int),
        "sodium": rng.normal(139, 4, row_count).round().astype(int),
        "outcome": np.where(rng.random(row_count) < risk, "sepsis", "no sepsis"),
        "true_risk": risk.round(4),
    }
    for name, fraction in MISSING_FRACTIONS.items():
        columns[name] = np.where(rng.random(row_count) < fraction, "", columns[name].astype(str))
    return columns


def write_table(path: Path, columns: dict[str, np.ndarray], omitted_name: str) -> None:
    names = [name for name in columns if name != omitted_name]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([names, *zip(*(columns[name] for name in names), strict=True)])


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    write_table(Path("cohort.csv"), simulate_admissions(1000, 1, rng), "true_risk")
    write_table(Path("new.csv"), simulate_admissions(400, 1001, rng), "outcome")
