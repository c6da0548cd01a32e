/* Optimisation of one subproblem: SMO, with a Newton step whenever SMO has used 30% of the cost of one. */
#include "newton.h"
#include "simd.h"
#include <math.h>

enum { MIN_FREE_COUNT_FOR_POLISHING = 200 };

/* Return the CPU cycles of a Newton step on `size` variables, if the factor lacks only `new_count` of them.
 */
static double estimate_newton_cycles(const Subproblem *subproblem, double size, double new_count) {
    double old_count = size - new_count, cycles_per_element = 4;
    if (has_exact_hessian(subproblem->cache))
        cycles_per_element += subproblem->cache->points->feature_count / 8.0;
    return (size * size * size - old_count * old_count * old_count) / 100 +
           (size * size - old_count * old_count) * cycles_per_element + size * (subproblem->size / 6.0 + 200);
}

/* The same after free_set_extend, where the step must fix the removed variables again. */
static double estimate_extension_cycles(const Subproblem *subproblem, FreeSetChange change) {
    double size = change.free_count + change.removed_count;
    if (!change.is_extendable || size > MAX_NEWTON_FREE_COUNT)
        return INFINITY;
    return estimate_newton_cycles(subproblem, size, change.added_count + BLOCK_SIZE / 2) +
           0.04 * change.removed_count * size * (size + 8 * change.removed_count);
}

/* An iteration slows down as its rows outgrow the CPU cache. */
static double estimate_smo_iteration_cycles(const Subproblem *subproblem, double free_count) {
    return 150 + subproblem->size / 2.0 * (1 + free_count / 1000);
}

int64_t subproblem_solve(Subproblem *subproblem, double violation, double min_tolerance) {
    int64_t iteration_count = 0, iterations_since_newton = 0;
    int min_smo_iter = max_int(16, subproblem->size / 4);
    double reduction = subproblem->has_all_rows ? 0.01 : 0.05;
    FreeSet free_set = {.subproblem = subproblem};
    while (iteration_count < 100 * subproblem->size) {
        FreeSetChange change = free_set_compare(&free_set);
        double restart_cycles = estimate_newton_cycles(subproblem, change.free_count, change.free_count),
               extension_cycles = estimate_extension_cycles(subproblem, change),
               newton_threshold = 0.3 * fmin(restart_cycles, extension_cycles) /
                                  estimate_smo_iteration_cycles(subproblem, change.free_count);
        if (iterations_since_newton && iterations_since_newton >= newton_threshold &&
            change.free_count <= MAX_NEWTON_FREE_COUNT) {
            if (extension_cycles < restart_cycles)
                free_set_extend(&free_set);
            else
                free_set = free_set_collect(subproblem);
            iteration_count += 1 + newton_take_step(&free_set);
            iterations_since_newton = 0;
            /* The next round would have a similar working set, but would need a new factor. */
            if (subproblem->has_all_violators && change.free_count > MIN_FREE_COUNT_FOR_POLISHING)
                reduction = 1e-4;
            continue;
        }
        int max_iter =
            max_int(min_smo_iter, fmin(newton_threshold - iterations_since_newton, 4 * min_smo_iter));
        int smo_iterations = subproblem->cache->simd->run_smo(
            subproblem, fmax(reduction * violation, min_tolerance), max_iter);
        iteration_count += smo_iterations;
        iterations_since_newton += smo_iterations;
        if (smo_iterations < max_iter)
            break;
    }
    return iteration_count;
}
