#include "free_set.h"
#include "simd.h"
#include <math.h>
#include <string.h>

static bool is_free(const Subproblem *subproblem, int k) {
    return subproblem->up_penalty[k] + subproblem->low_penalty[k] == 0;
}

FreeSetChange free_set_compare(const FreeSet *free_set) {
    const Subproblem *subproblem = free_set->subproblem;
    int free_count = 0, member_count = free_set->nonpivot_count + free_set->pivot_count, removed_count = 0;
    for (int k = 0; k < subproblem->size; k++)
        free_count += is_free(subproblem, k);
    for (int i = 0; i < member_count; i++)
        removed_count += !is_free(subproblem, free_set->indices[i]);
    return (FreeSetChange){
        .free_count = free_count,
        .added_count = free_count - (member_count - removed_count),
        .removed_count = removed_count,
        /* An exact Hessian implies fixes_one_at_a_time, so free_set_extend can ignore changed_points. */
        .is_extendable = free_set->factorised_count && subproblem->group_count == 1 &&
                         !subproblem->fixes_one_at_a_time && is_free(subproblem, get_pivot(free_set, 0)),
    };
}

void free_set_extend(FreeSet *free_set) {
    const Subproblem *subproblem = free_set->subproblem;
    bool member_mask[SVM_MAX_WORKING_SET_SIZE] = {false};
    for (int i = 0; i <= free_set->nonpivot_count; i++)
        member_mask[free_set->indices[i]] = true;
    int pivot = get_pivot(free_set, 0);
    for (int k = 0; k < subproblem->size; k++)
        if (is_free(subproblem, k) && !member_mask[k])
            free_set->indices[free_set->nonpivot_count++] = k;
    free_set->indices[free_set->nonpivot_count] = pivot;
    free_set->group_ends[0] = free_set->nonpivot_count;
}

/* Return the product of variable k's distances to its two bounds. */
static double compute_bound_clearance(const Subproblem *subproblem, int k) {
    return (subproblem->upper[k] - subproblem->signed_alpha[k]) *
           (subproblem->signed_alpha[k] - subproblem->lower[k]);
}

/* Append a group's non-pivot variables and return its pivot. The pivot is the variable farthest from its
 * bounds, so it rarely blocks a step. The variables nearest to a bound come last, where fix_at_bound is
 * cheapest. */
static int add_group(FreeSet *free_set, const int32_t *group_indices, int free_count) {
    const Subproblem *subproblem = free_set->subproblem;
    int pivot = group_indices[0];
    double clearance_sum = 0;
    for (int i = 0; i < free_count; i++) {
        clearance_sum += compute_bound_clearance(subproblem, group_indices[i]);
        pivot =
            compute_bound_clearance(subproblem, group_indices[i]) > compute_bound_clearance(subproblem, pivot)
                ? group_indices[i]
                : pivot;
    }
    for (int is_near_bound = 0; is_near_bound < 2; is_near_bound++)
        for (int i = 0; i < free_count; i++) {
            free_set->indices[free_set->nonpivot_count] = group_indices[i];
            free_set->nonpivot_count +=
                (group_indices[i] != pivot) &
                ((2 * free_count * compute_bound_clearance(subproblem, group_indices[i]) < clearance_sum) ==
                 is_near_bound);
        }
    free_set->group_ends[free_set->pivot_count] = free_set->nonpivot_count;
    return pivot;
}

FreeSet free_set_collect(Subproblem *subproblem) {
    const svm_kernel_cache *cache = subproblem->cache;
    bool is_exact = has_exact_hessian(cache);
    FreeSet free_set = {
        .subproblem = subproblem,
        .indices = subproblem->free_indices,
        .is_exact = is_exact,
        .cholesky = is_exact ? cache->simd->cholesky_doubles : cache->simd->cholesky_floats,
    };
    int32_t pivots[2], *group_indices = cache->changed_points;
    for (int g = 0, k = 0; g < subproblem->group_count; g++) {
        int free_count = 0;
        for (; k < subproblem->group_ends[g]; k++)
            if (is_free(subproblem, k))
                group_indices[free_count++] = k;
        if (free_count) {
            pivots[free_set.pivot_count] = add_group(&free_set, group_indices, free_count);
            free_set.pivot_count++;
        }
    }
    memcpy(free_set.indices + free_set.nonpivot_count, pivots, free_set.pivot_count * sizeof *pivots);
    for (int i = 0; i < free_set.nonpivot_count + free_set.pivot_count; i++)
        cache->changed_points[i] = subproblem->point_indices[free_set.indices[i]];
    return free_set;
}

