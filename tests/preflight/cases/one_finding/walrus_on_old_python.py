"""The image's Python 3.7 has no assignment expressions."""

# /// job
# image = "sagemaker-scikit-learn:0.23-1-cpu-py3"
# ///

print(n := 1)  # finds: error version-mismatch
