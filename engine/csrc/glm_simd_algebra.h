/* Vector operations in double precision. */
#pragma once
#include "glm_kernels.h"
#include "simd_vector.h"
#include <math.h>

static double dot(const double *x, const double *y, size_t length) {
    doubles sums[4] = {{0}};
    size_t i = 0;
    for (; i + 4 * DOUBLE_LANES <= length; i += 4 * DOUBLE_LANES)
        UNROLLED for (int k = 0; k < 4; k++) {
            size_t offset = i + k * DOUBLE_LANES;
            sums[k] = mul_add_doubles(load_doubles(x + offset), load_doubles(y + offset), sums[k]);
        }
    for (; i + DOUBLE_LANES <= length; i += DOUBLE_LANES)
        sums[0] = mul_add_doubles(load_doubles(x + i), load_doubles(y + i), sums[0]);
    double tail = 0;
    for (; i < length; i++)
        tail += x[i] * y[i];
    return reduce_add_doubles((sums[0] + sums[1]) + (sums[2] + sums[3])) + tail;
}

static void dot_batch(const double *x, const double *const *y, size_t length, double *results) {
    doubles sums[BATCH_SIZE][2] = {{{0}}};
    size_t end = length - length % (2 * DOUBLE_LANES);
    for (size_t i = 0; i < end; i += 2 * DOUBLE_LANES)
        UNROLLED for (int half = 0; half < 2; half++) {
            size_t offset = i + half * DOUBLE_LANES;
            doubles values = load_doubles(x + offset);
            UNROLLED for (int k = 0; k < BATCH_SIZE; k++) {
                sums[k][half] = mul_add_doubles(values, load_doubles(y[k] + offset), sums[k][half]);
            }
        }
    double totals[BATCH_SIZE];
    UNROLLED for (int k = 0; k < BATCH_SIZE; k++) totals[k] = reduce_add_doubles(sums[k][0] + sums[k][1]);
    for (size_t i = end; i < length; i++)
        UNROLLED for (int k = 0; k < BATCH_SIZE; k++) totals[k] += x[i] * y[k][i];
    memcpy(results, totals, sizeof totals);
}

static void add_scaled(double scale, const double *restrict x, size_t length, double *restrict y) {
    for (size_t i = 0; i < length; i++)
        y[i] += scale * x[i];
}

static void add_scaled_batch(const double *scales, const double *const *x, size_t length,
                             double *restrict y) {
    const double *a = x[0], *b = x[1], *c = x[2], *d = x[3];
    for (size_t i = 0; i < length; i++)
        y[i] += (scales[0] * a[i] + scales[1] * b[i]) + (scales[2] * c[i] + scales[3] * d[i]);
}

static double max_abs(const double *x, size_t padded_length) {
    doubles maxima = {0};
    for (size_t i = 0; i < padded_length; i += DOUBLE_LANES) {
        doubles values = load_doubles(x + i);
        maxima = max_doubles(maxima, max_doubles(values, -values));
    }
    double maximum = 0;
    for (int lane = 0; lane < DOUBLE_LANES; lane++)
        maximum = maxima[lane] > maximum ? maxima[lane] : maximum;
    return maximum;
}

static double assign_scaled(double scale, const double *x, size_t padded_length, double *y) {
    doubles sums = {0};
    for (size_t i = 0; i < padded_length; i += DOUBLE_LANES) {
        doubles values = scale * load_doubles(x + i), differences = values - load_doubles(y + i);
        store_doubles(y + i, values);
        sums += differences * differences;
    }
    return sqrt(reduce_add_doubles(sums));
}

/* The rows are interleaved because each one is a chain of dependent operations. */
static void rotate_batch(const double *rotations, int count, double *const *rows, double *carries) {
    double state[BATCH_SIZE];
    memcpy(state, carries, sizeof state);
    for (int j = 0; j < count; j++) {
        double cosine = rotations[2 * j], sine = rotations[2 * j + 1];
        UNROLLED for (int k = 0; k < BATCH_SIZE; k++) {
            double next = rows[k][j + 1];
            rows[k][j] = cosine * state[k] + sine * next;
            state[k] = cosine * next - sine * state[k];
        }
    }
    memcpy(carries, state, sizeof state);
}
