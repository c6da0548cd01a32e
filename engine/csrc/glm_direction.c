/* Descent steps in the active coefficients that change no sign. For fixed signs (a face) the objective is
 * smooth. A step comes from the Cholesky factor, or for a very large face from conjugate gradients. */
#include "glm_state.h"
#include <math.h>
#include <string.h>

/* Conjugate gradients stop when the residual has shrunk by the first factor, or by the second if the last
 * step kept the face. They also stop when projection may undo MAX_PROJECTION_LOSS of the gain. */
static const double NEW_FACE_TOLERANCE = 0.1, SAME_FACE_TOLERANCE = 0.02, MAX_PROJECTION_LOSS = 0.3;
enum { MAX_PROJECTION_TRIALS = 60 };

/* Set the solver's `direction` from the coefficients' steps, and model the objective along it. */
static StepModel model_step(glm_solver *solver) {
    StepModel model = {.max_size = INFINITY};
    double *steps = solver->vectors;
    for (int index = 0; index < solver->active_count; index++) {
        const Coefficient *coefficient = solver->active + index;
        double step = steps[index] = coefficient->step;
        model.slope += coefficient->descent * step;
        model.curvature += solver->lambda * coefficient->l2_factor * step * step;
        double breakpoint = step * coefficient->sign < 0 ? -coefficient->value / step : INFINITY;
        model.max_size = breakpoint < model.max_size ? breakpoint : model.max_size;
    }
    glm_multiply_design(solver, steps, solver->direction);
    solver->kernels->multiply_curvature(&solver->loss, solver->state.curvature, solver->direction,
                                        solver->product);
    model.curvature += solver->kernels->dot(solver->direction, solver->product, solver->predictor_size);
    return model;
}

static double find_breakpoint(const Coefficient *coefficient, double change) {
    return change * coefficient->sign < 0 ? -(coefficient->value + coefficient->step) / change : INFINITY;
}

/* Minimise the factor's quadratic model. A coefficient that reaches 0 stays there, and leaves the factor.
 * A partial Newton step scales the model's gradient uniformly, so this needs no pass over the data. */
static void minimize_factor_model(glm_solver *solver) {
    Coefficient *active = solver->active;
    double *changes = solver->vectors, remaining_fraction = 1;
    for (int index = 0; index < solver->active_count; index++)
        active[index].step = 0;
    while (remaining_fraction > 0 && !glm_is_cancelled(solver)) {
        int order = solver->factor.order;
        for (int index = 0; index < order; index++)
            changes[index] = remaining_fraction * active[index].descent;
        glm_solve_factor(solver, changes);
        double step_size = 1;
        for (int index = 0; index < order; index++) {
            double breakpoint = find_breakpoint(active + index, changes[index]);
            step_size = breakpoint < step_size ? fmax(breakpoint, 0) : step_size;
        }
        for (int index = order - 1; index >= 0; index--) {
            if (find_breakpoint(active + index, changes[index]) > step_size || isnan(changes[index])) {
                active[index].step += step_size * changes[index];
            } else {
                active[index].step = -active[index].value;
                glm_remove_from_factor(solver, index);
            }
        }
        remaining_fraction *= 1 - step_size;
    }
}

/* Make the step conjugate to the previous one (Hestenes and Stiefel), which corrects an outdated factor. */
static void conjugate_step(glm_solver *solver) {
    double numerator = 0, denominator = 0, slope = 0, previous_slope = 0;
    for (int index = 0; index < solver->active_count; index++) {
        const Coefficient *coefficient = solver->active + index;
        double gradient_change = coefficient->previous_descent - coefficient->descent;
        numerator -= coefficient->step * gradient_change;
        denominator += coefficient->previous_step * gradient_change;
        slope += coefficient->step * coefficient->descent;
        previous_slope += coefficient->previous_step * coefficient->descent;
    }
    double beta = numerator / denominator;
    if (denominator > 0 && beta > 0 && beta * previous_slope > -slope / 2)
        for (int index = 0; index < solver->active_count; index++)
            solver->active[index].step += beta * solver->active[index].previous_step;
}

/* `is_same_face` means that the previous step had the same face and lambda. */
StepModel glm_compute_factor_step(glm_solver *solver, bool is_same_face) {
    minimize_factor_model(solver);
    if (is_same_face && solver->factor.order == solver->active_count)
        conjugate_step(solver);
    return model_step(solver);
}

/* The Jacobi preconditioner for the columns after centring them with the curvature as weights. */
typedef struct {
    double *means, *diagonal;
} Preconditioner;

