/* The linear solver's state, and the functions that its files share. From the lowest layer up, they are
 * glm_design, glm_factor, glm_screening, glm_state, glm_direction and glm_solver. */
#pragma once
#include "glm_kernels.h"
#include <stdbool.h>

typedef struct {
    const double *values;       /* NULL until a dense column is first needed */
    const int32_t *row_indices; /* NULL for a dense column */
    size_t length;
} Column;

/* A coefficient that may be nonzero. The intercepts, whose sign is 0, are the first output_count of them. */
typedef struct {
    Column column;
    int column_index, output_index;
    double l1_factor, l2_factor, inverse_scale;
    double sign, value, gradient; /* `gradient` is that of the loss alone */
    double descent;               /* minus the gradient of the objective, for this sign */
    double step, previous_step, previous_descent;
} Coefficient;

typedef struct {
    double violation, gradient;
    int column_index, output_index;
} Violator;

/* The Cholesky factor of the Hessian in the first `order` active coefficients, at an earlier iterate. */
typedef struct {
    double *rows; /* the lower triangle, packed by rows */
    int order, capacity, slow_iteration_count;
    double lambda, *curvature; /* the iterate */
    double *scratch;           /* 2 * capacity values */
    double *products;          /* BATCH_SIZE arrays shaped like the predictor */
} Factor;

struct glm_solver {
    glm_problem problem;
    const GlmKernels *kernels;
    Loss loss;
    size_t predictor_size;
    LossState state, trial_state;
    double *direction, *product; /* X step, and its product with the curvature */
    double lambda;
    int pass_count;
    bool is_ill_conditioned; /* conjugate gradients have been too slow */

    Column *columns; /* the intercepts' column of ones comes last */
    ColumnStatistics *statistics;
    int8_t *quantized_columns;

    Coefficient *active;
    int active_count;
    double *vectors; /* scratch: VECTOR_COUNT values for each coefficient */
    Factor factor;

    /* The dual point is residuals / lambda. These are its value at the last screening, and for each output
     * the length of the path through all such values. */
    double *dual_point, *drifts;
    /* Shape (output_count, column_count). An inactive coefficient has |gradient| / lambda <= bound + norm *
     * drift, so it is optimal until the drift exceeds its expiry. */
    double *bounds, *expiries;
    int16_t *quantized_residuals;
    int *expired_columns;
    Violator *violators;
};

enum { VECTOR_COUNT = 5 };

static inline bool glm_is_cancelled(const glm_solver *solver) {
    return *(const volatile int32_t *)solver->problem.cancelled;
}

static inline Column glm_get_sparse_column(const glm_matrix *matrix, size_t column_index) {
    int64_t start = matrix->column_starts[column_index], end = matrix->column_starts[column_index + 1];
    return (Column){matrix->values + start, matrix->row_indices + start, end - start};
}

static inline double glm_dot_sparse(const Column *column, const double *vector) {
    double even = 0, odd = 0;
    size_t entry = 0;
    for (; entry + 2 <= column->length; entry += 2) {
        even += column->values[entry] * vector[column->row_indices[entry]];
        odd += column->values[entry + 1] * vector[column->row_indices[entry + 1]];
    }
    if (entry < column->length)
        even += column->values[entry] * vector[column->row_indices[entry]];
    return even + odd;
}

/* glm_design.c. A function that allocates returns false if it is out of memory. */
bool glm_create_design(glm_solver *solver);
void glm_destroy_design(glm_solver *solver);
bool glm_load_column(glm_solver *solver, int column_index);
double glm_dot_column(const glm_solver *solver, const Column *column, const double *vector);
void glm_add_column(const glm_solver *solver, const Column *column, double scale, double *vector);
void glm_multiply_design(glm_solver *solver, const double *steps, double *result);
void glm_multiply_transpose(glm_solver *solver, const double *vector, double *results);

/* glm_factor.c */
void glm_reset_factor(glm_solver *solver);
bool glm_extend_factor(glm_solver *solver);
void glm_solve_factor(const glm_solver *solver, double *vector);
void glm_remove_from_factor(glm_solver *solver, int active_index);

/* glm_screening.c */
void glm_initialize_screening(glm_solver *solver);
bool glm_activate_violators(glm_solver *solver, double min_violation, int max_count);
bool glm_deactivate_zeros(glm_solver *solver);

/* glm_direction.c. The objective along the step is about -slope t + curvature t^2 / 2 for t <= max_size. */
typedef struct {
    double slope, curvature, max_size;
} StepModel;

StepModel glm_compute_factor_step(glm_solver *solver, bool is_same_face);
StepModel glm_compute_iterative_step(glm_solver *solver, bool is_same_face);
