/* SIMD kernels that compute, gather and accumulate kernel rows. Each value results from the same operations
 * in the same order wherever it is in a block, so caching never changes a result. */
#pragma once
#include "simd.h"
#include "simd_vector.h"

enum { TILE_VECTORS = LANES == 16 ? 4 : 2 }; /* vectors per tile row, limited by the register count */
enum {
    BLOCK_VALUE_COUNT = 4096
}; /* packed values that stay in the first-level cache while all rows use them */

INLINE const float *get_sparse_column(const PackedPoints *columns, size_t column) {
    return columns->values + (column - column % SVM_PANEL_WIDTH) * columns->points->feature_count +
           column % SVM_PANEL_WIDTH;
}

/* Return the first feature of a column in dense panels. Its other features follow at steps of MAX_LANES. */
INLINE const float *get_dense_column(const float *panels, size_t feature_count, size_t column) {
    return panels + (column - column % MAX_LANES) * feature_count + column % MAX_LANES;
}

/* Distances are computed from differences: |x|^2 + |z|^2 - 2 x.z would cancel in single precision. */
INLINE void compute_pairwise_tile(const float *const *x, const float *z, size_t feature_count,
                                  bool uses_distance, float *const *out, size_t column) {
    floats sums[TILE_ROWS][TILE_VECTORS] = {0};
    for (size_t k = 0; k < feature_count; k++) {
        UNROLLED for (int r = 0; r < TILE_ROWS; r++) {
            UNROLLED for (int c = 0; c < TILE_VECTORS; c++) {
                floats a = splat_float(x[r][k]),
                       b = load_floats(get_dense_column(z, feature_count, c * LANES) + k * MAX_LANES);
                sums[r][c] = uses_distance ? mul_add_floats(a - b, a - b, sums[r][c])
                                           : mul_add_floats(a, b, sums[r][c]);
            }
        }
    }
    UNROLLED for (int r = 0; r < TILE_ROWS; r++) {
        UNROLLED for (int c = 0; c < TILE_VECTORS; c++) store_floats(out[r] + column + c * LANES, sums[r][c]);
    }
}

/* Sparse points against panels. Double precision compensates for cancellation in the dot products. */
static void compute_sparse_pairwise_rows(const PackedPoints *columns, int row_count,
                                         const int32_t *point_indices, float *const *out) {
    const svm_points *points = columns->points;
    for (int column = 0; column < columns->padded_count && !*points->cancel_flag; column += STRIP_WIDTH) {
        const float *panel = get_sparse_column(columns, column);
        const float *next_panel = get_sparse_column(columns, column + STRIP_WIDTH);
        for (int r = 0; r < row_count; r++) {
            /* Access within a panel is irregular, so the hardware would not prefetch the next panel. */
            for (size_t k = r; k < (size_t)points->feature_count; k += row_count)
                for (int c = 0; c < STRIP_WIDTH; c += MAX_LANES)
                    __builtin_prefetch(next_panel + k * SVM_PANEL_WIDTH + c, 0, 2);
            doubles sums[ACCUMULATOR_COUNT] = {0};
            for (int64_t s = points->indptr[point_indices[r]]; s < points->indptr[point_indices[r] + 1];
                 s++) {
                const float *z = panel + (size_t)points->indices[s] * SVM_PANEL_WIDTH;
                UNROLLED for (int c = 0; c < ACCUMULATOR_COUNT; c++) sums[c] = mul_add_doubles(
                    splat_double(points->values[s]), load_widened(z + c * DOUBLE_LANES), sums[c]);
            }
            UNROLLED for (int c = 0; c < ACCUMULATOR_COUNT; c++) {
                doubles norm_sums = points->squared_norms[point_indices[r]] +
                                    load_doubles(columns->squared_norms + column + c * DOUBLE_LANES);
                doubles distances = max_doubles(norm_sums - 2 * sums[c], splat_double(0));
                store_narrowed(out[r] + column + c * DOUBLE_LANES,
                               points->uses_distance ? distances : sums[c]);
            }
        }
    }
}

static void compute_pairwise_rows(const PackedPoints *columns, int row_count, const int32_t *point_indices,
                                  float *const *out) {
    const svm_points *points = columns->points;
    size_t feature_count = points->feature_count;
    if (points->indptr) {
        compute_sparse_pairwise_rows(columns, row_count, point_indices, out);
        return;
    }
    int block_width = round_up(BLOCK_VALUE_COUNT / (feature_count + 1) + 1, TILE_VECTORS * LANES);
    for (int begin = 0; begin < columns->padded_count && !*points->cancel_flag; begin += block_width)
        for (int first_row = 0; first_row < row_count; first_row += TILE_ROWS) {
            const float *x[TILE_ROWS], *panels = columns->values;
            float *tile_rows[TILE_ROWS];
            for (int r = 0; r < TILE_ROWS; r++) {
                int row = min_int(first_row + r, row_count - 1);
                x[r] = points->values + point_indices[row] * feature_count;
                tile_rows[r] = out[row];
            }
            size_t end = min_int(begin + block_width, columns->padded_count);
            for (size_t column = begin; column < end; column += TILE_VECTORS * LANES) {
                const float *z = get_dense_column(panels, feature_count, column);
                if (points->uses_distance)
                    compute_pairwise_tile(x, z, feature_count, true, tile_rows, column);
                else
                    compute_pairwise_tile(x, z, feature_count, false, tile_rows, column);
            }
        }
}

#define LOG2_E 1.4426950408889634

