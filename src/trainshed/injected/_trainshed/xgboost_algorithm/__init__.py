"""The XGBoost algorithm that AWS's image runs when a job has no script."""
