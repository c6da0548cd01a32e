/* An active-set Newton method on the free variables, which avoids SMO's slow convergence at large C.
 *
 * With H = U'U and z = inverse(U') g, the Newton direction is d = inverse(U) z. The step follows d until a
 * variable reaches its bound. Fixing that variable adds a linear constraint on a.d for some a, so z changes
 * along inverse(U') a, and the step continues with the same factor. SMO frees variables again.
 *
 * Solving for d dominates the cost, so the variables that would block next are fixed at the same time: the
 * step is constrained to end with them at their bounds. If H is singular, that can decrease the objective,
 * and the rest of the round then fixes one variable at a time. */
#include "newton.h"
#include "free_set.h"
#include "simd.h"
#include <math.h>
#include <string.h>

enum { MAX_FIXED_COUNT = 512, WORK_VECTOR_COUNT = 7 };

typedef struct {
    const FreeSet *free_set;
    const SimdKernels *simd;
    double *signed_alpha, *lower, *upper; /* in the order of free_set.indices */
    double *fixed_value;                  /* the bound at which a fixed variable ends; otherwise NaN */
    double *direction;                    /* the remaining part of d */
    double *z, *unconstrained_z;          /* z with and without the constraints of the fixed variables */
    double *constraint_basis;             /* orthonormal basis of those constraints */
    int fixed_count;
} NewtonStep;

static bool is_fixed(const NewtonStep *step, int i) { return !isnan(step->fixed_value[i]); }

static double get_blocking_bound(const NewtonStep *step, int i) {
    return step->direction[i] > 0 ? step->upper[i] : step->lower[i];
}

/* Return the first of `variable_count` variables to reach a bound within *max_feasible_step times the
 * direction, and reduce *max_feasible_step to that point. Return -1 if none does. */
static int find_blocking_variable(const NewtonStep *step, int variable_count, double *max_feasible_step) {
    int blocking_index = -1;
    for (int i = 0; i < variable_count; i++) {
        double new_alpha = step->signed_alpha[i] + *max_feasible_step * step->direction[i];
        if (((new_alpha > step->upper[i]) | (new_alpha < step->lower[i])) && !is_fixed(step, i)) {
            *max_feasible_step = (get_blocking_bound(step, i) - step->signed_alpha[i]) / step->direction[i];
            blocking_index = i;
        }
    }
    return blocking_index;
}

/* Solve for the direction, and return whether it increases the objective. */
static bool compute_direction(const NewtonStep *step) {
    const FreeSet *free_set = step->free_set;
    int size = free_set->factor.size;
    if (!(step->simd->compute_dot(step->unconstrained_z, step->z, size) >
          step->simd->compute_dot(step->z, step->z, size) / 2))
        return false;
    double *direction = memcpy(step->direction, step->z, size * sizeof *direction), pivot_directions[2] = {0};
    free_set->cholesky->solve_backward(&free_set->factor, direction);
    for (int g = 0, i = 0; g < free_set->pivot_count; g++)
        for (; i < free_set->group_ends[g]; i++)
            pivot_directions[g] -= direction[i] =
                is_fixed(step, i) ? step->fixed_value[i] - step->signed_alpha[i] : direction[i];
    memcpy(direction + free_set->nonpivot_count, pivot_directions,
           free_set->pivot_count * sizeof *pivot_directions);
    return isfinite(pivot_directions[0] + pivot_directions[1]);
}

/* Move along the direction as far as the bounds allow. Return the blocking variable, or -1. */
static int move_to_first_bound(const NewtonStep *step) {
    double max_feasible_step = 1;
    int free_count = step->free_set->nonpivot_count + step->free_set->pivot_count,
        blocking_index = find_blocking_variable(step, free_count, &max_feasible_step);
    for (int i = 0; i < free_count; i++) {
        bool reaches_fixed_value = blocking_index < 0 && is_fixed(step, i);
        double new_alpha = reaches_fixed_value
                               ? step->fixed_value[i]
                               : step->signed_alpha[i] + max_feasible_step * step->direction[i];
        new_alpha = new_alpha > step->lower[i] ? new_alpha : step->lower[i];
        step->signed_alpha[i] = new_alpha < step->upper[i] ? new_alpha : step->upper[i];
    }
    if (blocking_index >= 0)
        step->signed_alpha[blocking_index] = get_blocking_bound(step, blocking_index);
    for (int i = 0; i < free_count; i++)
        step->direction[i] *= 1 - max_feasible_step;
    step->simd->add_scaled(-max_feasible_step, step->z, step->free_set->factor.size, step->unconstrained_z);
    step->simd->add_scaled(-max_feasible_step, step->z, step->free_set->factor.size, step->z);
    return blocking_index;
}

/* Constrain the step so that variable i ends at `fixed_value`. Return false if, under the earlier
 * constraints, it no longer reaches that bound. */
