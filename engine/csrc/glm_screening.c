/* Find the zero coefficients that violate the optimality condition |gradient| <= lambda * l1_factor.
 *
 * Three tests of increasing cost decide it: the last bound on the gradient plus the Cauchy-Schwarz bound on
 * its change; the product of the quantised column and residuals plus its error bound; and the exact product.
 * The bounds are rigorous, so the result is that of computing the whole gradient. */
#include "glm_state.h"
#include <math.h>
#include <stdlib.h>

enum { PREFETCH_DISTANCE = 4, PREFETCH_BYTES = 512 };

typedef struct {
    double step, norm, error_norm;
} QuantizedResiduals;

static QuantizedResiduals quantize_residuals(const glm_solver *solver, const double *residuals) {
    size_t length = solver->loss.length;
    double step = solver->kernels->quantize_vector(residuals, length, solver->quantized_residuals);
    double norm = sqrt(solver->kernels->dot(residuals, residuals, length));
    return (QuantizedResiduals){step, norm, step * sqrt(length) / 2};
}

static double bound_gradient(const glm_solver *solver, int column_index,
                             const QuantizedResiduals *residuals) {
    const ColumnStatistics *column = solver->statistics + column_index;
    size_t length = solver->loss.length;
    double product = solver->kernels->dot_quantized(solver->quantized_columns + column_index * length,
                                                    solver->quantized_residuals, length);
    return fabs(product) * column->step * residuals->step + column->error_norm * residuals->norm +
           (column->norm + column->error_norm) * residuals->error_norm;
}

/* Set lambda to a value at which the null model is optimal. All bounds start as expired. */
void glm_initialize_screening(glm_solver *solver) {
    const glm_problem *problem = &solver->problem;
    size_t index = 0;
    for (int output_index = 0; output_index < problem->output_count; output_index++) {
        const double *residuals = solver->state.residuals + output_index * solver->loss.length;
        QuantizedResiduals quantized = quantize_residuals(solver, residuals);
        for (int j = 0; j < problem->x.column_count; j++, index++) {
            double bound = problem->x.column_starts
                               ? fabs(glm_dot_column(solver, solver->columns + j, residuals))
                               : bound_gradient(solver, j, &quantized);
            solver->lambda = fmax(solver->lambda, bound / problem->l1_factors[j]);
            solver->bounds[index] = INFINITY;
            solver->expiries[index] = solver->statistics[j].scale > 0 ? -INFINITY : INFINITY;
        }
    }
}

/* Return the new drift. Its slight inflation covers the rounding error of the bounds, and after an overflow
 * it is infinite, so that all of them expire. */
static double update_drift(glm_solver *solver, int output_index) {
    size_t length = solver->loss.length, offset = output_index * length;
    double distance = solver->kernels->assign_scaled(1 / solver->lambda, solver->state.residuals + offset,
                                                     length, solver->dual_point + offset);
    return solver->drifts[output_index] =
               fmin(solver->drifts[output_index] * (1 + 1e-13) + distance, INFINITY);
}

static void prefetch_quantized_column(const glm_solver *solver, int column_index) {
    size_t length = solver->loss.length;
    for (size_t offset = 0; offset < length && offset < PREFETCH_BYTES; offset += 64)
        __builtin_prefetch(solver->quantized_columns + column_index * length + offset);
}

