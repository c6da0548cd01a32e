/* An active-set Newton method for the problem in glm.h.
 *
 * An iteration activates the zero coefficients that most violate the optimality conditions, computes a step
 * that changes no sign, searches along it, and deactivates the coefficients that have reached 0. Unlike
 * coordinate descent, it needs no more iterations when the columns are correlated. */
#include "glm_state.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MIN_ENTERING_LIMIT = 10,
    MAX_BACKTRACKS = 60,
    SLOW_PASS_COUNT = 2000,
    MAX_CONTINUATION_STEPS = 30, /* halvings of lambda on the way to a distant one */
    CONTINUATION_ITERATIONS = 5
};
/* A face is factorised if it is small, or its order squared is at most this many times its stored values. */
static const double SMALL_ORDER = 400, MAX_FACTOR_DENSITY = 8;
/* A factor is recomputed once slow iterations with it have cost this fraction of doing so. */
static const double REFACTOR_COST_FRACTION = 1;
static const double SLOW_CONTRACTION = 0.03;

static void update_gradients(glm_solver *solver) {
    glm_multiply_transpose(solver, solver->state.residuals, solver->vectors);
    for (int index = 0; index < solver->active_count; index++)
        solver->active[index].gradient = solver->vectors[index];
}

/* Return the largest violation among the active coefficients, or NaN after an overflow. */
static double update_descent(glm_solver *solver) {
    double max_violation = 0;
    for (int index = 0; index < solver->active_count; index++) {
        Coefficient *coefficient = solver->active + index;
        double penalty =
            coefficient->l1_factor * coefficient->sign + coefficient->l2_factor * coefficient->value;
        coefficient->previous_descent = coefficient->descent;
        coefficient->descent = -coefficient->gradient - solver->lambda * penalty;
        double violation = fabs(coefficient->descent) * coefficient->inverse_scale;
        max_violation = violation > max_violation || isnan(violation) ? violation : max_violation;
    }
    return max_violation;
}

/* Return the objective's derivative along the step, at the trial state that `step_size` leads to. */
static double compute_trial_slope(const glm_solver *solver, double step_size) {
    double penalty_slope = 0;
    for (int index = 0; index < solver->active_count; index++) {
        const Coefficient *coefficient = solver->active + index;
        double value = coefficient->value + step_size * coefficient->step;
        penalty_slope +=
            (coefficient->l1_factor * coefficient->sign + coefficient->l2_factor * value) * coefficient->step;
    }
    return solver->lambda * penalty_slope +
           solver->kernels->dot(solver->trial_state.residuals, solver->direction, solver->predictor_size);
}

/* Set the trial state, and return a step size that decreases the objective, or 0.
 *
 * Either of two tests proves a decrease, and neither suffers from the cancellation in comparing objectives.
 * The objective is convex, so it has decreased if its slope is still negative. And if the predictor changes
 * by at most 1 (for the softmax 1/2), the curvature grows at most by exp(t / step_size), so the objective is
 * below -slope t + 0.72 curvature t^2. */
static double search_line(glm_solver *solver, const StepModel *model) {
    double newton_size = model->slope / model->curvature;
    double step_size = newton_size > 0.75 * model->max_size ? model->max_size : newton_size;
    double max_change = solver->kernels->max_abs(solver->direction, solver->predictor_size);
    max_change *= solver->loss.kind == GLM_SQUARED ? 0 : solver->loss.kind == GLM_SOFTMAX ? 2 : 1;
    for (int trial = 0; trial < MAX_BACKTRACKS && step_size > 0 && isfinite(step_size); trial++) {
        solver->kernels->evaluate_loss(&solver->loss, solver->state.predictor, step_size, solver->direction,
                                       &solver->trial_state);
        if (step_size * max_change <= 1)
            return step_size;
        double slope = compute_trial_slope(solver, step_size);
        if (slope <= 0)
            return step_size;
        step_size *= fmax(0.1, 0.95 * model->slope / (model->slope + slope));
    }
    return 0;
}

static void accept_trial(glm_solver *solver, double step_size) {
    for (int index = 0; index < solver->active_count; index++) {
        Coefficient *coefficient = solver->active + index;
        bool reaches_zero =
            coefficient->step * coefficient->sign < 0 && -coefficient->value / coefficient->step <= step_size;
        coefficient->previous_step = step_size * coefficient->step;
        coefficient->value = reaches_zero ? 0 : coefficient->value + coefficient->previous_step;
    }
    LossState previous = solver->state;
    solver->state = solver->trial_state;
    solver->trial_state = previous;
}

