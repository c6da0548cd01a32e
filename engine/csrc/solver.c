/* A decomposition solver for the dual problem of all five LIBSVM formulations:
 *
 *     maximise    linear_term . signed_alpha - signed_alpha' K signed_alpha / 2
 *     subject to  signed_alpha[v] lies between 0 and C * bound_scale[v],
 *                 the sum of signed_alpha over each variable group is constant.
 *
 * The formulations and the stopping rule, gmax - gmin < tolerance, are those of Chang and Lin, "LIBSVM: a
 * library for support vector machines". The subproblems are solved by the SMO method of Fan, Chen and Lin
 * (JMLR 6, 2005) and by Newton steps. If K is nearly the identity, Jacobi steps replace them.
 *
 * This is the outer loop, in double precision. Each round checks the KKT conditions on all variables,
 * optimises a working set, and updates the outputs, K * coefficients. */
#include "solver.h"
#include "jacobi.h"
#include "simd.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define OPERATIONS_PER_PAUSE 4e9 /* the operation_count at which svm_solve returns SVM_PAUSED */

typedef struct {
    svm_kernel_cache *cache;
    const svm_path *path;
    Iterate iterate;
    Subproblem subproblem;
    VariableGroup groups[2];
    int32_t *changed_rows;
    double *deltas;
    double operation_count; /* an estimate; one operation takes as long as adding a kernel value */
} Solver;

static double get_coefficient(const Iterate *iterate, int row) {
    return iterate->dual->variable_count > iterate->dual->row_count
               ? iterate->signed_alpha[row] + iterate->signed_alpha[row + iterate->dual->row_count]
               : iterate->signed_alpha[row];
}

/* Apply the changes of signed_alpha to the outputs. Return SVM_PAUSED if the caller must do so. */
static int update_outputs(Solver *solver) {
    Iterate *iterate = &solver->iterate;
    int changed_count = 0, row_count = iterate->dual->row_count;
    int32_t *restrict changed_rows = solver->changed_rows;
    double *restrict deltas = solver->deltas;
    for (int row = 0; row < row_count; row++)
        deltas[row] = get_coefficient(iterate, row) - iterate->applied_coefficients[row];
    for (int row = 0; row < row_count; row++) {
        changed_rows[changed_count] = row;
        changed_count += deltas[row] != 0;
    }
    for (int k = 0; k < changed_count; k++)
        deltas[k] = deltas[changed_rows[k]];
    if (!changed_count)
        return SVM_DONE;
    if (solver->cache->columns.column_count < row_count)
        return SVM_PAUSED;
    for (int k = 0; k < changed_count; k++)
        iterate->applied_coefficients[solver->changed_rows[k]] =
            get_coefficient(iterate, solver->changed_rows[k]);
    solver->operation_count += (double)changed_count * row_count;
    return svm_kernel_cache_add_rows(solver->cache, changed_count, solver->changed_rows, solver->deltas,
                                     iterate->outputs);
}

/* Update the gradient, and return the maximum KKT violation, or NaN on overflow. */
static double compute_kkt_violation(Solver *solver) {
    double violation = 0;
    for (VariableGroup *group = solver->groups; group < solver->groups + solver->subproblem.group_count;
         group++) {
        if (!solver->cache->simd->check_kkt_conditions(&solver->iterate, group))
            return NAN;
        violation = fmax(violation, group->gmax - group->gmin);
    }
    return violation;
}

/* Return the group's Lagrange multiplier as LIBSVM does: the mean gradient of the free variables, or the
 * midpoint of [gmax, gmin] if none is free. The objective is maximised here, so with one group the result is
 * minus LIBSVM's rho. */
static double calculate_rho(const Iterate *iterate, const VariableGroup *group) {
    double free_sum = 0;
    int free_count = 0;
    for (int v = group->begin; v < group->end; v++) {
        bool is_free = (iterate->signed_alpha[v] != 0) &
                       (iterate->signed_alpha[v] != iterate->C * iterate->dual->bound_scale[v]);
        free_sum += is_free * iterate->gradient[v];
        free_count += is_free;
    }
    if (free_count)
        return free_sum / free_count;
    if (isinf(group->gmax) || isinf(group->gmin))
        return isinf(group->gmax) ? group->gmin : group->gmax;
    return (group->gmax + group->gmin) / 2;
}

