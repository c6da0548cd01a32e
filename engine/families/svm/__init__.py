"""Support vector machines: the Python layer over the C core in engine/csrc."""