/* Compute the panel of H that starts at `first_column`. */
static void fill_hessian_panel(const FreeSet *free_set, int first_column, double *panel) {
    double offsets[2][BLOCK_SIZE] = {0};
    int column_count = min_int(BLOCK_SIZE, free_set->nonpivot_count - first_column),
        row_count = first_column + column_count;
    const float *kernel_rows[BLOCK_SIZE];
    bool in_second_group[BLOCK_SIZE];
    for (int c = 0; c < BLOCK_SIZE; c++) {
        int i = first_column + min_int(c, column_count - 1);
        kernel_rows[c] = subproblem_get_row(free_set->subproblem, free_set->indices[i]);
        in_second_group[c] = i >= free_set->group_ends[0];
        for (int g = 0; g < free_set->pivot_count; g++) {
            int pivot = free_set->indices[free_set->nonpivot_count + g];
            offsets[g][c] = (double)subproblem_get_row(free_set->subproblem, get_pivot(free_set, i))[pivot] -
                            kernel_rows[c][pivot];
        }
    }
    const float *pivot_rows[] = {
        subproblem_get_row(free_set->subproblem, get_pivot(free_set, 0)),
        subproblem_get_row(free_set->subproblem, get_pivot(free_set, free_set->nonpivot_count - 1))};
    for (int i = 0; i < row_count; i++) {
        int k = free_set->indices[i];
        const double *offset = offsets[i >= free_set->group_ends[0]],
                     pivot_values[] = {pivot_rows[0][k], pivot_rows[1][k]};
        for (int c = 0; c < BLOCK_SIZE; c++)
            panel[i * BLOCK_SIZE + c] = kernel_rows[c][k] - pivot_values[in_second_group[c]] + offset[c];
    }
}

static void fill_exact_hessian_panel(const FreeSet *free_set, int first_column, double *panel) {
    const svm_kernel_cache *cache = free_set->subproblem->cache;
    const int32_t *point_indices = free_set->subproblem->point_indices;
    int column_count = min_int(BLOCK_SIZE, free_set->nonpivot_count - first_column),
        row_count = first_column + column_count;
    memset(panel, 0, row_count * BLOCK_SIZE * sizeof *panel);
    for (int c = 0; c < column_count; c++) {
        int32_t point_pair[] = {point_indices[free_set->indices[first_column + c]],
                                point_indices[get_pivot(free_set, first_column + c)]};
        double *dot_products =
            memset(panel + row_count * BLOCK_SIZE, 0,
                   (free_set->nonpivot_count + free_set->pivot_count) * sizeof *dot_products);
        cache->simd->compute_primal_weights(cache->points, 2, point_pair, (double[]){1, -1},
                                            cache->primal_delta);
        cache->simd->add_projections(cache->points, row_count, cache->changed_points, cache->primal_delta,
                                     dot_products);
        cache->simd->add_projections(cache->points, free_set->pivot_count,
                                     cache->changed_points + free_set->nonpivot_count, cache->primal_delta,
                                     dot_products + free_set->nonpivot_count);
        for (int i = 0; i < row_count; i++)
            panel[i * BLOCK_SIZE + c] =
                dot_products[i] - dot_products[free_set->nonpivot_count + (i >= free_set->group_ends[0])];
    }
}

/* The ridge exceeds the rounding error of the kernel values, which would make a singular H indefinite. */
static double compute_ridge(const FreeSet *free_set) {
    const float *row = subproblem_get_row(free_set->subproblem, get_pivot(free_set, 0));
    double sum = 0;
    for (int i = 0; i < free_set->nonpivot_count; i++)
        sum += fabsf(row[free_set->indices[i]]) + fabsf(free_set->subproblem->diagonal[free_set->indices[i]]);
    return (free_set->is_exact ? 1e-13 : 5e-8) * sum / sqrt(free_set->nonpivot_count) + 1e-30;
}

