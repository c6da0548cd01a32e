/* SIMD kernels for prediction, in double precision as in LIBSVM, or from single-precision RBF distances. */
#include "simd.h"
#include "simd_kernel_rows.h"
#include "simd_vector.h"

typedef int64_t longs __attribute__((vector_size(4 * LANES)));

/* Return exp(x) - offset, for x < 700. x is clamped at -200 to avoid denormal numbers. */
INLINE doubles compute_exp_minus(doubles x, double offset) {
    const double rounding_constant = 6755399441055744.0 + 1023;
    x = max_doubles(x, splat_double(-200));
    doubles shifted = mul_add_doubles(x, splat_double(1.4426950408889634), splat_double(rounding_constant));
    doubles r = mul_add_doubles(shifted - rounding_constant, splat_double(-6.93147180369123816490e-1), x);
    r = mul_add_doubles(shifted - rounding_constant, splat_double(-1.90821492927058770002e-10), r);
    double term = 1.0 / 479001600;
    doubles series = splat_double(term);
    UNROLLED for (int order = 12; order > 1; order--) series =
        mul_add_doubles(series, r, splat_double(term *= order));
    doubles power = (doubles)(((longs)shifted & 2047) << 52);
    return mul_add_doubles(power, series * r, power - offset);
}

INLINE doubles evaluate_kernel(const svm_kernel *kernel, int kernel_type, doubles pairwise_value) {
    if (kernel_type == SVM_RBF)
        return compute_exp_minus(max_doubles(splat_double(0), pairwise_value) * -kernel->gamma, 0);
    doubles base = pairwise_value * kernel->gamma + kernel->coef0, result = splat_double(1);
    if (kernel_type == SVM_SIGMOID) {
        doubles exp_minus_one = compute_exp_minus(-max_doubles(-2 * base, splat_double(-60)), 1);
        return exp_minus_one / (exp_minus_one + 2);
    }
    if (kernel_type != SVM_POLYNOMIAL)
        return pairwise_value;
    for (int degree = kernel->degree; degree; degree >>= 1, base *= base)
        if (degree & 1)
            result *= base;
    return result;
}

/* Fill `kernel_values`, of shape (strip_count, vector_count, STRIP_WIDTH). */
INLINE void compute_kernel_values(const svm_expansion *expansion, const svm_kernel *kernel, int kernel_type,
                                  int sample_count, const double *pairwise_values,
                                  double *restrict kernel_values) {
    for (size_t k = 0; k < (size_t)expansion->vector_count; k++)
        for (int begin = 0; expansion->used_mask[k] && begin < sample_count; begin += STRIP_WIDTH) {
            const double *source = pairwise_values + k * sample_count + begin;
            double *destination = kernel_values + (size_t)begin * expansion->vector_count + k * STRIP_WIDTH;
            if (sample_count - begin < STRIP_WIDTH)
                source = memcpy(memset(destination, 0, STRIP_WIDTH * sizeof *destination), source,
                                (sample_count - begin) * sizeof *destination);
            doubles results[ACCUMULATOR_COUNT];
            UNROLLED for (int c = 0; c < ACCUMULATOR_COUNT; c++) results[c] =
                evaluate_kernel(kernel, kernel_type, load_doubles(source + c * DOUBLE_LANES));
            UNROLLED for (int c = 0; c < ACCUMULATOR_COUNT; c++)
                store_doubles(destination + c * DOUBLE_LANES, results[c]);
        }
}

/* Write the squared distances, with shape (strip_count, vector_count, STRIP_WIDTH). */
static void compute_strip_distances(size_t feature_count, int vector_count, const float *vectors,
                                    int sample_count, const float *panels, float *distances) {
    for (size_t column = 0; column < (size_t)round_up(sample_count, STRIP_WIDTH);
         column += TILE_VECTORS * LANES)
        for (int first_row = 0; first_row < vector_count; first_row += TILE_ROWS) {
            const float *x[TILE_ROWS];
            float *out[TILE_ROWS];
            UNROLLED for (int r = 0; r < TILE_ROWS; r++) {
                size_t row = min_int(first_row + r, vector_count - 1);
                x[r] = vectors + row * feature_count;
                out[r] = distances + (column / STRIP_WIDTH * vector_count + row) * STRIP_WIDTH;
            }
            compute_pairwise_tile(x, get_dense_column(panels, feature_count, column), feature_count, true,
                                  out, column % STRIP_WIDTH);
        }
}