/* The nu-SVC solution is divided by its margin, so a small margin needs a proportionally small tolerance. */
static double get_effective_tolerance(const Solver *solver) {
    const Iterate *iterate = &solver->iterate;
    if (solver->subproblem.group_count == 1 || iterate->dual->variable_count > iterate->dual->row_count)
        return solver->path->tolerance;
    double margin = (calculate_rho(iterate, solver->groups + 1) - calculate_rho(iterate, solver->groups)) / 2;
    return solver->path->tolerance * fmin(fmax(margin, 1e-7), 1);
}

static void write_result(const Solver *solver, bool converged, double *result) {
    const Iterate *iterate = &solver->iterate;
    double objective = 0;
    for (int v = 0; v < iterate->dual->variable_count; v++)
        objective -= iterate->signed_alpha[v] * (iterate->dual->linear_term[v] + iterate->gradient[v]) / 2;
    for (int g = 0; g < solver->subproblem.group_count; g++)
        result[SVM_INFO_MULTIPLIER + g] = calculate_rho(iterate, solver->groups + g);
    result[SVM_INFO_OBJECTIVE] = objective;
    result[SVM_INFO_ITERATIONS] = solver->iterate.counters[SVM_STATE_ITERATIONS];
    result[SVM_INFO_CONVERGED] = converged;
    memcpy(result + SVM_INFO_SIZE, iterate->applied_coefficients,
           2 * sizeof *result * iterate->dual->row_count); /* and the outputs */
}

/* Set C to `next_c`, and scale signed_alpha by next_c / C if that gives a better start. Along signed_alpha,
 * the objective is maximal at a factor of linear_part / quadratic_part. Scaling violates the KKT conditions
 * of the free variables, so scale only if bounded_count > free_count / 5; a few bounded variables may be just
 * duplicate rows with different labels. With two groups, always scale, because the group sums are
 * proportional to C. */
static void warm_start_next_c(Solver *solver, double next_c) {
    Iterate *iterate = &solver->iterate;
    const svm_dual *dual = iterate->dual;
    double linear_part = 0, quadratic_part = 0;
    int bounded_count = 0;
    for (int v = 0; v < dual->variable_count; v++) {
        bounded_count +=
            (iterate->signed_alpha[v] != 0) & (iterate->signed_alpha[v] == iterate->C * dual->bound_scale[v]);
        linear_part += iterate->signed_alpha[v] * dual->linear_term[v];
        quadratic_part += iterate->signed_alpha[v] * iterate->outputs[get_row_index(dual, v)];
    }
    if ((linear_part > 1.5 * quadratic_part && 5 * bounded_count > solver->groups[0].free_count) ||
        solver->subproblem.group_count == 2) {
        double ratio = next_c / iterate->C;
        for (int v = 0; v < dual->variable_count; v++) {
            double scaled_alpha = iterate->signed_alpha[v] * ratio;
            double next_bound = next_c * dual->bound_scale[v];
            bool is_bounded = iterate->signed_alpha[v] == iterate->C * dual->bound_scale[v];
            iterate->signed_alpha[v] =
                is_bounded || fabs(scaled_alpha) > fabs(next_bound) ? next_bound : scaled_alpha;
        }
        for (int row = 0; row < dual->row_count; row++) {
            iterate->applied_coefficients[row] = get_coefficient(iterate, row);
            iterate->outputs[row] *= ratio;
        }
    }
    iterate->C = next_c;
}

/* Return whether many free variables needed repeated updates, in this round or at this C. */
static bool is_strongly_coupled(const Solver *solver, int64_t iteration_count) {
    int free_count = solver->groups[0].free_count + solver->groups[1].free_count, changed_count = 0;
    for (int k = 0; k < solver->subproblem.size; k++)
        changed_count += solver->subproblem.variable_indices[k] >= 0 &&
                         solver->iterate.last_change[solver->subproblem.variable_indices[k]] > 0;
    double total_iterations = solver->iterate.counters[SVM_STATE_ITERATIONS];
    return free_count > 200 && (iteration_count > 1.5 * changed_count + 16 ||
                                total_iterations > 2 * free_count + solver->iterate.dual->row_count / 2);
}

static bool try_jacobi_round(const Solver *solver, double tolerance) {
    const Iterate *iterate = &solver->iterate;
    bool is_applicable = solver->cache->kernel->type == SVM_RBF && solver->subproblem.group_count == 1 &&
                         iterate->dual->variable_count == iterate->dual->row_count &&
                         iterate->counters[SVM_STATE_ROUNDS] < MAX_JACOBI_ROUNDS;
    if (!is_applicable || !jacobi_is_effective(iterate, solver->groups, tolerance) ||
        !jacobi_take_step(iterate, solver->groups))
        return false;
    iterate->counters[SVM_STATE_ROUNDS]++;
    iterate->counters[SVM_STATE_ITERATIONS]++;
    return true;
}

