/* SIMD kernels for the linear kernel, which needs no kernel rows: K * deltas = X (X' * deltas). They read the
 * unrounded points, so the KKT conditions are checked in double precision even for badly scaled features. */
#include "simd.h"
#include "simd_vector.h"

INLINE void add_scaled_point(const svm_points *points, size_t point_index, double scale, double *restrict w) {
    if (points->indptr) {
        for (int64_t s = points->indptr[point_index]; s < points->indptr[point_index + 1]; s++)
            w[points->indices[s]] += scale * points->exact_values[s];
        return;
    }
    const double *x = points->exact_values + point_index * points->feature_count;
    for (int k = 0; k < points->feature_count; k++)
        w[k] += scale * x[k];
}

INLINE double compute_point_dot(const svm_points *points, size_t point_index, const double *w) {
    double sum = 0;
    if (points->indptr) {
        for (int64_t s = points->indptr[point_index]; s < points->indptr[point_index + 1]; s++)
            sum += w[points->indices[s]] * points->exact_values[s];
        return sum;
    }
    const double *x = points->exact_values + point_index * points->feature_count;
    doubles sums = {0};
    int k = 0;
    for (; k + DOUBLE_LANES <= points->feature_count; k += DOUBLE_LANES)
        sums = mul_add_doubles(load_doubles(x + k), load_doubles(w + k), sums);
    for (; k < points->feature_count; k++)
        sum += x[k] * w[k];
    return sum + reduce_add_doubles(sums);
}

/* Set w to the sum of coefficients[r] times point point_indices[r]. */
static void compute_primal_weights(const svm_points *points, int point_count, const int32_t *point_indices,
                                   const double *coefficients, double *w) {
    memset(w, 0, points->feature_count * sizeof *w);
    for (int r = 0; r < point_count; r++)
        add_scaled_point(points, point_indices[r], coefficients[r], w);
}

/* Add the dot product of w and point point_indices[c] to outputs[c]. */
static void add_projections(const svm_points *points, int point_count, const int32_t *point_indices,
                            const double *w, double *outputs) {
    for (int c = 0; c < point_count; c++)
        outputs[c] += compute_point_dot(points, point_indices[c], w);
}