/* Return the cost of factorising the face, in iterations, or infinity if conjugate gradients are better. */
static double estimate_factor_cost(const glm_solver *solver) {
    double order = solver->active_count, value_count = 0;
    for (int index = 0; index < solver->active_count; index++)
        value_count += solver->active[index].column.length;
    bool is_efficient = order <= SMALL_ORDER || order * order <= MAX_FACTOR_DENSITY * value_count;
    if (order > solver->problem.max_factor_order || !(is_efficient || solver->is_ill_conditioned))
        return INFINITY;
    double factor_cost =
        order * (value_count / 2 + order * order / 6) / 2 + 3 * order * solver->predictor_size;
    return factor_cost / (2 * value_count + order * order + 20 * solver->predictor_size);
}

static int minimize(glm_solver *solver, double lambda, int max_iter) {
    double previous_violation = INFINITY;
    bool is_same_face = false;
    solver->lambda = lambda;
    solver->pass_count = 0;
    for (int iteration = 0; iteration < max_iter; iteration++) {
        double violation = update_descent(solver), factor_cost = estimate_factor_cost(solver);
        double tolerance =
            isinf(factor_cost) ? solver->problem.iterative_tolerance : solver->problem.tolerance;
        int previous_count = solver->active_count;
        if (isnan(violation))
            break;
        /* The first step follows the path on the previous face, which leaves far fewer violators. */
        if (iteration || violation <= tolerance) {
            int entering_limit = MIN_ENTERING_LIMIT + previous_count / (isinf(factor_cost) ? 1 : 8);
            if (!glm_activate_violators(solver, fmax(tolerance, violation / 2), entering_limit))
                return GLM_OUT_OF_MEMORY;
            if (solver->active_count == previous_count && violation <= tolerance)
                return GLM_CONVERGED;
        }
        bool is_slow = is_same_face && violation > SLOW_CONTRACTION * previous_violation;
        is_same_face &= solver->active_count == previous_count;
        previous_violation = violation;
        StepModel model;
        if (isinf(factor_cost)) {
            glm_reset_factor(solver);
            model = glm_compute_iterative_step(solver, is_same_face);
            solver->is_ill_conditioned |= solver->pass_count > SLOW_PASS_COUNT;
        } else {
            bool is_exact = solver->loss.kind == GLM_SQUARED && !solver->problem.l2_factors[0];
            solver->factor.slow_iteration_count += is_slow || (!is_exact && !is_same_face && iteration > 1);
            if (solver->factor.slow_iteration_count > REFACTOR_COST_FRACTION * factor_cost) {
                glm_reset_factor(solver);
                is_same_face = false;
            }
            if (!glm_extend_factor(solver))
                return GLM_OUT_OF_MEMORY;
            model = glm_compute_factor_step(solver, is_same_face);
        }
        double step_size = search_line(solver, &model);
        if (step_size > 0)
            accept_trial(solver, step_size);
        else
            glm_reset_factor(solver);
        is_same_face = !glm_deactivate_zeros(solver) && step_size > 0;
        update_gradients(solver);
        if (glm_is_cancelled(solver))
            return GLM_CANCELLED;
        if (solver->pass_count >= solver->problem.max_pass_count)
            break;
    }
    return GLM_NOT_CONVERGED;
}

int glm_solve(glm_solver *solver, double lambda, double *coef, double *intercepts) {
    int status = GLM_CONVERGED;
    for (int step = 0;
         step < MAX_CONTINUATION_STEPS && lambda < solver->lambda / 2 && status <= GLM_NOT_CONVERGED; step++)
        status = minimize(solver, solver->lambda / 2, CONTINUATION_ITERATIONS);
    if (status <= GLM_NOT_CONVERGED)
        status = minimize(solver, lambda, solver->problem.max_pass_count);
    for (int index = 0; index < solver->active_count; index++) {
        const Coefficient *coefficient = solver->active + index;
        size_t output_index = coefficient->output_index;
        if (!coefficient->sign) {
            intercepts[output_index] = coefficient->value;
            continue;
        }
        coef[output_index * solver->problem.x.column_count + coefficient->column_index] = coefficient->value;
        intercepts[output_index] -= coefficient->value * solver->statistics[coefficient->column_index].mean;
    }
    return status;
}