static bool fix_at_bound(NewtonStep *step, int i, double fixed_value) {
    const SimdKernels *simd = step->simd;
    int size = step->free_set->factor.size;
    double *normal =
        memset(step->constraint_basis + (size_t)step->fixed_count * size, 0, size * sizeof *normal);
    normal[i] = 1;
    step->free_set->cholesky->solve_forward(&step->free_set->factor, i, normal);
    double overshoot = step->signed_alpha[i] + simd->compute_dot(normal, step->z, size) - fixed_value,
           distance_to_bound = fixed_value - step->signed_alpha[i];
    step->direction[i] = 0;
    if (overshoot * distance_to_bound < 0)
        return false;
    for (const double *basis_vector = step->constraint_basis; basis_vector < normal; basis_vector += size)
        simd->add_scaled(-simd->compute_dot(basis_vector, normal, size), basis_vector, size, normal);
    double scale = 1 / sqrt(simd->compute_dot(normal, normal, size));
    if (!isfinite(scale))
        return false;
    for (int k = 0; k < size; k++)
        normal[k] *= scale;
    simd->add_scaled(-overshoot * scale, normal, size, step->z);
    step->fixed_value[i] = fixed_value;
    step->fixed_count++;
    return true;
}

/* Fix the blocking variable and those that would block next, until fix_at_bound has rejected three. Return
 * whether the step can continue. */
static bool fix_blocking_variables(NewtonStep *step, int blocking_index) {
    int nonpivot_count = step->free_set->nonpivot_count;
    int max_fixed_count = min_int(
        step->fixed_count + (step->free_set->subproblem->fixes_one_at_a_time ? 1 : 1 + nonpivot_count / 8),
        MAX_FIXED_COUNT);
    if (blocking_index < 0 || blocking_index >= nonpivot_count ||
        !fix_at_bound(step, blocking_index, step->signed_alpha[blocking_index]))
        return false;
    int next_index, rejected_count = 0;
    while (step->fixed_count < max_fixed_count && rejected_count < 3 &&
           (next_index = find_blocking_variable(step, nonpivot_count, &(double){1})) >= 0)
        rejected_count += !fix_at_bound(step, next_index, get_blocking_bound(step, next_index));
    return step->fixed_count < MAX_FIXED_COUNT;
}

/* Take the step from the current signed_alpha. Return false if a direction did not increase the objective. */
static bool follow_projected_path(NewtonStep *step) {
    const FreeSet *free_set = step->free_set;
    step->fixed_count = 0;
    for (int i = 0; i < free_set->nonpivot_count + free_set->pivot_count; i++)
        step->fixed_value[i] = NAN;
    memcpy(step->z, step->unconstrained_z, free_set->factor.size * sizeof *step->z);
    while (compute_direction(step))
        if (!fix_blocking_variables(step, move_to_first_bound(step)) ||
            *free_set->subproblem->cache->points->cancel_flag)
            return true;
    return false;
}

static int get_max_factor_size(int capacity) { return min_int(capacity, MAX_NEWTON_FREE_COUNT) + BLOCK_SIZE; }

size_t newton_get_workspace_size(int capacity) {
    size_t size = get_max_factor_size(capacity);
    return count_panel_elements(size) + (WORK_VECTOR_COUNT + 1 + MAX_LANES / 2 + MAX_FIXED_COUNT) * size +
           capacity;
}

int newton_take_step(FreeSet *free_set) {
    Subproblem *subproblem = free_set->subproblem;
    if (!free_set->nonpivot_count)
        return 0;
    NewtonStep step = {.free_set = free_set, .simd = subproblem->cache->simd};
    int max_size = get_max_factor_size(subproblem->size);
    double *workspace = subproblem->newton_workspace;
    double **vectors[WORK_VECTOR_COUNT] = {&step.signed_alpha,   &step.lower,     &step.upper,
                                           &step.fixed_value,    &step.direction, &step.z,
                                           &step.unconstrained_z};
    for (int v = 0; v < WORK_VECTOR_COUNT; v++, workspace += max_size)
        *vectors[v] = workspace;
    step.constraint_basis = free_set_factorise(free_set, workspace, max_size);
    const volatile int32_t *cancel_flag = subproblem->cache->points->cancel_flag;
    if (*cancel_flag)
        return 0;
    for (int i = 0; i < free_set->nonpivot_count + free_set->pivot_count; i++) {
        step.signed_alpha[i] = subproblem->signed_alpha[free_set->indices[i]];
        step.lower[i] = subproblem->lower[free_set->indices[i]];
        step.upper[i] = subproblem->upper[free_set->indices[i]];
    }
    for (int i = 0; i < free_set->factor.size; i++)
        step.unconstrained_z[i] = i < free_set->nonpivot_count
                                      ? (double)subproblem->gradient[free_set->indices[i]] -
                                            subproblem->gradient[get_pivot(free_set, i)]
                                      : 0;
    free_set->cholesky->solve_forward(&free_set->factor, 0, step.unconstrained_z);
    if (!follow_projected_path(&step) && !subproblem->fixes_one_at_a_time) {
        subproblem->fixes_one_at_a_time = true;
        follow_projected_path(&step);
    }
    free_set_commit(free_set, step.signed_alpha, step.constraint_basis);
    return step.fixed_count;
}