/* Fill one strip of RBF values. Their two terms are added in double precision, which keeps the relative
 * accuracy of both K and 1 - K. */
INLINE void compute_rbf_strip(const svm_expansion *expansion, double gamma, const float *distances,
                              double *restrict kernel_values) {
    floats exponent_scale = splat_float(-LOG2_E * gamma);
    for (size_t k = 0; k < (size_t)expansion->vector_count; k++) {
        if (!expansion->used_mask[k])
            continue;
        UNROLLED for (size_t c = k * STRIP_WIDTH; c < (k + 1) * STRIP_WIDTH; c += LANES) {
            Exp2Factors factors =
                factorise_exp2(max_floats(load_floats(distances + c) * exponent_scale, splat_float(-100)));
            UNROLLED for (int half = 0; half < 2; half++) {
                doubles power = widen_half(factors.power, half);
                store_doubles(kernel_values + c + half * DOUBLE_LANES,
                              mul_add_doubles(power, widen_half(factors.fraction, half), power));
            }
        }
    }
}

INLINE void add_strip_sums(const svm_expansion *expansion, const double *kernel_values, int strip_width,
                           size_t sample_count, double *sums) {
    doubles accumulators[ACCUMULATOR_COUNT] = {0};
    size_t sum_index = 0, t = 0;
    for (size_t coef_row = 0; coef_row < (size_t)expansion->coef_row_count; coef_row++)
        for (size_t model = 0; model < (size_t)expansion->model_count; model++, sum_index++) {
            double carry_factor = expansion->carry_factors[sum_index], strip[STRIP_WIDTH];
            UNROLLED for (int c = 0; c < ACCUMULATOR_COUNT; c++) accumulators[c] =
                carry_factor != 0 ? accumulators[c] * carry_factor : (doubles){0};
            for (; t < expansion->term_ends[sum_index]; t++) {
                const double *row = kernel_values + expansion->vector_indices[t] * STRIP_WIDTH;
                UNROLLED for (int c = 0; c < ACCUMULATOR_COUNT; c++) accumulators[c] =
                    mul_add_doubles(splat_double(expansion->weights[t]), load_doubles(row + c * DOUBLE_LANES),
                                    accumulators[c]);
            }
            double *destination = sums + (model * expansion->coef_row_count + coef_row) * sample_count;
            UNROLLED for (int c = 0; c < ACCUMULATOR_COUNT; c++)
                store_doubles(strip + c * DOUBLE_LANES, accumulators[c]);
            for (int s = 0; s < strip_width; s++)
                destination[s] += strip[s];
        }
}

static void evaluate_expansion(const svm_expansion *expansion, const svm_kernel *kernel, int sample_count,
                               const void *pairwise_values, bool is_single_precision, double *kernel_values,
                               double *sums) {
    if (!is_single_precision && kernel->type == SVM_RBF)
        compute_kernel_values(expansion, kernel, SVM_RBF, sample_count, pairwise_values, kernel_values);
    else if (!is_single_precision)
        compute_kernel_values(expansion, kernel, kernel->type, sample_count, pairwise_values, kernel_values);
    for (int begin = 0; begin < sample_count; begin += STRIP_WIDTH) {
        size_t offset = (size_t)begin * expansion->vector_count;
        double *strip = is_single_precision ? kernel_values : kernel_values + offset;
        if (is_single_precision)
            compute_rbf_strip(expansion, kernel->gamma, (const float *)pairwise_values + offset, strip);
        if (sample_count - begin >= STRIP_WIDTH)
            add_strip_sums(expansion, strip, STRIP_WIDTH, sample_count, sums + begin);
        else
            add_strip_sums(expansion, strip, sample_count - begin, sample_count, sums + begin);
    }
}