double *free_set_factorise(FreeSet *free_set, double *workspace, int max_size) {
    const volatile int32_t *cancel_flag = free_set->subproblem->cache->points->cancel_flag;
    int size = round_up(free_set->nonpivot_count, BLOCK_SIZE),
        first_new_column = free_set->factorised_count - free_set->factorised_count % BLOCK_SIZE;
    double ridge = free_set->ridge = free_set->factorised_count ? free_set->ridge : compute_ridge(free_set);
    double *panels = workspace + (1 + MAX_LANES / 2) * max_size;
    double *columns = panels + count_panel_elements(size) / (free_set->is_exact ? 1 : 2);
    free_set->factor = (CholeskyFactor){
        .size = size, .inverse_diagonal = workspace, .scratch = workspace + max_size, .panels = panels};
    free_set->factorised_count = free_set->nonpivot_count;
    for (int first_column = first_new_column; first_column < size && !*cancel_flag;
         first_column += BLOCK_SIZE) {
        (free_set->is_exact ? fill_exact_hessian_panel : fill_hessian_panel)(free_set, first_column, columns);
        double *diagonal_block = columns + first_column * BLOCK_SIZE;
        int column_count = min_int(BLOCK_SIZE, free_set->nonpivot_count - first_column);
        memset(diagonal_block + column_count * BLOCK_SIZE, 0,
               (BLOCK_SIZE - column_count) * BLOCK_SIZE * sizeof *diagonal_block);
        for (int c = 0; c < column_count; c++)
            diagonal_block[c * BLOCK_SIZE + c] += ridge;
        free_set->cholesky->set_panel(&free_set->factor, first_column, columns);
    }
    for (int begin = first_new_column; begin < size && !*cancel_flag; begin += 4 * BLOCK_SIZE)
        free_set->cholesky->factorise_panels(&free_set->factor, begin, min_int(begin + 4 * BLOCK_SIZE, size),
                                             ridge / 4);
    return columns;
}

static void add_kernel_rows(const FreeSet *free_set, const double *deltas, double *output_deltas) {
    Subproblem *subproblem = free_set->subproblem;
    const svm_kernel_cache *cache = subproblem->cache;
    int free_count = free_set->nonpivot_count + free_set->pivot_count;
    if (free_set->is_exact) {
        cache->simd->compute_primal_weights(cache->points, free_count, cache->changed_points, deltas,
                                            cache->primal_delta);
        cache->simd->add_projections(cache->points, subproblem->size, subproblem->point_indices,
                                     cache->primal_delta, output_deltas);
        return;
    }
    for (int begin = 0; begin < free_count; begin += ROWS_PER_PASS) {
        const float *rows[ROWS_PER_PASS];
        for (int r = 0; r < ROWS_PER_PASS; r++)
            rows[r] = subproblem_get_row(subproblem, free_set->indices[min_int(begin + r, free_count - 1)]);
        cache->simd->accumulate_rows(rows, deltas + begin, subproblem->size, output_deltas);
    }
}

void free_set_commit(const FreeSet *free_set, const double *signed_alpha, double *scratch) {
    Subproblem *subproblem = free_set->subproblem;
    int free_count = free_set->nonpivot_count + free_set->pivot_count;
    int padded_count = round_up(free_count, ROWS_PER_PASS);
    double *deltas = memset(scratch, 0, (padded_count + subproblem->size) * sizeof *scratch);
    double *output_deltas = deltas + padded_count;
    for (int i = 0; i < free_count; i++)
        deltas[i] = signed_alpha[i] - subproblem->signed_alpha[free_set->indices[i]];
    add_kernel_rows(free_set, deltas, output_deltas);
    double objective_gain = 0;
    for (int i = 0; i < free_count; i++)
        objective_gain += deltas[i] * (subproblem->gradient[free_set->indices[i]] -
                                       output_deltas[free_set->indices[i]] / 2);
    if (!(objective_gain > 0))
        return;
    for (int i = 0; i < free_count; i++)
        subproblem_set_alpha(subproblem, free_set->indices[i], signed_alpha[i]);
    for (int k = 0; k < subproblem->size; k++)
        subproblem->gradient[k] -= output_deltas[k];
}
