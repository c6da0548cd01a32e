/* The columns of the design matrix, and products with the active ones.
 * A dense column is centred and copied when it is first needed; most columns of a wide matrix never are. */
#include "glm_state.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

static void describe_sparse_column(glm_solver *solver, int column_index) {
    Column column = solver->columns[column_index] = glm_get_sparse_column(&solver->problem.x, column_index);
    double squares = 0, weighted_squares = 0;
    for (size_t entry = 0; entry < column.length; entry++) {
        double square = column.values[entry] * column.values[entry];
        squares += square;
        weighted_squares += solver->problem.sample_weight[column.row_indices[entry]] * square;
    }
    solver->statistics[column_index] =
        (ColumnStatistics){.norm = sqrt(squares), .scale = sqrt(weighted_squares)};
}

bool glm_create_design(glm_solver *solver) {
    const glm_problem *problem = &solver->problem;
    size_t length = solver->loss.length, column_count = problem->x.column_count;
    solver->columns = calloc(column_count + 1, sizeof(Column));
    solver->statistics = calloc(column_count + 1, sizeof(ColumnStatistics));
    if (!solver->columns || !solver->statistics || !glm_load_column(solver, column_count))
        return false;
    if (problem->x.column_starts) {
        for (size_t j = 0; j < column_count; j++)
            describe_sparse_column(solver, j);
        return true;
    }
    if (!(solver->quantized_columns = calloc(column_count, length)))
        return false;
    for (size_t j = 0; j < column_count && !glm_is_cancelled(solver); j += TILE_WIDTH)
        solver->kernels->quantize_tile(problem, j, length, solver->statistics + j,
                                       solver->quantized_columns + j * length);
    return true;
}

void glm_destroy_design(glm_solver *solver) {
    int column_count = solver->problem.x.column_count;
    for (int j = solver->problem.x.column_starts ? column_count : 0; solver->columns && j <= column_count;
         j++)
        free((void *)solver->columns[j].values);
    free(solver->columns);
    free(solver->statistics);
    free(solver->quantized_columns);
}

bool glm_load_column(glm_solver *solver, int column_index) {
    if (solver->columns[column_index].values)
        return true;
    size_t length = solver->loss.length, row_count = solver->problem.x.row_count;
    double *values = aligned_alloc(64, length * sizeof(double));
    if (!values)
        return false;
    size_t stride = solver->problem.x.column_count;
    double mean = solver->statistics[column_index].mean;
    bool is_intercept = column_index == solver->problem.x.column_count;
    const int32_t *row_indices = solver->problem.x.row_indices;
    for (size_t i = 0; i < row_count; i++)
        values[i] =
            is_intercept ? 1 : solver->problem.x.values[row_indices[i] * stride + column_index] - mean;
    memset(values + row_count, 0, (length - row_count) * sizeof(double));
    solver->columns[column_index] = (Column){values, NULL, length};
    return true;
}

double glm_dot_column(const glm_solver *solver, const Column *column, const double *vector) {
    return column->row_indices ? glm_dot_sparse(column, vector)
                               : solver->kernels->dot(column->values, vector, column->length);
}

void glm_add_column(const glm_solver *solver, const Column *column, double scale, double *vector) {
    if (!column->row_indices)
        solver->kernels->add_scaled(scale, column->values, column->length, vector);
    else
        for (size_t entry = 0; entry < column->length; entry++)
            vector[column->row_indices[entry]] += scale * column->values[entry];
}

/* Set `result`, shaped like the predictor, to the change that `steps` in the active coefficients cause. */
void glm_multiply_design(glm_solver *solver, const double *steps, double *result) {
    size_t length = solver->loss.length;
    memset(result, 0, solver->predictor_size * sizeof(double));
    solver->pass_count++;
    int index = 0;
    if (!solver->problem.x.column_starts && solver->loss.output_count == 1)
        for (; index + BATCH_SIZE <= solver->active_count; index += BATCH_SIZE) {
            const double *columns[BATCH_SIZE];
            for (int k = 0; k < BATCH_SIZE; k++)
                columns[k] = solver->active[index + k].column.values;
            solver->kernels->add_scaled_batch(steps + index, columns, length, result);
        }
    for (; index < solver->active_count; index++) {
        const Coefficient *coefficient = solver->active + index;
        glm_add_column(solver, &coefficient->column, steps[index],
                       result + coefficient->output_index * length);
    }
}

/* The transpose of glm_multiply_design. It runs backwards, to start with the columns that are in cache. */
void glm_multiply_transpose(glm_solver *solver, const double *vector, double *results) {
    size_t length = solver->loss.length;
    int count = solver->active_count;
    if (!solver->problem.x.column_starts && solver->loss.output_count == 1)
        for (; count >= BATCH_SIZE; count -= BATCH_SIZE) {
            const double *columns[BATCH_SIZE];
            for (int k = 0; k < BATCH_SIZE; k++)
                columns[k] = solver->active[count - BATCH_SIZE + k].column.values;
            solver->kernels->dot_batch(vector, columns, length, results + count - BATCH_SIZE);
        }
    while (count--) {
        const Coefficient *coefficient = solver->active + count;
        results[count] =
            glm_dot_column(solver, &coefficient->column, vector + coefficient->output_index * length);
    }
}
