/* Kernel expansions of the models on a regularisation path. svm.h declares the functions. */
#pragma once
#include "common.h"

/* Sum number s = coef_row * model_count + model is carry_factors[s] times the previous sum, plus the terms
 * from term_ends[s - 1] to term_ends[s]. Term t is weights[t] times the kernel value of vector_indices[t]. */
struct svm_expansion {
    int model_count, coef_row_count, vector_count;
    double *carry_factors, *weights;
    size_t *term_ends;
    int32_t *vector_indices;
    bool *used_mask; /* (vector_count,) whether a vector occurs in any term */
};
