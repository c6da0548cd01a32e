#include "subproblem.h"
#include "newton.h"
#include "simd.h"
#include "working_set.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

static size_t get_capacity(int variable_count) {
    return min_int(round_up(variable_count + 2 * MAX_LANES, SVM_PANEL_WIDTH), SVM_MAX_WORKING_SET_SIZE);
}

static size_t get_matrix_size(size_t capacity) { return capacity * (capacity + MAX_LANES); }

int64_t svm_get_workspace_size(int variable_count) {
    return get_matrix_size(get_capacity(variable_count)) +
           2 * newton_get_workspace_size(get_capacity(variable_count));
}

bool subproblem_init(Subproblem *subproblem, svm_kernel_cache *cache, float *workspace) {
    size_t capacity = get_capacity(cache->dual->variable_count);
    *subproblem = (Subproblem){
        .cache = cache,
        .group_count = cache->dual->second_group_start < cache->dual->variable_count ? 2 : 1,
        .variable_indices = malloc((7 * capacity + 2 * MAX_LANES) * sizeof(int32_t)),
        .signed_alpha = malloc(3 * capacity * sizeof(double)),
        .gradient = aligned_alloc(64, 4 * capacity * sizeof(float)),
        .rows = malloc(capacity * sizeof(float *)),
        .kernel_matrix = workspace,
        .newton_workspace = (double *)(workspace + get_matrix_size(capacity)),
    };
    if (!subproblem->variable_indices || !subproblem->signed_alpha || !subproblem->gradient ||
        !subproblem->rows)
        return false;
    subproblem->row_indices = subproblem->variable_indices + capacity;
    subproblem->point_indices = subproblem->row_indices + capacity;
    int32_t *plan_buffer = subproblem->point_indices + capacity;
    subproblem->gather_plan =
        (GatherPlan){0, plan_buffer, plan_buffer + capacity, plan_buffer + 2 * capacity};
    subproblem->free_indices = plan_buffer + 3 * capacity + MAX_LANES;
    subproblem->lower = subproblem->signed_alpha + capacity;
    subproblem->upper = subproblem->lower + capacity;
    subproblem->diagonal = subproblem->gradient + capacity;
    subproblem->up_penalty = subproblem->diagonal + capacity;
    subproblem->low_penalty = subproblem->up_penalty + capacity;
    return true;
}

void subproblem_free(Subproblem *subproblem) {
    packed_points_free(&subproblem->columns);
    free(subproblem->variable_indices);
    free(subproblem->signed_alpha);
    free(subproblem->gradient);
    free(subproblem->rows);
}

static void load_variable(Subproblem *subproblem, const Iterate *iterate, int k, double gradient_offset) {
    const svm_points *points = subproblem->cache->points;
    int v = subproblem->variable_indices[k];
    bool is_variable = v >= 0;
    subproblem->row_indices[k] = is_variable ? get_row_index(iterate->dual, v) : 0;
    subproblem->point_indices[k] = iterate->dual->point_indices[subproblem->row_indices[k]];
    subproblem->lower[k] = is_variable ? get_lower_bound(iterate, v) : 0;
    subproblem->upper[k] = is_variable ? get_upper_bound(iterate, v) : 0;
    subproblem->gradient[k] = is_variable ? iterate->gradient[v] - gradient_offset : 0;
    subproblem->diagonal[k] = points->uses_distance ? 0 : points->squared_norms[subproblem->point_indices[k]];
    subproblem->rows[k] = NULL;
    subproblem_set_alpha(subproblem, k, is_variable ? iterate->signed_alpha[v] : 0);
}

static bool reads_pairwise_values(const Subproblem *subproblem) {
    return subproblem->cache->points->pairwise_values && !subproblem->prefers_points;
}

/* List the variables that SMO will probably update and whose rows are not cached, and return their count. */
static int list_uncached_violators(const Subproblem *subproblem, int32_t *indices) {
    int violator_count = 0;
    for (int k = 0; k < subproblem->size; k++) {
        float penalty = subproblem->gradient[k] > 0 ? subproblem->up_penalty[k] : subproblem->low_penalty[k];
        indices[violator_count] = k;
        violator_count += (penalty == 0) & !subproblem->cache->cached_rows[subproblem->row_indices[k]];
    }
    return violator_count;
}

/* SMO requests rows in an unpredictable order, and would wait for the pairwise values of each. */
static void prefill_rows(Subproblem *subproblem) {
    int32_t *indices = subproblem->free_indices;
    int violator_count = list_uncached_violators(subproblem, indices);
    for (int i = 0; i < violator_count; i++) {
        int next_row = subproblem->row_indices[indices[min_int(i + 1, violator_count - 1)]];
        if (!kernel_cache_try_get_row(subproblem->cache, subproblem->row_indices[indices[i]], next_row))
            return;
        subproblem_fill_row(subproblem, indices[i]);
    }
}

/* Choose the source of the kernel rows, all of which give the same values. A gather reads most of a full row
 * from memory, which takes as long as 3 multiply-adds for each of its columns. */
