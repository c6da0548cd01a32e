/* As C increases, most dual coefficients stay zero, stay constant, or scale with their bound. Each model's
 * sum is therefore computed as a multiple of the previous model's sum, plus the few terms that differ. */
#include "expansion.h"
#include "simd.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

static double find_max_abs(const double *values, int length) {
    double max_abs = 0;
    for (int k = 0; k < length; k++)
        max_abs = fabs(values[k]) > max_abs ? fabs(values[k]) : max_abs;
    return max_abs;
}

static double compute_residual(double current, double carried) {
    return fabs(current - carried) > 1e-15 * fabs(current) ? current - carried : 0;
}

/* Return the multiple of `previous` that leaves fewer terms: the ratio of the two bounds, or zero. */
static double select_carry_factor(const double *current, const double *previous, int length) {
    double carry_factor = find_max_abs(current, length) / find_max_abs(previous, length);
    int saved_term_count = 0;
    for (int k = 0; k < length; k++)
        saved_term_count +=
            (current[k] != 0) - (compute_residual(current[k], carry_factor * previous[k]) != 0);
    return saved_term_count > 0 && carry_factor < 1e6 ? carry_factor : 0;
}

svm_expansion *svm_expansion_create(int model_count, int coef_row_count, int vector_count,
                                    const double *coefficients, int64_t stride) {
    size_t sum_count = (size_t)model_count * coef_row_count, max_term_count = sum_count * vector_count + 1;
    svm_expansion *expansion = malloc(sizeof *expansion);
    if (!expansion)
        return NULL;
    *expansion = (svm_expansion){
        .model_count = model_count,
        .coef_row_count = coef_row_count,
        .vector_count = vector_count,
        .carry_factors = malloc((sum_count + 1) * sizeof(double)),
        .term_ends = malloc((sum_count + 1) * sizeof(size_t)),
        .weights = malloc(max_term_count * sizeof(double)),
        .vector_indices = malloc(max_term_count * sizeof(int32_t)),
        .used_mask = calloc(vector_count + 1, sizeof(bool)),
    };
    if (!expansion->carry_factors || !expansion->term_ends || !expansion->weights ||
        !expansion->vector_indices || !expansion->used_mask) {
        svm_expansion_destroy(expansion);
        return NULL;
    }
    size_t term_count = 0;
    for (size_t sum_index = 0; sum_index < sum_count; sum_index++) {
        size_t model = sum_index % model_count, coef_row = sum_index / model_count;
        const double *current = coefficients + (model * coef_row_count + coef_row) * stride;
        const double *previous = model ? current - coef_row_count * stride : current;
        bool is_unchanged = model && !memcmp(current, previous, vector_count * sizeof *current);
        double carry_factor = expansion->carry_factors[sum_index] =
            is_unchanged ? 1
            : model      ? select_carry_factor(current, previous, vector_count)
                         : 0;
        for (int k = 0; !is_unchanged && k < vector_count; k++) {
            double weight = expansion->weights[term_count] =
                compute_residual(current[k], carry_factor * previous[k]);
            expansion->vector_indices[term_count] = k;
            term_count += weight != 0;
        }
        expansion->term_ends[sum_index] = term_count;
    }
    for (size_t t = 0; t < term_count; t++)
        expansion->used_mask[expansion->vector_indices[t]] = true;
    return expansion;
}

void svm_expansion_destroy(svm_expansion *expansion) {
    free(expansion->carry_factors);
    free(expansion->term_ends);
    free(expansion->weights);
    free(expansion->vector_indices);
    free(expansion->used_mask);
    free(expansion);
}

void svm_compute_distances(int instruction_set, int feature_count, int vector_count, const float *vectors,
                           int sample_count, const float *panels, float *distances) {
    get_simd_kernels(instruction_set)
        ->compute_strip_distances(feature_count, vector_count, vectors, sample_count, panels, distances);
}

int svm_expansion_evaluate(const svm_expansion *expansion, int instruction_set, const svm_kernel *kernel,
                           int sample_count, const void *pairwise_values, int is_single_precision,
                           double *sums) {
    size_t length =
        (size_t)expansion->vector_count * round_up(sample_count, SVM_PANEL_WIDTH) + SVM_PANEL_WIDTH;
    double *kernel_values = aligned_alloc(64, length * sizeof *kernel_values);
    if (!kernel_values)
        return SVM_NO_MEMORY;
    get_simd_kernels(instruction_set)
        ->evaluate_expansion(expansion, kernel, sample_count, pairwise_values, is_single_precision,
                             kernel_values, sums);
    free(kernel_values);
    return SVM_DONE;
}
