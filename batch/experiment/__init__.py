"""What a run evaluates: candidates, the test split, folds and the plan that holds them."""
