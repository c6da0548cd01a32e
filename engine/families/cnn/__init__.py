"""The `cnn` family. Only `learner`, `modules`, `tangent` and `devices` import PyTorch, on first use."""
