"""Write MNIST-1D (Greydanus and Kobak 2024) and two clusters as CSV files beside this script, offline."""

from pathlib import Path

import numpy as np
from mnist1d.data import make_dataset

data = make_dataset()
header = ",".join(["digit", *(f"x{index}" for index in range(40))])
for name, x, y in (
    ("train", data["x"], data["y"]),
    ("test", data["x_test"], data["y_test"]),
    ("few", data["x"][:200], data["y"][:200]),
):
    path = Path(__file__).with_name(f"mnist1d-{name}.csv")
    np.savetxt(path, np.column_stack([y, x]), "%.8g", ",", header=header, comments="")
    print(f"{path.name}: {len(y):,} rows")

# Two Gaussian clusters whose centres are four standard deviations apart.
cluster = np.arange(1040) % 2
x = np.random.default_rng(0).normal(size=(1040, 50)) + (4 * cluster[:, None] - 2) / np.sqrt(50)
header = ",".join(f"x{index}" for index in range(50))
for name, table, table_header in (
    ("clusters", np.column_stack([cluster, x])[:40], f"cluster,{header}"),
    ("clusters-unlabelled", x[40:], header),
):
    path = Path(__file__).with_name(f"{name}.csv")
    np.savetxt(path, table, "%.8g", ",", header=table_header, comments="")
    print(f"{path.name}: {len(table):,} rows")
