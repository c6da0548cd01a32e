/* The cache never evicts. The solver visits rows cyclically, and for that pattern keeping the first rows that
 * fit has a higher hit rate than LRU. Rows that are not cached are recomputed. */
#include "kernel_cache.h"
#include "simd.h"
#include <stdlib.h>
#include <string.h>

enum {
    BATCH_ROWS = 8 * ROWS_PER_PASS,
    CHUNK_COLUMNS = 1024 /* columns of a batch that are computed and accumulated while in the CPU cache */
};

svm_kernel_cache *svm_kernel_cache_create(const svm_points *points, const svm_kernel *kernel,
                                          const svm_dual *dual, int begin, int end, float *storage,
                                          int64_t capacity, int cache_admission_threshold) {
    svm_kernel_cache *cache = malloc(sizeof *cache);
    if (!cache)
        return NULL;
    PackedPoints columns = packed_points_init(points, dual->point_indices + begin, end - begin);
    bool is_linear = kernel->type == SVM_LINEAR;
    *cache = (svm_kernel_cache){
        .simd = get_simd_kernels(points->instruction_set),
        .points = points,
        .kernel = kernel,
        .dual = dual,
        .columns = columns,
        .run_ends = malloc((columns.column_count + 1) * sizeof(int)),
        .cached_rows = calloc(dual->row_count, sizeof(float *)),
        .miss_counts = calloc(dual->row_count, sizeof(int)),
        .changed_points = malloc(dual->variable_count * sizeof(int32_t)),
        .cache_admission_threshold = cache_admission_threshold,
        .storage = storage,
        .capacity = capacity,
        .scratch =
            aligned_alloc(64, ((size_t)BATCH_ROWS * (columns.padded_count + MAX_LANES)) * sizeof(float)),
        .primal_delta = calloc(is_linear ? points->feature_count + 1 : 1, sizeof(double)),
    };
    if (!cache->run_ends || !cache->cached_rows || !cache->miss_counts || !cache->scratch ||
        !cache->changed_points || !cache->primal_delta) {
        svm_kernel_cache_destroy(cache);
        return NULL;
    }
    for (int c = 1, run_count = 0; c <= columns.column_count; c++)
        if (c == columns.column_count || columns.point_indices[c] != columns.point_indices[c - 1] + 1)
            cache->run_ends[run_count++] = c;
    return cache;
}

void svm_kernel_cache_destroy(svm_kernel_cache *cache) {
    packed_points_free(&cache->columns);
    free(cache->run_ends);
    free(cache->cached_rows);
    free(cache->miss_counts);
    free(cache->scratch);
    free(cache->changed_points);
    free(cache->primal_delta);
    free(cache);
}

static bool has_free_capacity(const svm_kernel_cache *cache) {
    return cache->used_size + cache->columns.padded_count + MAX_LANES <= cache->capacity;
}

/* Count a miss, and allocate storage for `row` if it has reached cache_admission_threshold and capacity
 * remains. Return that storage, or NULL. */
static float *try_admit_row(svm_kernel_cache *cache, int row) {
    if (cache->miss_counts[row]++ >= cache->cache_admission_threshold && has_free_capacity(cache)) {
        cache->cached_rows[row] = cache->storage + cache->used_size;
        cache->used_size += cache->columns.padded_count + MAX_LANES;
    }
    return cache->cached_rows[row];
}

static void compute_row_from_pairwise_values(const svm_kernel_cache *cache, int point_index,
                                             int next_point_index, float *out) {
    const PackedPoints *columns = &cache->columns;
    const float *pairwise_row = cache->points->pairwise_values + point_index * cache->points->pairwise_stride,
                *next_row =
                    cache->points->pairwise_values + next_point_index * cache->points->pairwise_stride;
    for (int c = 0, run = 0; c < columns->column_count; c = cache->run_ends[run++])
        cache->simd->apply_kernel(cache->kernel, pairwise_row + columns->point_indices[c],
                                  next_row + columns->point_indices[c], out + c, cache->run_ends[run] - c);
    memset(out + columns->column_count, 0, (columns->padded_count - columns->column_count) * sizeof *out);
}

