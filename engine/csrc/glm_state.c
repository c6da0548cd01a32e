/* Create a solver at the null model, and free it. */
#include "glm_state.h"
#include <stdlib.h>
#include <string.h>

const GlmKernels *glm_select_kernels(int allow_avx2) {
#ifdef __x86_64__
    if (allow_avx2 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return &glm_kernels_avx2;
#endif
    (void)allow_avx2;
    return &glm_kernels_baseline;
}

/* All arrays shaped like the predictor share one allocation, which starts at `loss.weights`. */
static bool allocate_row_arrays(glm_solver *solver) {
    double **arrays[] = {&solver->loss.weights,
                         &solver->loss.targets,
                         &solver->state.predictor,
                         &solver->state.residuals,
                         &solver->state.curvature,
                         &solver->trial_state.predictor,
                         &solver->trial_state.residuals,
                         &solver->trial_state.curvature,
                         &solver->direction,
                         &solver->product,
                         &solver->dual_point,
                         &solver->factor.curvature,
                         &solver->factor.products};
    size_t array_count = sizeof arrays / sizeof *arrays;
    size_t byte_count = (array_count + BATCH_SIZE - 1) * solver->predictor_size * sizeof(double);
    double *memory = aligned_alloc(64, byte_count);
    if (!memory)
        return false;
    memset(memory, 0, byte_count);
    for (size_t index = 0; index < array_count; index++)
        *arrays[index] = memory + index * solver->predictor_size;
    return true;
}

static bool allocate_coefficient_arrays(glm_solver *solver) {
    size_t count = (size_t)solver->problem.output_count * (solver->problem.x.column_count + 1);
    solver->active = calloc(count, sizeof(Coefficient));
    solver->vectors = calloc(count, VECTOR_COUNT * sizeof(double));
    solver->bounds = calloc(count, sizeof(double));
    solver->expiries = calloc(count, sizeof(double));
    solver->violators = calloc(count, sizeof(Violator));
    solver->expired_columns = calloc(solver->problem.x.column_count + 1, sizeof(int));
    solver->drifts = calloc(solver->problem.output_count, sizeof(double));
    solver->quantized_residuals = calloc(solver->loss.length, sizeof(int16_t));
    return solver->active && solver->vectors && solver->bounds && solver->expiries && solver->violators &&
           solver->expired_columns && solver->drifts && solver->quantized_residuals;
}

static void set_null_model(glm_solver *solver) {
    const glm_problem *problem = &solver->problem;
    size_t row_count = problem->x.row_count, length = solver->loss.length;
    const Column *ones = solver->columns + problem->x.column_count;
    memcpy(solver->loss.weights, problem->sample_weight, row_count * sizeof(double));
    for (int k = 0; k < problem->output_count; k++) {
        memcpy(solver->loss.targets + k * length, problem->targets + k * row_count,
               row_count * sizeof(double));
        glm_add_column(solver, ones, problem->null_intercepts[k], solver->direction + k * length);
        solver->active[solver->active_count++] = (Coefficient){
            .column = *ones, .output_index = k, .inverse_scale = 1, .value = problem->null_intercepts[k]};
    }
    solver->kernels->evaluate_loss(&solver->loss, solver->direction, 0, solver->direction, &solver->state);
    glm_initialize_screening(solver);
    glm_reset_factor(solver);
}

glm_solver *glm_create(const glm_problem *problem) {
    glm_solver *solver = calloc(1, sizeof *solver);
    if (!solver)
        return NULL;
    size_t length = ((size_t)problem->x.row_count + ROW_PADDING - 1) / ROW_PADDING * ROW_PADDING;
    solver->problem = *problem;
    solver->kernels = glm_select_kernels(problem->allow_avx2);
    solver->loss = (Loss){.kind = problem->loss, .output_count = problem->output_count, .length = length};
    solver->predictor_size = length * problem->output_count;
    if (!allocate_row_arrays(solver) || !allocate_coefficient_arrays(solver) || !glm_create_design(solver)) {
        glm_destroy(solver);
        return NULL;
    }
    set_null_model(solver);
    return solver;
}

void glm_destroy(glm_solver *solver) {
    glm_destroy_design(solver);
    void *arrays[] = {
        solver->loss.weights,    solver->active,     solver->vectors, solver->bounds,
        solver->expiries,        solver->violators,  solver->drifts,  solver->quantized_residuals,
        solver->expired_columns, solver->factor.rows};
    for (size_t index = 0; index < sizeof arrays / sizeof *arrays; index++)
        free(arrays[index]);
    free(solver);
}