static void build_preconditioner(glm_solver *solver, const Preconditioner *preconditioner) {
    size_t length = solver->loss.length;
    double *variances = solver->product;
    memcpy(variances, solver->state.curvature, solver->predictor_size * sizeof(double));
    if (solver->loss.kind == GLM_SOFTMAX)
        for (size_t start = 0; start < solver->predictor_size; start += length)
            for (size_t i = 0; i < length; i++)
                variances[start + i] *= (1 - variances[start + i]) * solver->loss.weights[i];
    for (int index = 0; index < solver->active_count; index++) {
        const Coefficient *coefficient = solver->active + index;
        const Column *column = &coefficient->column;
        const double *weights = variances + coefficient->output_index * length;
        double sum = 0, squares = 0;
        for (size_t entry = 0; entry < column->length; entry++) {
            double weighted = column->values[entry] *
                              weights[column->row_indices ? (size_t)column->row_indices[entry] : entry];
            sum += weighted;
            squares += weighted * column->values[entry];
        }
        double mean = coefficient->sign ? sum / preconditioner->diagonal[coefficient->output_index] : 0;
        double damping = 1e-12 * squares + 1e-16 / (coefficient->inverse_scale * coefficient->inverse_scale);
        preconditioner->means[index] = mean;
        preconditioner->diagonal[index] =
            squares - mean * sum + solver->lambda * coefficient->l2_factor + damping;
    }
}

/* Return the product of `residual` and `result`. */
static double apply_preconditioner(const glm_solver *solver, const Preconditioner *preconditioner,
                                   const double *residual, double *result) {
    for (int index = 0; index < solver->active_count; index++) {
        int intercept_index = solver->active[index].output_index;
        double mean = preconditioner->means[index];
        result[index] =
            (residual[index] - mean * residual[intercept_index]) / preconditioner->diagonal[index];
        result[intercept_index] -= mean * result[index];
    }
    return solver->kernels->dot(residual, result, solver->active_count);
}

/* Set the steps to a truncated Newton step, which may change signs. */
static void run_conjugate_gradient(glm_solver *solver, double relative_tolerance) {
    int count = solver->active_count;
    double *product = solver->vectors, *residual = product + count, *search = residual + count;
    Preconditioner preconditioner = {search + count, search + 2 * (size_t)count};
    build_preconditioner(solver, &preconditioner);
    for (int index = 0; index < count; index++) {
        solver->active[index].step = 0;
        residual[index] = solver->active[index].descent;
    }
    double rho = apply_preconditioner(solver, &preconditioner, residual, search), gain = 0;
    double min_rho = rho * relative_tolerance * relative_tolerance;
    while (solver->pass_count < solver->problem.max_pass_count && !glm_is_cancelled(solver)) {
        glm_multiply_design(solver, search, solver->direction);
        solver->kernels->multiply_curvature(&solver->loss, solver->state.curvature, solver->direction,
                                            solver->product);
        glm_multiply_transpose(solver, solver->product, product);
        for (int index = 0; index < count; index++)
            product[index] += search[index] * (solver->lambda * solver->active[index].l2_factor +
                                               1e-10 * preconditioner.diagonal[index]);
        double alpha = rho / solver->kernels->dot(search, product, count), projection_loss = 0,
               max_violation = 0;
        for (int index = 0; index < count; index++) {
            Coefficient *coefficient = solver->active + index;
            coefficient->step += alpha * search[index];
            residual[index] -= alpha * product[index];
            double margin = (coefficient->value + coefficient->step) * coefficient->sign;
            projection_loss += margin < 0 ? margin * margin * preconditioner.diagonal[index] : 0;
            double violation = fabs(residual[index]) * coefficient->inverse_scale;
            max_violation = violation > max_violation ? violation : max_violation;
        }
        gain += alpha * rho;
        double next_rho = apply_preconditioner(solver, &preconditioner, residual, product);
        if (!(next_rho > min_rho) || projection_loss > MAX_PROJECTION_LOSS * gain ||
            max_violation < solver->problem.iterative_tolerance / 2)
            return;
        for (int index = 0; index < count; index++)
            search[index] = product[index] + next_rho / rho * search[index];
        rho = next_rho;
    }
}

/* A projected search along the Newton step, which lets many coefficients reach 0 at once (More and Toraldo,
 * SIAM J. Optimization 1(1), 1991). */
StepModel glm_compute_iterative_step(glm_solver *solver, bool is_same_face) {
    run_conjugate_gradient(solver, is_same_face ? SAME_FACE_TOLERANCE : NEW_FACE_TOLERANCE);
    double *newton_step = solver->vectors + solver->active_count;
    for (int index = 0; index < solver->active_count; index++)
        newton_step[index] = solver->active[index].step;
    StepModel model = {0};
    for (int trial = 0; trial < MAX_PROJECTION_TRIALS && !glm_is_cancelled(solver); trial++) {
        double step_size = ldexp(1, -trial);
        for (int index = 0; index < solver->active_count; index++) {
            Coefficient *coefficient = solver->active + index;
            double step = step_size * newton_step[index];
            coefficient->step =
                (coefficient->value + step) * coefficient->sign < 0 ? -coefficient->value : step;
        }
        model = model_step(solver);
        if (model.slope > 0.75 * model.curvature)
            break;
    }
    return model;
}
