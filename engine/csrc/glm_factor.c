/* The Cholesky factor of the Hessian in the active coefficients. It is updated in O(order^2) operations when
 * a coefficient enters or leaves, and so serves many iterations and lambdas. */
#include "glm_state.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Added to the diagonal, relative to it. With collinear columns it shortens the steps, which keeps them
 * finite without moving the optimum. */
static const double DAMPING = 1e-12;
static const double MIN_RELATIVE_DIAGONAL = 1e-16;

static double *get_row(const Factor *factor, size_t index) { return factor->rows + index * (index + 1) / 2; }

static bool reserve_rows(Factor *factor, int order) {
    if (order <= factor->capacity)
        return true;
    size_t capacity = order + order / 2;
    double *rows = realloc(factor->rows, capacity * (capacity + 5) / 2 * sizeof(double));
    if (!rows)
        return false;
    factor->rows = rows;
    factor->capacity = capacity;
    factor->scratch = get_row(factor, capacity);
    return true;
}

/* Discard the factor. The next one is that of the current iterate. */
void glm_reset_factor(glm_solver *solver) {
    solver->factor.order = solver->factor.slow_iteration_count = 0;
    solver->factor.lambda = solver->lambda;
    memcpy(solver->factor.curvature, solver->state.curvature, solver->predictor_size * sizeof(double));
}

/* Compute the Hessian's entries between `coefficient` and the batch whose products the factor holds. */
static void compute_hessian_entries(const glm_solver *solver, const Coefficient *coefficient,
                                    double *entries) {
    const double *products[BATCH_SIZE];
    for (int k = 0; k < BATCH_SIZE; k++)
        products[k] = solver->factor.products + k * solver->predictor_size +
                      coefficient->output_index * solver->loss.length;
    const Column *column = &coefficient->column;
    if (!column->row_indices) {
        solver->kernels->dot_batch(column->values, products, column->length, entries);
        return;
    }
    double sums[BATCH_SIZE] = {0};
    for (size_t entry = 0; entry < column->length; entry++)
        for (int k = 0; k < BATCH_SIZE; k++)
            sums[k] += column->values[entry] * products[k][column->row_indices[entry]];
    memcpy(entries, sums, sizeof sums);
}

/* Append the next `count` active coefficients, at most BATCH_SIZE, in one pass over the columns and rows. */
static void append_batch(glm_solver *solver, int count) {
    Factor *factor = &solver->factor;
    int first = factor->order;
    double *rows[BATCH_SIZE];
    for (int k = 0; k < BATCH_SIZE; k++)
        rows[k] = get_row(factor, first + (k < count ? k : count - 1));
    for (int k = 0; k < count; k++) {
        const Coefficient *coefficient = solver->active + first + k;
        double *product = factor->products + k * solver->predictor_size;
        memset(product, 0, solver->predictor_size * sizeof(double));
        glm_add_column(solver, &coefficient->column, 1,
                       product + coefficient->output_index * solver->loss.length);
        solver->kernels->multiply_curvature(&solver->loss, factor->curvature, product, product);
    }
    for (int j = 0; j < first + count; j++) {
        const Coefficient *coefficient = solver->active + j;
        double *pivot_row = get_row(factor, j), entries[BATCH_SIZE], sums[BATCH_SIZE];
        compute_hessian_entries(solver, coefficient, entries);
        int k = j - first;
        if (k < 0) {
            solver->kernels->dot_batch(pivot_row, (const double *const *)rows, j, sums);
        } else {
            for (int other = k; other < count; other++)
                sums[other] = solver->kernels->dot(pivot_row, rows[other], j);
            double diagonal = entries[k] + factor->lambda * coefficient->l2_factor;
            double damping = DAMPING * diagonal + MIN_RELATIVE_DIAGONAL / pow(coefficient->inverse_scale, 2);
            pivot_row[j] = sqrt(fabs(diagonal - sums[k]) + damping);
        }
        double inverse_pivot = 1 / pivot_row[j];
        for (int other = k < 0 ? 0 : k + 1; other < count; other++)
            rows[other][j] = (entries[other] - sums[other]) * inverse_pivot;
    }
    factor->order += count;
}

