"""What a run has produced: predictions, final models and the test-set log."""
