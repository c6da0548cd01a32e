"""The `sklearn` family: any estimator with the scikit-learn interface."""