/* Extend the factor to all active coefficients, unless the solver is cancelled. */
bool glm_extend_factor(glm_solver *solver) {
    if (!reserve_rows(&solver->factor, solver->active_count))
        return false;
    while (solver->factor.order < solver->active_count && !glm_is_cancelled(solver)) {
        int count = solver->active_count - solver->factor.order;
        append_batch(solver, count < BATCH_SIZE ? count : BATCH_SIZE);
    }
    return true;
}

/* Multiply `vector` by the inverse of L L', in place. Rows are taken in batches where there are enough. */
void glm_solve_factor(const glm_solver *solver, double *vector) {
    const Factor *factor = &solver->factor;
    int batched_count = factor->order - factor->order % BATCH_SIZE;
    const double *rows[BATCH_SIZE];
    double values[BATCH_SIZE];
    for (int first = 0; first < batched_count; first += BATCH_SIZE) {
        for (int k = 0; k < BATCH_SIZE; k++)
            rows[k] = get_row(factor, first + k);
        solver->kernels->dot_batch(vector, rows, first, values);
        for (int k = 0; k < BATCH_SIZE; k++) {
            for (int j = first; j < first + k; j++)
                values[k] += rows[k][j] * vector[j];
            vector[first + k] = (vector[first + k] - values[k]) / rows[k][first + k];
        }
    }
    for (int i = batched_count; i < factor->order; i++)
        vector[i] = (vector[i] - solver->kernels->dot(get_row(factor, i), vector, i)) / get_row(factor, i)[i];
    for (int i = factor->order - 1; i >= batched_count; i--) {
        vector[i] /= get_row(factor, i)[i];
        solver->kernels->add_scaled(-vector[i], get_row(factor, i), i, vector);
    }
    for (int first = batched_count - BATCH_SIZE; first >= 0; first -= BATCH_SIZE) {
        for (int k = BATCH_SIZE - 1; k >= 0; k--) {
            rows[k] = get_row(factor, first + k);
            values[k] = -(vector[first + k] /= rows[k][first + k]);
            for (int j = first; j < first + k; j++)
                vector[j] += values[k] * rows[k][j];
        }
        solver->kernels->add_scaled_batch(values, rows, first, vector);
    }
}

/* Delete a row. Each later row then has one entry above the diagonal, which a Givens rotation of two adjacent
 * columns removes. Rotation j is found in row j, and applied to the rows after it. */
static void delete_row(const glm_solver *solver, int deleted) {
    const Factor *factor = &solver->factor;
    double *rotations = factor->scratch;
    for (int first = deleted + 1; first < factor->order; first += BATCH_SIZE) {
        int count = factor->order - first < BATCH_SIZE ? factor->order - first : BATCH_SIZE,
            applied_count = 0;
        double *rows[BATCH_SIZE], carries[BATCH_SIZE];
        for (int k = 0; k < count; k++) {
            rows[k] = get_row(factor, first + k) + deleted;
            carries[k] = rows[k][0];
        }
        if (count == BATCH_SIZE)
            solver->kernels->rotate_batch(rotations, applied_count = first - deleted - 1, rows, carries);
        for (int k = 0; k < count; k++) {
            int last = first + k - deleted - 1;
            double *row = rows[k], carry = carries[k];
            for (int j = applied_count; j < last; j++) {
                row[j] = rotations[2 * j] * carry + rotations[2 * j + 1] * row[j + 1];
                carry = rotations[2 * j] * row[j + 1] - rotations[2 * j + 1] * carry;
            }
            row[last] = sqrt(carry * carry + row[last + 1] * row[last + 1]);
            rotations[2 * last] = carry / row[last];
            rotations[2 * last + 1] = row[last + 1] / row[last];
            memcpy(get_row(factor, first + k - 1), row - deleted, (first + k) * sizeof(double));
        }
    }
}

/* Remove a coefficient from the factor, and move it behind those that remain in it. */
void glm_remove_from_factor(glm_solver *solver, int active_index) {
    delete_row(solver, active_index);
    int order = --solver->factor.order;
    Coefficient *active = solver->active, removed = active[active_index];
    memmove(active + active_index, active + active_index + 1, (order - active_index) * sizeof *active);
    active[order] = removed;
}