/* 2^x = power * (1 + fraction), where power = 2^n and fraction = 2^r - 1 for x = n + r and |r| <= 1/2. */
typedef struct {
    floats power, fraction;
} Exp2Factors;

/* For |x| < 127. The polynomial is the minimax approximation of (2^r - 1) / r; its relative error is 1.1e-8.
 */
INLINE Exp2Factors factorise_exp2(floats x) {
    const float rounding_constant = 12582912.0f + 127; /* leaves n + exponent bias in the lowest bits */
    floats shifted = x + rounding_constant, r = x - (shifted - rounding_constant);
    floats series = mul_add_floats(r, splat_float(1.540351234e-4f), splat_float(1.339073548e-3f));
    series = mul_add_floats(series, r, splat_float(9.618237495e-3f));
    series = mul_add_floats(series, r, splat_float(5.550357434e-2f));
    series = mul_add_floats(series, r, splat_float(2.402264979e-1f));
    series = mul_add_floats(series, r, splat_float(6.931471879e-1f));
    return (Exp2Factors){(floats)((unsigned_ints)shifted << 23), series * r};
}

INLINE floats compute_exp2_minus_one(floats x) {
    Exp2Factors factors = factorise_exp2(max_floats(x, splat_float(-40)));
    return mul_add_floats(factors.power, factors.fraction, factors.power - 1);
}

INLINE floats compute_power(floats base, int degree) {
    floats result = degree & 1 ? base : splat_float(1);
    while (degree >>= 1) {
        base *= base;
        if (degree & 1)
            result *= base;
    }
    return result;
}

INLINE floats compute_tanh(floats x) {
    floats exp_minus_one = compute_exp2_minus_one(min_floats(x * (float)(2 * LOG2_E), splat_float(40)));
    return exp_minus_one / (exp_minus_one + 2);
}

/* Convert pairwise values to kernel values. For the linear kernel, -|x - z|^2 / 2 replaces x.z. They differ
 * by terms in x or z alone, which cancel in any step that preserves the sum of signed_alpha.
 * `next_source`, which a later call will convert, is prefetched meanwhile. */
static void apply_kernel(const svm_kernel *kernel, const float *source, const float *next_source,
                         float *destination, int length) {
    floats gamma = splat_float(kernel->gamma), coef0 = splat_float(kernel->coef0),
           exponent_scale = splat_float(-LOG2_E * kernel->gamma);
    int degree = kernel->degree;
#define TRANSFORM(expression)                                                                                \
    for (int k = 0; k < length; k += LANES) {                                                                \
        __builtin_prefetch(next_source + k);                                                                 \
        floats value = load_floats(source + k);                                                              \
        store_floats(destination + k, expression);                                                           \
    }
    switch (kernel->type) {
    case SVM_LINEAR:
        TRANSFORM(value * -0.5f)
        break;
    case SVM_POLYNOMIAL:
        TRANSFORM(compute_power(mul_add_floats(value, gamma, coef0), degree))
        break;
    case SVM_RBF:
        TRANSFORM(compute_exp2_minus_one(value * exponent_scale))
        break;
    case SVM_SIGMOID:
        TRANSFORM(compute_tanh(mul_add_floats(value, gamma, coef0)))
        break;
    default:
        memmove(destination, source, length * sizeof *destination);
    }
#undef TRANSFORM
}

static void plan_gather(const int32_t *indices, int index_count, GatherPlan *plan) {
    int shuffle_count = 0, source_offset = -LANES;
    for (int k = 0, destination_offset = 0; k < index_count; k++) {
        bool starts_shuffle =
            ((unsigned)(indices[k] - source_offset) >= LANES) | (k - destination_offset == LANES);
        shuffle_count += starts_shuffle;
        plan->source_offsets[shuffle_count - 1] = source_offset = starts_shuffle ? indices[k] : source_offset;
        plan->destination_offsets[shuffle_count - 1] = destination_offset =
            starts_shuffle ? k : destination_offset;
        plan->lane_indices[k] = indices[k] - source_offset;
    }
    plan->shuffle_count = shuffle_count;
}

/* Reads and writes up to one vector past the ends of `source` and `destination`. */
static void gather_by_plan(const GatherPlan *plan, const float *source, float *destination) {
    const GatherPlan local_plan = *plan;
    for (int k = 0; k < local_plan.shuffle_count; k++)
        store_floats(destination + local_plan.destination_offsets[k],
                     shuffle_floats(load_floats(source + local_plan.source_offsets[k]),
                                    local_plan.lane_indices + local_plan.destination_offsets[k]));
}

/* Add ROWS_PER_PASS weighted rows to `outputs` in double precision: at large C the terms nearly cancel. */
static void accumulate_rows(const float *const *rows, const double *weights, int length, double *outputs) {
    const float *row[ROWS_PER_PASS];
    doubles weight[ROWS_PER_PASS];
    UNROLLED for (int r = 0; r < ROWS_PER_PASS; r++) row[r] = rows[r], weight[r] = splat_double(weights[r]);
    for (int k = 0; k < length; k += LANES) {
        doubles low_sums = load_doubles(outputs + k), high_sums = load_doubles(outputs + k + DOUBLE_LANES);
        UNROLLED for (int r = 0; r < ROWS_PER_PASS; r++) {
            low_sums = mul_add_doubles(load_widened(row[r] + k), weight[r], low_sums);
            high_sums = mul_add_doubles(load_widened(row[r] + k + DOUBLE_LANES), weight[r], high_sums);
        }
        store_doubles(outputs + k, low_sums);
        store_doubles(outputs + k + DOUBLE_LANES, high_sums);
    }
}
