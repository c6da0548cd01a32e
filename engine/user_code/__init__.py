"""Code that a run file names by import path: finding it, hashing it and importing it."""
