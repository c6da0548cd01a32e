/* Sequential minimal optimisation with second-order working-set selection (Fan, Chen and Lin, JMLR 6, 2005).
 * An iteration makes two passes over the subproblem: one updates the gradient and selects i, and the other
 * selects j. */
#include "simd.h"
#include "simd_vector.h"

#define TAU 1e-12f /* replaces a quad_coef that is not positive, as in LIBSVM */

/* Store each index in the lowest bits of its key, so that one maximum gives both the key and the index. */
INLINE floats embed_indices(floats keys, ints indices) {
    return (floats)(((ints)keys & -SVM_MAX_WORKING_SET_SIZE) | indices);
}

INLINE int extract_index(float key) {
    int32_t bits;
    memcpy(&bits, &key, sizeof bits);
    return bits & (SVM_MAX_WORKING_SET_SIZE - 1);
}

/* Subtract step * (row_i - row_j) from the gradient, and return the index of its maximum in I_up. Keys are
 * relative to `reference_gradient`, which is near that maximum, so that their reduced precision suffices. */
INLINE int update_gradient_and_select_i(Subproblem *subproblem, int begin, int end, const float *row_i,
                                        const float *row_j, float step, float reference_gradient) {
    float *gradient = subproblem->gradient;
    const float *up_penalty = subproblem->up_penalty;
    ints indices = get_lane_indices() + begin;
    floats best = embed_indices(splat_float(2 * BOUND_PENALTY), indices);
    for (int k = begin; k < end; k += LANES, indices += LANES) {
        floats new_gradient = mul_add_floats(load_floats(row_j + k) - load_floats(row_i + k),
                                             splat_float(step), load_floats(gradient + k));
        store_floats(gradient + k, new_gradient);
        best = max_floats(
            embed_indices(new_gradient - reference_gradient + load_floats(up_penalty + k), indices), best);
    }
    return extract_index(reduce_max_floats(best));
}

typedef struct {
    float gain; /* with j in its lowest bits */
    float violation;
} PairSelection;

/* Select the j in I_low that maximises the objective gain, grad_diff^2 / quad_coef. */
INLINE PairSelection select_j(Subproblem *subproblem, int begin, int end, int i) {
    const float *row_i = subproblem_get_row(subproblem, i), *gradient = subproblem->gradient,
                *low_penalty = subproblem->low_penalty;
    const float *diagonal = subproblem->diagonal;
    floats gmax = splat_float(gradient[i] + subproblem->up_penalty[i]), diagonal_i = splat_float(diagonal[i]),
           max_violation = {0};
    ints indices = get_lane_indices() + begin;
    floats best = embed_indices(splat_float(-1), indices);
    for (int k = begin; k < end; k += LANES, indices += LANES) {
        floats grad_diff =
            max_floats(gmax - load_floats(gradient + k) + load_floats(low_penalty + k), splat_float(0));
        floats quad_coef = max_floats(
            mul_add_floats(load_floats(row_i + k), splat_float(-2), diagonal_i + load_floats(diagonal + k)),
            splat_float(TAU));
        max_violation = max_floats(grad_diff, max_violation);
        best = max_floats(embed_indices(grad_diff * grad_diff / quad_coef, indices), best);
    }
    return (PairSelection){reduce_max_floats(best), reduce_max_floats(max_violation)};
}

/* Increase signed_alpha[i] and decrease signed_alpha[j] by the optimal feasible step, and return it. */
INLINE double update_alpha_pair(Subproblem *subproblem, int i, int j, const float *row_i,
                                const float *row_j) {
    float quad_coef = (row_i[i] - row_i[j]) + (row_j[j] - row_i[j]);
    double step = (subproblem->gradient[i] - subproblem->gradient[j]) / (quad_coef > TAU ? quad_coef : TAU);
    double max_increase = subproblem->upper[i] - subproblem->signed_alpha[i],
           max_decrease = subproblem->signed_alpha[j] - subproblem->lower[j];
    step = step > 0 ? step : 0;
    step = step < max_increase ? step : max_increase;
    step = step < max_decrease ? step : max_decrease;
    subproblem_set_alpha(subproblem, i,
                         step == max_increase ? subproblem->upper[i] : subproblem->signed_alpha[i] + step);
    subproblem_set_alpha(subproblem, j,
                         step == max_decrease ? subproblem->lower[j] : subproblem->signed_alpha[j] - step);
    return step;
}

INLINE int run_smo_on_groups(Subproblem *subproblem, float tolerance, int max_iter, int group_count) {
    const float *row_i = subproblem->diagonal, *row_j = subproblem->diagonal;
    const int group_offsets[] = {0, subproblem->group_ends[0], subproblem->group_ends[1]};
    float step = 0, reference_gradients[2] = {0, 0};
    for (int iteration = 0; iteration < max_iter; iteration++) {
        PairSelection best = {0, 0};
        int i = 0;
        for (int g = 0; g < group_count; g++) {
            int group_i = update_gradient_and_select_i(subproblem, group_offsets[g], group_offsets[g + 1],
                                                       row_i, row_j, step, reference_gradients[g]);
            PairSelection selection = select_j(subproblem, group_offsets[g], group_offsets[g + 1], group_i);
            reference_gradients[g] = subproblem->gradient[group_i];
            if (selection.violation >= tolerance && (best.violation == 0 || selection.gain > best.gain))
                best = selection, i = group_i;
        }
        if (best.violation == 0 || *subproblem->cache->points->cancel_flag)
            return iteration;
        int j = extract_index(best.gain);
        row_i = subproblem_get_row(subproblem, i);
        row_j = subproblem_get_row(subproblem, j);
        step = update_alpha_pair(subproblem, i, j, row_i, row_j);
    }
    update_gradient_and_select_i(subproblem, 0, subproblem->size, row_i, row_j, step, 0);
    return max_iter;
}

/* Return the iteration count, which is less than `max_iter` if the violation fell below `tolerance`. */
static int run_smo(Subproblem *subproblem, float tolerance, int max_iter) {
    return subproblem->group_count == 1 ? run_smo_on_groups(subproblem, tolerance, max_iter, 1)
                                        : run_smo_on_groups(subproblem, tolerance, max_iter, 2);
}
