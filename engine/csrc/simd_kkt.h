/* The KKT conditions on all variables. Most of these loops are plain C, which compilers vectorise. */
#include "simd.h"
#include "simd_vector.h"
#include <math.h>

/* The variables in [begin, end) must belong to consecutive rows. */
static void compute_gradient(const Iterate *iterate, int begin, int end, double *restrict gradient,
                             double *restrict gradient_up, double *restrict gradient_low) {
    const double *outputs = iterate->outputs + get_row_index(iterate->dual, begin),
                 *signed_alpha = iterate->signed_alpha;
    const double *linear_term = iterate->dual->linear_term, *bound_scale = iterate->dual->bound_scale,
                 C = iterate->C;
    for (int v = begin; v < end; v++) {
        double bound = C * bound_scale[v], value = gradient[v] = linear_term[v] - outputs[v - begin];
        gradient_up[v] = ((signed_alpha[v] < bound) | (signed_alpha[v] < 0)) ? value : -INFINITY;
        gradient_low[v] = ((signed_alpha[v] > bound) | (signed_alpha[v] > 0)) ? value : INFINITY;
    }
}

/* Return the maximum if `sign` is 1, and the minimum if it is -1. */
INLINE double find_extremum(const double *values, int length, double sign) {
    doubles best[2] = {splat_double(-INFINITY), splat_double(-INFINITY)};
    int k = 0;
    for (; k + LANES <= length; k += LANES) {
        best[0] = max_doubles(load_doubles(values + k) * sign, best[0]);
        best[1] = max_doubles(load_doubles(values + k + DOUBLE_LANES) * sign, best[1]);
    }
    best[0] = max_doubles(best[0], best[1]);
    double extremum = -INFINITY;
    for (int lane = 0; lane < DOUBLE_LANES; lane++)
        extremum = best[0][lane] > extremum ? best[0][lane] : extremum;
    for (; k < length; k++)
        extremum = values[k] * sign > extremum ? values[k] * sign : extremum;
    return extremum * sign;
}

/* Update the gradient and alpha_status, and the group's gmax, gmin and free_count. Return false on overflow.
 */
static bool check_kkt_conditions(const Iterate *iterate, VariableGroup *group) {
    int begin = group->begin, end = group->end,
        row_wrap = min_int(max_int(begin, iterate->dual->row_count), end);
    const double *gradient = iterate->gradient, *gradient_up = iterate->gradient_up,
                 *gradient_low = iterate->gradient_low;
    compute_gradient(iterate, begin, row_wrap, iterate->gradient, iterate->gradient_up,
                     iterate->gradient_low);
    compute_gradient(iterate, row_wrap, end, iterate->gradient, iterate->gradient_up, iterate->gradient_low);
    double gmax = group->gmax = find_extremum(gradient_up + begin, end - begin, 1);
    double gmin = group->gmin = find_extremum(gradient_low + begin, end - begin, -1);
    int32_t *restrict alpha_status = iterate->alpha_status;
    int free_count = 0, finite_count = 0;
    for (int v = begin; v < end; v++) {
        int is_free = gradient_up[v] == gradient_low[v];
        alpha_status[v] =
            (gradient_up[v] > gmin) * VIOLATES_UP + (gradient_low[v] < gmax) * VIOLATES_LOW + is_free * FREE;
        free_count += is_free;
        finite_count += fabs(gradient[v]) < 1e34;
    }
    group->free_count = free_count;
    return finite_count == end - begin;
}
