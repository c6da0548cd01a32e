"""The command lines and file formats of LIBSVM and piSVM."""
