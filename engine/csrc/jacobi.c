/* With a large gamma or many features, K is close to the identity and almost every variable is free. SMO then
 * only averages the gradients of two variables at a time, and needs ten updates of each. If K were the
 * identity, the optimum would be
 *
 *     clip(signed_alpha + gradient - multiplier)
 *
 * for the multiplier that preserves the sum. That step costs one pass over K, and reduces the error by about
 * the norm of K - I. */
#include "jacobi.h"
#include <math.h>

#define MAX_OFF_DIAGONAL_NORM 0.5 /* where a step reduces the error as much as SMO does in the same time */
enum { SAMPLE_SIZE = 128, MAX_MULTIPLIER_ITERATIONS = 60 };

/* Estimate the norm of K - I from a sample of rows. The outputs are K * signed_alpha plus a constant, and
 * their deviation from signed_alpha grows with the fraction of support vectors. Return NaN if that is zero.
 */
static double estimate_off_diagonal_norm(const Iterate *iterate, int stride) {
    int sample_count = 0, support_count = 0;
    double sum = 0, squared_sum = 0, squared_alpha_sum = 0;
    for (int v = 0; v < iterate->dual->row_count; v += stride, sample_count++) {
        double signed_alpha = iterate->signed_alpha[v], deviation = iterate->outputs[v] - signed_alpha;
        sum += deviation;
        squared_sum += deviation * deviation;
        squared_alpha_sum += signed_alpha * signed_alpha;
        support_count += signed_alpha != 0;
    }
    return sqrt(fabs(squared_sum * sample_count - sum * sum) / (squared_alpha_sum * support_count));
}

/* A step updates every free variable, so it also requires that a quarter of the variables be suboptimal. */
bool jacobi_is_effective(const Iterate *iterate, const VariableGroup *group, double tolerance) {
    int row_count = iterate->dual->row_count, violator_count = 0;
    if (!(estimate_off_diagonal_norm(iterate, max_int(1, row_count / SAMPLE_SIZE)) < MAX_OFF_DIAGONAL_NORM))
        return false;
    double gradient_sum = 0;
    for (int v = 0; v < row_count; v++)
        gradient_sum += iterate->gradient[v];
    double multiplier = fmin(fmax(gradient_sum / row_count, group->gmin), group->gmax);
    for (int v = 0; v < row_count; v++)
        violator_count += (iterate->gradient_up[v] > multiplier + tolerance / 2) |
                          (iterate->gradient_low[v] < multiplier - tolerance / 2);
    return violator_count > row_count / 4;
}

/* A result within rounding error of a bound is set to that bound, because the free variables determine rho.
 */
static double compute_new_alpha(const Iterate *iterate, int v, double multiplier, bool *is_free) {
    double lower = get_lower_bound(iterate, v), upper = get_upper_bound(iterate, v),
           new_alpha = iterate->signed_alpha[v] + (iterate->gradient[v] - multiplier),
           rounding_error = 1e-13 * (fabs(iterate->signed_alpha[v]) + fabs(iterate->gradient[v]));
    bool is_above_lower = new_alpha > lower + rounding_error,
         is_below_upper = new_alpha < upper - rounding_error;
    *is_free = is_above_lower & is_below_upper;
    return *is_free ? new_alpha : is_above_lower ? upper : lower;
}

/* The sum is piecewise linear and decreasing in the multiplier. Find it by Newton's method with bisection. */
static double find_multiplier(const Iterate *iterate, const VariableGroup *group) {
    double low = group->gmin, high = group->gmax, multiplier = (low + high) / 2;
    for (int iteration = 0; iteration < MAX_MULTIPLIER_ITERATIONS; iteration++) {
        double excess = 0, magnitude = 0;
        int free_count = 0;
        for (int v = group->begin; v < group->end; v++) {
            bool is_free;
            double new_alpha = compute_new_alpha(iterate, v, multiplier, &is_free);
            excess += new_alpha - iterate->signed_alpha[v];
            magnitude += fabs(new_alpha);
            free_count += is_free;
        }
        if (fabs(excess) <= 1e-13 * magnitude)
            return multiplier;
        *(excess > 0 ? &low : &high) = multiplier;
        multiplier += excess / free_count;
        multiplier = low < multiplier && multiplier < high ? multiplier : (low + high) / 2;
    }
    return NAN;
}

bool jacobi_take_step(const Iterate *iterate, const VariableGroup *group) {
    double multiplier = find_multiplier(iterate, group);
    if (isnan(multiplier))
        return false;
    for (int v = group->begin; v < group->end; v++) {
        double new_alpha = compute_new_alpha(iterate, v, multiplier, &(bool){false});
        iterate->last_change[v] = fabs(new_alpha - iterate->signed_alpha[v]);
        iterate->signed_alpha[v] = new_alpha;
    }
    return true;
}