/* Append one output's violators to the first `count`. Return the new count, or -1 if out of memory. */
static int find_violators(glm_solver *solver, int output_index, double min_violation, int count) {
    const glm_problem *problem = &solver->problem;
    const double *residuals = solver->state.residuals + output_index * solver->loss.length;
    size_t offset = (size_t)output_index * problem->x.column_count;
    double *bounds = solver->bounds + offset, *expiries = solver->expiries + offset;
    double drift = update_drift(solver, output_index), inverse_lambda = 1 / solver->lambda;
    QuantizedResiduals quantized = {0};
    int *expired = solver->expired_columns, expired_count = 0;
    for (int j = 0, column_count = problem->x.column_count; j < column_count; j++) {
        expired[expired_count] = j; /* A branch here would often be mispredicted. */
        expired_count += !(drift <= expiries[j]);
    }
    for (int position = 0; position < expired_count; position++) {
        int j = expired[position];
        if (!problem->x.column_starts && position + PREFETCH_DISTANCE < expired_count)
            prefetch_quantized_column(solver, expired[position + PREFETCH_DISTANCE]);
        const ColumnStatistics *column = solver->statistics + j;
        double l1 = solver->lambda * problem->l1_factors[j], threshold = l1 + min_violation * column->scale;
        double bound = solver->lambda * (bounds[j] + column->norm * drift);
        if (bound <= threshold)
            continue;
        if (!problem->x.column_starts) {
            if (!quantized.step)
                quantized = quantize_residuals(solver, residuals);
            bound = bound_gradient(solver, j, &quantized);
        }
        if (!(bound <= threshold)) {
            if (!glm_load_column(solver, j))
                return -1;
            double gradient = glm_dot_column(solver, solver->columns + j, residuals);
            if ((bound = fabs(gradient)) > threshold)
                solver->violators[count++] =
                    (Violator){(bound - l1) / column->scale, gradient, j, output_index};
        }
        bounds[j] = bound * inverse_lambda - column->norm * drift;
        expiries[j] = isinf(drift) ? -INFINITY : (problem->l1_factors[j] - bounds[j]) / column->norm;
    }
    return count;
}

/* A total order, so that the result does not depend on the implementation of qsort. */
static int compare_violators(const void *left, const void *right) {
    const Violator *a = left, *b = right;
    if (a->violation != b->violation)
        return a->violation > b->violation ? -1 : 1;
    return a->column_index != b->column_index ? a->column_index - b->column_index
                                              : a->output_index - b->output_index;
}

/* Activate the `max_count` coefficients with the largest violations above `min_violation`. */
bool glm_activate_violators(glm_solver *solver, double min_violation, int max_count) {
    const glm_problem *problem = &solver->problem;
    int count = 0;
    for (int output_index = 0; output_index < problem->output_count; output_index++)
        if ((count = find_violators(solver, output_index, min_violation, count)) < 0)
            return false;
    qsort(solver->violators, count, sizeof(Violator), compare_violators);
    for (int rank = 0; rank < count && rank < max_count; rank++) {
        const Violator *violator = solver->violators + rank;
        int j = violator->column_index;
        double sign = violator->gradient > 0 ? -1 : 1, l1_factor = problem->l1_factors[j];
        solver->active[solver->active_count++] =
            (Coefficient){.column = solver->columns[j],
                          .column_index = j,
                          .output_index = violator->output_index,
                          .l1_factor = l1_factor,
                          .l2_factor = problem->l2_factors[j],
                          .inverse_scale = 1 / solver->statistics[j].scale,
                          .sign = sign,
                          .descent = -violator->gradient - solver->lambda * l1_factor * sign};
        size_t index = (size_t)violator->output_index * problem->x.column_count + j;
        solver->bounds[index] = -INFINITY;
        solver->expiries[index] = INFINITY;
    }
    return true;
}

/* Deactivate the coefficients that have reached 0, and return whether there were any. */
bool glm_deactivate_zeros(glm_solver *solver) {
    int intercept_count = solver->problem.output_count, count = intercept_count;
    for (int index = solver->factor.order - 1; index >= intercept_count; index--)
        if (solver->active[index].value == 0)
            glm_remove_from_factor(solver, index);
    for (int index = intercept_count; index < solver->active_count; index++) {
        const Coefficient *coefficient = solver->active + index;
        if (coefficient->value != 0) {
            if (count++ != index)
                solver->active[count - 1] = *coefficient;
            continue;
        }
        size_t bound_index =
            (size_t)coefficient->output_index * solver->problem.x.column_count + coefficient->column_index;
        solver->bounds[bound_index] = INFINITY;
        solver->expiries[bound_index] = -INFINITY;
    }
    bool has_changed = count < solver->active_count;
    solver->active_count = count;
    return has_changed;
}
