/* The derivatives of the losses. The line search needs no loss values, and so no logarithms. */
#pragma once
#include "glm_kernels.h"
#include "simd_vector.h"

typedef uint64_t double_bits __attribute__((vector_size(4 * LANES)));

/* exp(x), with x clipped to [-300, 300] so that products neither overflow nor become subnormal. */
INLINE doubles exp_doubles(doubles x) {
    x = -max_doubles(-max_doubles(x, splat_double(-300)), splat_double(-300));
    /* x = k ln 2 + r. The addition leaves the integer k in the low bits of `shifted`. */
    doubles shifted = x * 0x1.71547652b82fep0 + 0x1.8p52, k = shifted - 0x1.8p52;
    doubles r = (x - k * 0x1.62e42feep-1) - k * 0x1.a39ef35793c76p-33;
    static const double taylor[] = {1. / 479001600, 1. / 39916800, 1. / 3628800, 1. / 362880,
                                    1. / 40320,     1. / 5040,     1. / 720,     1. / 120,
                                    1. / 24,        1. / 6,        1. / 2,       1.};
    doubles squared = r * r, even = splat_double(taylor[0]), odd = splat_double(taylor[1]);
    UNROLLED for (int index = 2; index < 12; index += 2) {
        even = mul_add_doubles(even, squared, splat_double(taylor[index]));
        odd = mul_add_doubles(odd, squared, splat_double(taylor[index + 1]));
    }
    doubles power = mul_add_doubles(mul_add_doubles(even, r, odd), r, splat_double(1));
    return (doubles)((double_bits)power + ((double_bits)shifted << 52));
}

static void evaluate_softmax(const Loss *loss, const LossState *state) {
    size_t length = loss->length, size = length * loss->output_count;
    for (size_t i = 0; i < length; i += DOUBLE_LANES) {
        doubles maxima = load_doubles(state->predictor + i), sums = {0};
        for (size_t index = i + length; index < size; index += length)
            maxima = max_doubles(maxima, load_doubles(state->predictor + index));
        for (size_t index = i; index < size; index += length) {
            doubles powers = exp_doubles(load_doubles(state->predictor + index) - maxima);
            store_doubles(state->curvature + index, powers);
            sums += powers;
        }
        doubles inverses = 1 / sums, weights = load_doubles(loss->weights + i);
        for (size_t index = i; index < size; index += length) {
            doubles means = load_doubles(state->curvature + index) * inverses;
            store_doubles(state->curvature + index, means);
            store_doubles(state->residuals + index, weights * (means - load_doubles(loss->targets + index)));
        }
    }
}

static void evaluate_loss(const Loss *loss, const double *origin, double step_size, const double *direction,
                          const LossState *state) {
    size_t length = loss->length;
    for (size_t i = 0; i < length * loss->output_count; i += DOUBLE_LANES)
        store_doubles(state->predictor + i,
                      load_doubles(origin + i) + step_size * load_doubles(direction + i));
    if (loss->kind == GLM_SOFTMAX) {
        evaluate_softmax(loss, state);
        return;
    }
    for (size_t i = 0; i < length; i += DOUBLE_LANES) {
        doubles means = load_doubles(state->predictor + i), variances = splat_double(1);
        if (loss->kind == GLM_POISSON) {
            means = variances = exp_doubles(means);
        } else if (loss->kind == GLM_LOGISTIC) {
            doubles odds = exp_doubles(means), complements = 1 / (1 + odds);
            means = odds * complements;
            variances = means * complements;
        }
        doubles weights = load_doubles(loss->weights + i);
        store_doubles(state->residuals + i, weights * (means - load_doubles(loss->targets + i)));
        store_doubles(state->curvature + i, weights * variances);
    }
}

static void multiply_curvature(const Loss *loss, const double *curvature, const double *vector,
                               double *product) {
    size_t length = loss->length, size = length * loss->output_count;
    for (size_t i = 0; i < length; i += DOUBLE_LANES) {
        if (loss->kind != GLM_SOFTMAX) {
            store_doubles(product + i, load_doubles(curvature + i) * load_doubles(vector + i));
            continue;
        }
        doubles means = {0}, weights = load_doubles(loss->weights + i);
        for (size_t index = i; index < size; index += length)
            means = mul_add_doubles(load_doubles(curvature + index), load_doubles(vector + index), means);
        for (size_t index = i; index < size; index += length)
            store_doubles(product + index,
                          weights * load_doubles(curvature + index) * (load_doubles(vector + index) - means));
    }
}
