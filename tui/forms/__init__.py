"""Forms generated from the declarations of the run file and of the model families."""
