/* The table of the linear solver's inner loops, which are compiled once for each instruction set. */
#pragma once
#include "glm.h"

enum {
    ROW_PADDING = 32,      /* vectors over the rows are padded with zeros to a multiple of this */
    BATCH_SIZE = 4,        /* vectors that the batched kernels process together */
    SPARSE_BATCH_SIZE = 8, /* vectors that are multiplied by a sparse matrix together */
    TILE_WIDTH = 256       /* dense columns that are quantised together */
};

/* A dense column is mean + step * quantized + error. */
typedef struct {
    double mean, step, error_norm;
    double norm, scale; /* the Euclidean norm and the weighted root mean square, after subtracting `mean` */
} ColumnStatistics;

typedef struct {
    double (*dot)(const double *x, const double *y, size_t length);
    void (*dot_batch)(const double *x, const double *const *y, size_t length, double *results);
    /* y += scale * x */
    void (*add_scaled)(double scale, const double *x, size_t length, double *y);
    void (*add_scaled_batch)(const double *scales, const double *const *x, size_t length, double *y);
    double (*max_abs)(const double *x, size_t padded_length);
    /* Set y = scale * x, and return the Euclidean norm of its change. */
    double (*assign_scaled)(double scale, const double *x, size_t padded_length, double *y);
    /* Apply `count` rotations to each of BATCH_SIZE rows; see glm_factor.c. */
    void (*rotate_batch)(const double *rotations, int count, double *const *rows, double *carries);
    void (*quantize_tile)(const glm_problem *problem, int first_column, size_t padded_length,
                          ColumnStatistics *statistics, int8_t *quantized);
    /* Return the step, such that each of `x` is within half a step of step * quantized. */
    double (*quantize_vector)(const double *x, size_t padded_length, int16_t *quantized);
    double (*dot_quantized)(const int8_t *x, const int16_t *y, size_t padded_length);
    /* Set `state` to the loss at origin + step_size * direction. */
    void (*evaluate_loss)(const Loss *loss, const double *origin, double step_size, const double *direction,
                          const LossState *state);
    /* Multiply `vector`, shaped like the predictor, by the Hessian with respect to the predictor. */
    void (*multiply_curvature)(const Loss *loss, const double *curvature, const double *vector,
                               double *product);
    /* `count` is at most SPARSE_BATCH_SIZE, and `scratch` holds that many values for each row. */
    void (*multiply_sparse)(const double *vectors, int count, const glm_matrix *matrix, double *scratch,
                            double *products);
} GlmKernels;

extern const GlmKernels glm_kernels_baseline, glm_kernels_avx2;

const GlmKernels *glm_select_kernels(int allow_avx2);