static int run_round(Solver *solver, double violation, double tolerance) {
    if (try_jacobi_round(solver, tolerance))
        return SVM_DONE;
    Subproblem *subproblem = &solver->subproblem;
    if (!subproblem_load(subproblem, &solver->iterate, solver->groups))
        return SVM_NO_MEMORY;
    int64_t iteration_count = subproblem_solve(subproblem, violation, 0.9 * tolerance);
    Iterate *iterate = &solver->iterate;
    subproblem_store(subproblem, iterate);
    iterate->counters[SVM_STATE_ROUNDS]++;
    iterate->counters[SVM_STATE_ITERATIONS] += iteration_count;
    if (is_strongly_coupled(solver, iteration_count))
        iterate->counters[SVM_STATE_COUPLED] = true;
    /* The factorisation, the SMO iterations, and the selection of the working set. */
    solver->operation_count += pow(subproblem->size, 3) / 100 + 4.0 * iteration_count * subproblem->size +
                               30.0 * iterate->dual->variable_count;
    return *solver->cache->points->cancel_flag ? SVM_CANCELLED : SVM_DONE;
}

static int solve_path(Solver *solver, double *results) {
    const svm_path *path = solver->path;
    double *counters = solver->iterate.counters;
    while (solver->operation_count < OPERATIONS_PER_PAUSE) {
        int status = update_outputs(solver);
        if (status != SVM_DONE)
            return status;
        double violation = compute_kkt_violation(solver), tolerance = get_effective_tolerance(solver);
        bool reached_max_iter =
            counters[SVM_STATE_ITERATIONS] + 1000 * counters[SVM_STATE_ROUNDS] >= path->max_iter;
        if (violation >= tolerance && !reached_max_iter) {
            if ((status = run_round(solver, violation, tolerance)) != SVM_DONE)
                return status;
            continue;
        }
        size_t c_index = counters[SVM_STATE_C_INDEX]++;
        write_result(solver, violation < tolerance,
                     results + c_index * (SVM_INFO_SIZE + 2 * solver->iterate.dual->row_count));
        counters[SVM_STATE_ITERATIONS] = counters[SVM_STATE_ROUNDS] = 0;
        if (counters[SVM_STATE_C_INDEX] == path->c_count)
            return SVM_DONE;
        warm_start_next_c(solver, path->c_values[c_index + 1]);
    }
    return SVM_PAUSED;
}

int svm_solve(svm_kernel_cache *cache, const svm_path *path, double *state, double *results,
              float *workspace) {
    const svm_dual *dual = cache->dual;
    size_t variable_count = dual->variable_count;
    double *signed_alpha = state + SVM_STATE_COUNTER_COUNT + variable_count;
    double *double_buffer = malloc(4 * variable_count * sizeof *double_buffer);
    int32_t *int_buffer = malloc(7 * variable_count * sizeof *int_buffer);
    Solver solver = {
        .cache = cache,
        .path = path,
        .groups = {{.end = dual->second_group_start},
                   {.begin = dual->second_group_start, .end = dual->variable_count}},
    };
    int status = SVM_NO_MEMORY;
    if (subproblem_init(&solver.subproblem, cache, workspace) && double_buffer && int_buffer) {
        solver.iterate = (Iterate){
            .dual = dual,
            .C = path->c_values[(int)state[SVM_STATE_C_INDEX]],
            .counters = state,
            .last_change = state + SVM_STATE_COUNTER_COUNT,
            .signed_alpha = signed_alpha,
            .applied_coefficients = signed_alpha + variable_count,
            .outputs = signed_alpha + variable_count + dual->row_count,
            .gradient = double_buffer,
            .gradient_up = double_buffer + variable_count,
            .gradient_low = double_buffer + 2 * variable_count,
            .alpha_status = int_buffer,
            .index_scratch = int_buffer + variable_count,
            .selected_mask = (uint8_t *)(int_buffer + 5 * variable_count),
        };
        solver.deltas = double_buffer + 3 * variable_count;
        solver.changed_rows = int_buffer + 6 * variable_count;
        status = solve_path(&solver, results);
    }
    subproblem_free(&solver.subproblem);
    free(double_buffer);
    free(int_buffer);
    return status;
}
