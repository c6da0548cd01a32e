"""The Textual application: a front end to `hpcval.batch` that fits no models in its own process."""
