/* SIMD kernels for Newton's method. Lengths are multiples of BLOCK_SIZE. */
#include "simd.h"
#include "simd_vector.h"

#define real float
#define reals floats
#define TYPED(name) name##_floats
#include "simd_cholesky.h"

#define real double
#define reals doubles
#define TYPED(name) name##_doubles
#include "simd_cholesky.h"

static double compute_dot(const double *x, const double *y, int length) {
    doubles sums[BLOCK_SIZE / DOUBLE_LANES] = {0};
    for (int k = 0; k < length; k += BLOCK_SIZE) {
        UNROLLED for (int c = 0; c < BLOCK_SIZE / DOUBLE_LANES; c++) sums[c] = mul_add_doubles(
            load_doubles(x + k + c * DOUBLE_LANES), load_doubles(y + k + c * DOUBLE_LANES), sums[c]);
    }
    UNROLLED for (int c = 1; c < BLOCK_SIZE / DOUBLE_LANES; c++) sums[0] += sums[c];
    return reduce_add_doubles(sums[0]);
}

static void add_scaled(double scale, const double *x, int length, double *y) {
    for (int k = 0; k < length; k += DOUBLE_LANES)
        store_doubles(y + k, mul_add_doubles(splat_double(scale), load_doubles(x + k), load_doubles(y + k)));
}
