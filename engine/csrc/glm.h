/* The interface of the solver for generalised linear models with an L1 penalty. For each lambda it minimises
 *
 *     sum_i sample_weight_i loss(targets_i, b + W x_i) + lambda sum_kj (l1_j |W_kj| + l2_j W_kj^2 / 2)
 *
 * over the intercepts b and the coefficients W. A solver has no global state. */
#pragma once
#include <stddef.h>
#include <stdint.h>

enum { GLM_SQUARED, GLM_LOGISTIC, GLM_SOFTMAX, GLM_POISSON };
enum { GLM_CONVERGED, GLM_NOT_CONVERGED, GLM_CANCELLED, GLM_OUT_OF_MEMORY };

/* A matrix in compressed sparse columns. If column_starts is NULL, `values` is
 * instead a row-major matrix, from which row_indices selects row_count rows. */
typedef struct {
    int row_count, column_count;
    const double *values;
    const int64_t *column_starts;
    const int32_t *row_indices;
} glm_matrix;

/* The arrays must outlive the solver. */
typedef struct {
    glm_matrix x;
    int loss, output_count;
    const double *targets;                 /* (output_count, row_count); class indicators in classification */
    const double *sample_weight;           /* (row_count), with sum 1 */
    const double *null_intercepts;         /* (output_count), the optimum at W = 0 */
    const double *l1_factors, *l2_factors; /* (column_count); l1_factors are positive */
    double tolerance;           /* on each subgradient component, divided by its column's root mean square */
    double iterative_tolerance; /* the same, while the active set is too large to factorise */
    int max_pass_count;         /* passes over the active columns for one lambda */
    int max_factor_order;       /* more active coefficients than this are never factorised */
    int allow_avx2;
    const int32_t *cancelled; /* another thread sets it to stop the solver */
} glm_problem;

typedef struct glm_solver glm_solver;

/* Return NULL if out of memory. */
glm_solver *glm_create(const glm_problem *problem);
void glm_destroy(glm_solver *solver);

/* Solve from the previous solution, and return a status. Write the nonzero coefficients to `coef`, a zeroed
 * array of shape (output_count, column_count). */
int glm_solve(glm_solver *solver, double lambda, double *coef, double *intercepts);

/* The rest serves the solver of L2 penalties, which is written in Python. */

/* `Loss.length` is a multiple of this. Padding rows have the weight 0. */
enum { GLM_ROW_MULTIPLE = 8 };

/* The loss at one linear predictor. Each array has shape (output_count, padded_row_count). */
typedef struct {
    double *predictor;
    double *residuals; /* the weighted loss's derivative by `predictor` */
    double *curvature; /* its second derivative; for the softmax, the class probabilities */
} LossState;

typedef struct {
    int kind, output_count;
    size_t length; /* the padded row count */
    double *targets, *weights;
} Loss;

/* Set `state` to the loss at origin + step_size * direction. */
void glm_evaluate_loss(const Loss *loss, const double *origin, double step_size, const double *direction,
                       int allow_avx2, const LossState *state);

/* Return the loss's second derivative along `direction`. `scratch` is shaped like the predictor. */
double glm_compute_curvature(const Loss *loss, const LossState *state, const double *direction,
                             int allow_avx2, double *scratch);

/* Write [1, x - means] to the column-major `columns`, whose rows from row_count to
 * `length` become 0, and write the weighted `means`. A constant column becomes exactly 0. */
void glm_center_columns(const double *x, ptrdiff_t row_stride, ptrdiff_t column_stride, size_t row_count,
                        size_t column_count, const double *sample_weight, size_t length, int allow_avx2,
                        double *columns, double *means);

/* Map row-major `coef`, shape (output_count, column_count), to (output_count, row_count), and the reverse.
 * `columns` is a column-major matrix. */
void glm_multiply_dense(const double *coef, int output_count, const double *columns, size_t row_count,
                        size_t column_count, int allow_avx2, double *products);
void glm_multiply_dense_transpose(const double *vectors, int output_count, const double *columns,
                                  size_t row_count, size_t column_count, int allow_avx2, double *products);

/* Multiply the row-major `vectors`, shape (vector_count, row_count), by the sparse `matrix`. Return 0 if out
 * of memory. */
int glm_multiply_sparse(const double *vectors, int vector_count, const glm_matrix *matrix, int allow_avx2,
                        double *products);
