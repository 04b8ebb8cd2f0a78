import argparse
import os

import joblib
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def model_fn(model_dir):
    return joblib.load(os.path.join(model_dir, "model.joblib"))


def read(channel):
    wines = pd.read_csv(os.path.join(os.environ[f"SM_CHANNEL_{channel}"], "wines.csv"))
    return wines.drop(columns="target").values, wines["target"].values


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--strength", type=float)
    strength = parser.parse_args().strength
    model = make_pipeline(StandardScaler(), LogisticRegression(C=1 / strength)).fit(*read("TRAIN"))
    print(f"accuracy={model.score(*read('VALIDATION')):.4f}")
    joblib.dump(model, os.path.join(os.environ["SM_MODEL_DIR"], "model.joblib"))
