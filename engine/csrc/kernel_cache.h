/* Kernel rows and their cache. svm.h declares the public functions. */
#pragma once
#include "packed_points.h"

struct svm_kernel_cache {
    const struct SimdKernels *simd;
    const svm_points *points;
    const svm_kernel *kernel;
    const svm_dual *dual;
    PackedPoints columns;
    int *run_ends;       /* the end of each run of columns whose point indices are consecutive */
    float **cached_rows; /* (row_count,); NULL where a row is not cached */
    int *miss_counts, cache_admission_threshold;
    float *storage;
    int64_t capacity, used_size; /* of `storage`, in floats */
    float *scratch;              /* kernel rows that are not cached */
    double *primal_delta;        /* linear kernel: a change of the primal weights */
    int32_t *changed_points;     /* scratch: the point indices that make up that change */
};

/* Return a full kernel row if it is cached, or can be cached from stored pairwise values; otherwise NULL.
 * `next_row` is the row whose pairwise values to prefetch. */
const float *kernel_cache_try_get_row(svm_kernel_cache *cache, int row, int next_row);
