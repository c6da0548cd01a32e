"""Precomputed kernels in LIBSVM's layout: each row is its serial number followed by its kernel values.

Column s holds the kernel value with the row whose serial number is s. Because each row carries its serial
number, any subset of the rows is a complete problem.
"""

import numpy as np

from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array, Matrix, dense


def get_serial_numbers(x: Matrix) -> Array:
    """Return the first column of `x` as integers. Raise InputError unless each is a valid column index."""
    serial_numbers: Array = dense(x[:, :1]).ravel()
    invalid_mask = (
        (serial_numbers != np.floor(serial_numbers)) | (serial_numbers < 1) | (serial_numbers >= x.shape[1])
    )
    if invalid_mask.any():
        raise InputError(
            f'kernel = "precomputed", but a row starts with {serial_numbers[invalid_mask][0]:g}; start '
            f"each row with its serial number, from 1 to {x.shape[1] - 1} (index 0 in LIBSVM text), "
            "followed by its kernel values"
        )
    return serial_numbers.astype(np.intp)


def select_kernel_columns(x: Matrix, serial_numbers: Array) -> Array:
    """Return the kernel values between the rows of `x` and the rows with `serial_numbers`."""
    if len(serial_numbers) and serial_numbers.max() >= x.shape[1]:
        raise InputError(
            f"the rows have {x.shape[1] - 1} precomputed kernel values, but the model needs serial number "
            f"{serial_numbers.max()}; provide one kernel value for every training row"
        )
    return dense(x[:, serial_numbers])