static bool prepare_rows(Subproblem *subproblem) {
    svm_kernel_cache *cache = subproblem->cache;
    const svm_points *points = cache->points;
    int size = subproblem->size;
    subproblem->prefers_points = points->values && !points->indptr && !subproblem->has_all_rows &&
                                 (double)points->feature_count * size < 3.0 * cache->dual->row_count;
    if (!subproblem->prefers_points && !subproblem->has_all_rows)
        cache->simd->plan_gather(subproblem->row_indices, size, &subproblem->gather_plan);
    packed_points_free(&subproblem->columns);
    subproblem->columns = packed_points_init(points, subproblem->point_indices, size);
    subproblem->stride =
        MAX_LANES + (reads_pairwise_values(subproblem) ? size : subproblem->columns.padded_count);
    if (!reads_pairwise_values(subproblem))
        return packed_points_pack(&subproblem->columns);
    prefill_rows(subproblem);
    return true;
}

bool subproblem_load(Subproblem *subproblem, const Iterate *iterate, const VariableGroup *groups) {
    svm_kernel_cache *cache = subproblem->cache;
    bool can_use_full_rows = subproblem->group_count == 1 && cache->kernel->type != SVM_LINEAR &&
                             iterate->dual->variable_count == iterate->dual->row_count;
    int size = 0;
    for (int g = 0; g < subproblem->group_count; g++) {
        const VariableGroup *group = groups + g;
        int max_size = SVM_MAX_WORKING_SET_SIZE / subproblem->group_count;
        WorkingSet working_set = select_working_set(iterate, group, max_size, can_use_full_rows,
                                                    subproblem->variable_indices + size);
        subproblem->has_all_rows = can_use_full_rows && working_set.size == iterate->dual->row_count;
        subproblem->has_all_violators = subproblem->group_count == 1 && working_set.has_all_violators;
        double midpoint = (group->gmax + group->gmin) / 2;
        subproblem->group_ends[g] = size + round_up(max_int(working_set.size, 1), MAX_LANES);
        for (int k = size; k < subproblem->group_ends[g]; k++) {
            if (k >= size + working_set.size)
                subproblem->variable_indices[k] = -1;
            load_variable(subproblem, iterate, k, isfinite(midpoint) ? midpoint : 0);
        }
        size = subproblem->group_ends[g];
    }
    subproblem->size = size;
    subproblem->fixes_one_at_a_time = cache->kernel->type == SVM_LINEAR; /* H is usually singular */
    cache->simd->apply_kernel(cache->kernel, subproblem->diagonal, subproblem->diagonal, subproblem->diagonal,
                              size);
    return prepare_rows(subproblem);
}

/* A variable within rounding error of a bound is set to that bound, because the free variables determine rho.
 */
void subproblem_store(const Subproblem *subproblem, const Iterate *iterate) {
    double rounding_error = 0;
    for (int k = 0; k < subproblem->size; k++) {
        double error = 1e-12 * fabs(subproblem->signed_alpha[k]);
        rounding_error = error > rounding_error ? error : rounding_error;
    }
    memset(iterate->last_change, 0, iterate->dual->variable_count * sizeof *iterate->last_change);
    for (int k = 0; k < subproblem->size; k++) {
        int v = subproblem->variable_indices[k];
        double signed_alpha = subproblem->signed_alpha[k],
               upper_distance = subproblem->upper[k] - signed_alpha,
               lower_distance = signed_alpha - subproblem->lower[k];
        double nearest_bound = upper_distance < lower_distance ? subproblem->upper[k] : subproblem->lower[k];
        signed_alpha = fabs(nearest_bound - signed_alpha) < rounding_error ? nearest_bound : signed_alpha;
        if (v >= 0) {
            iterate->last_change[v] = fabs(signed_alpha - iterate->signed_alpha[v]);
            iterate->signed_alpha[v] = signed_alpha;
        }
    }
}

static void gather_scalars(const float *source, const int32_t *indices, int index_count,
                           float *restrict destination) {
    for (int k = 0; k < index_count; k++)
        destination[k] = source[indices[k]];
}

/* Fill row k from the cheapest source. Computing it from dense points fills its whole tile at little extra
 * cost. */
void subproblem_fill_row(Subproblem *subproblem, int k) {
    svm_kernel_cache *cache = subproblem->cache;
    const svm_points *points = cache->points;
    int row = subproblem->row_indices[k];
    const float *cached_row = subproblem->prefers_points ? NULL : kernel_cache_try_get_row(cache, row, row);
    if (cached_row && subproblem->has_all_rows) {
        subproblem->rows[k] = cached_row;
        return;
    }
    int row_count = cached_row || reads_pairwise_values(subproblem) || points->indptr ? 1 : TILE_ROWS,
        first_row = k - k % row_count;
    float *out[TILE_ROWS];
    for (int r = 0; r < row_count; r++) {
        out[r] = subproblem->kernel_matrix + (size_t)(first_row + r) * subproblem->stride;
        subproblem->rows[first_row + r] = out[r];
    }
    if (cached_row && 5 * subproblem->gather_plan.shuffle_count <
                          2 * subproblem->size) /* a shuffle costs 2-3 scalar loads */
        cache->simd->gather_by_plan(&subproblem->gather_plan, cached_row, out[0]);
    else if (cached_row)
        gather_scalars(cached_row, subproblem->row_indices, subproblem->size, out[0]);
    else if (reads_pairwise_values(subproblem))
        gather_scalars(points->pairwise_values + subproblem->point_indices[k] * points->pairwise_stride,
                       subproblem->point_indices, subproblem->size, out[0]);
    else
        packed_points_compute_rows(&subproblem->columns, row_count, subproblem->point_indices + first_row,
                                   out);
    for (int r = 0; r < row_count && !cached_row; r++)
        cache->simd->apply_kernel(cache->kernel, out[r], out[r], out[r], subproblem->size);
}
