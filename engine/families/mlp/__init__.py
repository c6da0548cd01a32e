"""The `mlp` family: a multilayer perceptron in NumPy."""