/* Compute the kernel values between `point_indices` and the `length` columns from `begin`. */
static void compute_kernel_rows(const svm_kernel_cache *cache, int row_count, const int32_t *point_indices,
                                int begin, int length, float *const *out) {
    if (cache->points->pairwise_values) {
        for (int r = 0; r < row_count; r++)
            compute_row_from_pairwise_values(cache, point_indices[r],
                                             point_indices[min_int(r + 1, row_count - 1)], out[r]);
        return;
    }
    PackedPoints slice = packed_points_slice(&cache->columns, begin, length);
    packed_points_compute_rows(&slice, row_count, point_indices, out);
    for (int r = 0; r < row_count; r++)
        cache->simd->apply_kernel(cache->kernel, out[r], out[r], out[r], length);
}

const float *kernel_cache_try_get_row(svm_kernel_cache *cache, int row, int next_row) {
    if (cache->columns.column_count < cache->dual->row_count || cache->kernel->type == SVM_LINEAR)
        return NULL;
    if (!cache->cached_rows[row] && cache->points->pairwise_values && try_admit_row(cache, row))
        compute_row_from_pairwise_values(cache, cache->dual->point_indices[row],
                                         cache->dual->point_indices[next_row], cache->cached_rows[row]);
    return cache->cached_rows[row];
}

static void add_linear_rows(svm_kernel_cache *cache, int row_count, const int32_t *row_indices,
                            const double *deltas, double *outputs) {
    for (int r = 0; r < row_count; r++)
        cache->changed_points[r] = cache->dual->point_indices[row_indices[r]];
    cache->simd->compute_primal_weights(cache->points, row_count, cache->changed_points, deltas,
                                        cache->primal_delta);
    cache->simd->add_projections(cache->points, cache->columns.column_count, cache->columns.point_indices,
                                 cache->primal_delta, outputs);
}

static void add_row_batch(svm_kernel_cache *cache, int row_count, const int32_t *row_indices,
                          const double *deltas, double *outputs) {
    int32_t point_indices[BATCH_ROWS];
    int miss_count = 0, miss_positions[BATCH_ROWS], padded_count = cache->columns.padded_count;
    double weights[BATCH_ROWS] = {0};
    memcpy(weights, deltas, row_count * sizeof *weights);
    for (int r = 0; r < row_count; r++)
        if (!cache->cached_rows[row_indices[r]]) {
            try_admit_row(cache, row_indices[r]);
            point_indices[miss_count] = cache->dual->point_indices[row_indices[r]];
            miss_positions[miss_count++] = r;
        }
    int chunk_size = miss_count && !cache->points->pairwise_values && !cache->columns.feature_offsets
                         ? min_int(CHUNK_COLUMNS, padded_count)
                         : padded_count;
    for (int begin = 0; begin < padded_count; begin += chunk_size) {
        float *kernel_rows[BATCH_ROWS], *missed_rows[BATCH_ROWS];
        int length = min_int(chunk_size, padded_count - begin);
        for (int r = 0; r < round_up(row_count, ROWS_PER_PASS); r++) {
            size_t position = min_int(r, row_count - 1);
            float *cached_row = cache->cached_rows[row_indices[position]];
            kernel_rows[r] =
                cached_row ? cached_row + begin : cache->scratch + position * (chunk_size + MAX_LANES);
        }
        for (int k = 0; k < miss_count; k++)
            missed_rows[k] = kernel_rows[miss_positions[k]];
        if (miss_count)
            compute_kernel_rows(cache, miss_count, point_indices, begin, length, missed_rows);
        for (int r = 0; r < row_count; r += ROWS_PER_PASS)
            cache->simd->accumulate_rows((const float *const *)kernel_rows + r, weights + r, length,
                                         outputs + begin);
    }
}

int svm_kernel_cache_add_rows(svm_kernel_cache *cache, int row_count, const int32_t *row_indices,
                              const double *deltas, double *outputs) {
    const svm_points *points = cache->points;
    bool is_linear = cache->kernel->type == SVM_LINEAR;
    if (!is_linear && !points->pairwise_values && !packed_points_pack(&cache->columns))
        return SVM_NO_MEMORY;
    if (is_linear)
        add_linear_rows(cache, row_count, row_indices, deltas, outputs);
    else
        for (int r = 0; r < row_count && !*points->cancel_flag; r += BATCH_ROWS)
            add_row_batch(cache, min_int(BATCH_ROWS, row_count - r), row_indices + r, deltas + r, outputs);
    return *points->cancel_flag ? SVM_CANCELLED : SVM_DONE;
}
