/* Public interface of the SVM core. The core has no global state, and the caller owns every array.
 *
 * All five LIBSVM formulations are one dual problem in the signed variables signed_alpha = y * alpha:
 *
 *     maximise    linear_term . signed_alpha - signed_alpha' K signed_alpha / 2
 *     subject to  signed_alpha[v] lies between 0 and C * bound_scale[v],
 *                 the sum of signed_alpha over each variable group keeps its initial value.
 *
 * The nu formulations have two variable groups, and the others have one. See Chang and Lin, "LIBSVM: a
 * library for support vector machines". cffi reads this file without its preprocessor lines. */
#pragma once
#include <stdint.h>

enum { SVM_BASELINE, SVM_AVX2, SVM_AVX512 };
enum { SVM_LINEAR, SVM_POLYNOMIAL, SVM_RBF, SVM_SIGMOID, SVM_PRECOMPUTED };
enum { SVM_DONE, SVM_PAUSED, SVM_CANCELLED, SVM_NO_MEMORY };
enum {
    SVM_MAX_LANES = 16,             /* The number of floats in the widest SIMD vector. */
    SVM_PANEL_WIDTH = 64,           /* Kernel rows are padded to a multiple of this length. */
    SVM_MAX_WORKING_SET_SIZE = 8192 /* Maximum number of variables that one round optimises. */
};

/* The training points. The kernel value of two points is a function of their *pairwise value*: the squared
 * distance for the linear and RBF kernels, and the dot product for the others. A pairwise value is
 * bit-identical whether it is read from `pairwise_values` or computed in a block of any shape. */
typedef struct {
    int instruction_set;
    int point_count, feature_count;
    int uses_distance;            /* whether pairwise values are squared distances */
    int uses_inverted_index;      /* whether the points are so sparse that an index is faster than panels */
    const float *values;          /* (point_count, feature_count), or the data array of a CSR matrix */
    const double *exact_values;   /* `values` before rounding; only the linear kernel reads them */
    const int64_t *indptr;        /* CSR row offsets; NULL if dense */
    const int32_t *indices;       /* CSR feature indices, ascending within a point */
    const double *squared_norms;  /* (point_count,) */
    const float *pairwise_values; /* (point_count, pairwise_stride) and 16 floats of padding, or NULL */
    int64_t pairwise_stride;
    const volatile int32_t *cancel_flag;
} svm_points;

/* The solver uses K - 1 for the RBF kernel, which preserves precision when gamma is tiny. */
typedef struct {
    int type, degree;
    double gamma, coef0;
} svm_kernel;

typedef struct {
    int row_count;
    const int32_t *point_indices; /* (row_count,) indices into svm_points */
    int variable_count;     /* row_count, or twice that for SVR, where v and v + row_count share a row */
    int second_group_start; /* variable_count if there is only one group */
    const double *linear_term, *bound_scale; /* (variable_count,) */
} svm_dual;

/* A regularisation path: values of C to solve in order, each warm-started from the previous solution. */
typedef struct {
    int c_count;
    const double *c_values;
    double tolerance;
    double max_iter; /* for each value of C */
} svm_path;

/* The `state` array of svm_solve holds everything that is needed to resume. In order, it contains:
 *   - the counters below;
 *   - (variable_count,) the absolute change of each variable in the last round;
 *   - (variable_count,) signed_alpha;
 *   - (row_count,) the dual coefficients that the outputs were computed from;
 *   - (row_count, padded) the outputs, K * coefficients. */
enum {
    SVM_STATE_C_INDEX,
    SVM_STATE_ITERATIONS,
    SVM_STATE_ROUNDS,
    SVM_STATE_COUPLED,
    SVM_STATE_COUNTER_COUNT
};

/* The `results` array has one row for each C: the fields below, (row_count,) dual coefficients and
 * (row_count,) outputs. A group's multiplier is the Lagrange multiplier of its equality constraint, which
 * equals linear_term - outputs at the group's free variables. */
enum {
    SVM_INFO_MULTIPLIER,
    SVM_INFO_SECOND_MULTIPLIER,
    SVM_INFO_OBJECTIVE,
    SVM_INFO_ITERATIONS,
    SVM_INFO_CONVERGED,
    SVM_INFO_SIZE
};

/* A range of columns of a dual problem's kernel matrix, with a cache of rows. */
typedef struct svm_kernel_cache svm_kernel_cache;

int svm_supports_instruction_set(int instruction_set);

/* Fill one of `shard_count` equal shards of a matrix that can then be `points->pairwise_values`. */
int svm_compute_pairwise_values(const svm_points *points, int shard_index, int shard_count,
                                float *pairwise_values);

/* Convert the squared distances of an earlier set of dense points, with the same pairwise_stride, to those of
 * `points`. previous_indices[p] is the index of an earlier point that equals point p, or -1. */
int svm_update_distances(const svm_points *points, const int32_t *previous_indices, float *distances);

/* Create a cache of the columns in [begin, end), stored in the `capacity` floats of `storage`. A row is
 * cached after it has been computed `cache_admission_threshold` times. The arguments must outlive the result.
 * Return NULL if an allocation fails. */
svm_kernel_cache *svm_kernel_cache_create(const svm_points *points, const svm_kernel *kernel,
                                          const svm_dual *dual, int begin, int end, float *storage,
                                          int64_t capacity, int cache_admission_threshold);
void svm_kernel_cache_destroy(svm_kernel_cache *cache);

/* Add deltas[k] times kernel row row_indices[k] to `outputs`, which is padded and starts at column `begin`.
 */
int svm_kernel_cache_add_rows(svm_kernel_cache *cache, int row_count, const int32_t *row_indices,
                              const double *deltas, double *outputs);

/* Return the number of floats that svm_solve needs in `workspace`. */
int64_t svm_get_workspace_size(int variable_count);

/* Resume solving from `state`. About once a second it returns SVM_PAUSED, and must then be called again. If
 * `cache` has no columns, it pauses whenever signed_alpha has changed, and the caller updates the outputs. */
int svm_solve(svm_kernel_cache *cache, const svm_path *path, double *state, double *results,
              float *workspace);

/* Dual coefficients prepared for prediction. `coefficients` has shape (model_count, coef_row_count, stride),
 * of which the first `vector_count` columns are used. With k classes, coef_row_count is k - 1. */
typedef struct svm_expansion svm_expansion;
svm_expansion *svm_expansion_create(int model_count, int coef_row_count, int vector_count,
                                    const double *coefficients, int64_t stride);
void svm_expansion_destroy(svm_expansion *expansion);

/* Compute single-precision squared distances in the layout that svm_expansion_evaluate reads. With
 * `sample_count` rounded up to SVM_PANEL_WIDTH, `distances` has vector_count * sample_count elements, and the
 * samples are in `panels`, of shape (sample_count / SVM_MAX_LANES, feature_count, SVM_MAX_LANES). */
void svm_compute_distances(int instruction_set, int feature_count, int vector_count, const float *vectors,
                           int sample_count, const float *panels, float *distances);

/* Add coefficient times kernel value to `sums`, of shape (model_count, coef_row_count, sample_count).
 * `pairwise_values` holds doubles of shape (vector_count, sample_count) or, for RBF with
 * `is_single_precision`, the result of svm_compute_distances. */
int svm_expansion_evaluate(const svm_expansion *expansion, int instruction_set, const svm_kernel *kernel,
                           int sample_count, const void *pairwise_values, int is_single_precision,
                           double *sums);
