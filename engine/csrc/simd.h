/* The table of SIMD kernels, which are compiled once for each instruction set. Array lengths are padded. */
#pragma once
#include "cholesky.h"
#include "expansion.h"
#include "subproblem.h"

typedef struct SimdKernels {
    /* simd_kernel_rows.h */
    void (*compute_pairwise_rows)(const PackedPoints *columns, int row_count, const int32_t *point_indices,
                                  float *const *out);
    void (*apply_kernel)(const svm_kernel *kernel, const float *source, const float *next_source,
                         float *destination, int length);
    void (*plan_gather)(const int32_t *indices, int index_count, GatherPlan *plan);
    void (*gather_by_plan)(const GatherPlan *plan, const float *source, float *destination);
    void (*accumulate_rows)(const float *const *rows, const double *weights, int length, double *outputs);
    /* simd_smo.h */
    int (*run_smo)(Subproblem *subproblem, float tolerance, int max_iter);
    /* simd_kkt.h */
    bool (*check_kkt_conditions)(const Iterate *iterate, VariableGroup *group);
    /* simd_newton.h */
    const CholeskyKernels *cholesky_floats, *cholesky_doubles;
    double (*compute_dot)(const double *x, const double *y, int length);
    void (*add_scaled)(double scale, const double *x, int length, double *y);
    /* simd_linear.h */
    void (*compute_primal_weights)(const svm_points *points, int point_count, const int32_t *point_indices,
                                   const double *coefficients, double *w);
    void (*add_projections)(const svm_points *points, int point_count, const int32_t *point_indices,
                            const double *w, double *outputs);
    /* simd_expansion.h */
    void (*compute_strip_distances)(size_t feature_count, int vector_count, const float *vectors,
                                    int sample_count, const float *panels, float *distances);
    void (*evaluate_expansion)(const svm_expansion *expansion, const svm_kernel *kernel, int sample_count,
                               const void *pairwise_values, bool is_single_precision, double *kernel_values,
                               double *sums);
} SimdKernels;

extern const SimdKernels simd_baseline, simd_avx2, simd_avx512;

const SimdKernels *get_simd_kernels(int instruction_set);
