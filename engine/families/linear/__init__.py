"""The `linear` family: penalised least squares and logistic regression on polynomial terms."""
