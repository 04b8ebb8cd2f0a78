"""Drops the rows with gaps, and splits the rest."""

import pandas as pd

ROOT = "/opt/ml/processing"

wines = pd.read_csv(f"{ROOT}/raw/wines.csv").dropna().sample(frac=1, random_state=0)
held_out = len(wines) // 4
wines[held_out:].to_csv(f"{ROOT}/train/wines.csv", index=False)
wines[:held_out].to_csv(f"{ROOT}/validation/wines.csv", index=False)
wines[:held_out].to_csv(f"{ROOT}/batch/wines.csv", index=False, header=False)
print(f"kept {len(wines)} rows")
