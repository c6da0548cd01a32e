"""Computing a plan: evaluation, refit, test-set evaluation, prediction and resource estimates."""
