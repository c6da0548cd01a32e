"""Code shared by several model families: bagging, staged fits, early stopping and training curves."""
