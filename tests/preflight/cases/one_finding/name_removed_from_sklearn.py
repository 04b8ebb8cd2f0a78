"""scikit-learn 0.23 removed sklearn.externals.joblib."""

# /// job
# image = "sagemaker-scikit-learn:0.23-1-cpu-py3"
# ///

from sklearn.externals import joblib  # finds: error version-mismatch
