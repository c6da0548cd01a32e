"""What the neural families share: augmentation, losses, the epoch loop, checkpoints and ensembles."""
