/* The inner loops of the solver of L2 penalties, which is written in Python. */
#include "glm_state.h"
#include <stdlib.h>
#include <string.h>

int glm_multiply_sparse(const double *vectors, int vector_count, const glm_matrix *matrix, int allow_avx2,
                        double *products) {
    size_t row_count = matrix->row_count, column_count = matrix->column_count;
    if (vector_count == 1) {
        for (size_t j = 0; j < column_count; j++) {
            Column column = glm_get_sparse_column(matrix, j);
            products[j] = glm_dot_sparse(&column, vectors);
        }
        return true;
    }
    double *scratch = aligned_alloc(64, (row_count + 1) * SPARSE_BATCH_SIZE * sizeof(double));
    if (!scratch)
        return false;
    for (int first = 0; first < vector_count; first += SPARSE_BATCH_SIZE) {
        int count = vector_count - first < SPARSE_BATCH_SIZE ? vector_count - first : SPARSE_BATCH_SIZE;
        glm_select_kernels(allow_avx2)
            ->multiply_sparse(vectors + first * row_count, count, matrix, scratch,
                              products + first * column_count);
    }
    free(scratch);
    return true;
}

/* The dense products take this many rows at a time, so that their part of the vectors stays in the L1 cache.
 */
enum { ROW_BLOCK_SIZE = 512 };
enum { TRANSPOSE_ROW_COUNT = 256 };

static size_t min_size(size_t a, size_t b) { return a < b ? a : b; }

void glm_center_columns(const double *x, ptrdiff_t row_stride, ptrdiff_t column_stride, size_t row_count,
                        size_t column_count, const double *sample_weight, size_t length, int allow_avx2,
                        double *columns, double *means) {
    for (size_t i = 0; i < length; i++)
        columns[i] = i < row_count;
    for (size_t start = 0; start < row_count; start += TRANSPOSE_ROW_COUNT) {
        ptrdiff_t end = min_size(start + TRANSPOSE_ROW_COUNT, row_count);
        for (ptrdiff_t j = 0; j < (ptrdiff_t)column_count; j++) {
            const double *source = x + j * column_stride, origin = *source;
            double *column = columns + (j + 1) * length;
            for (ptrdiff_t i = start; i < end; i++)
                column[i] = source[i * row_stride] - origin;
        }
    }
    const GlmKernels *kernels = glm_select_kernels(allow_avx2);
    for (ptrdiff_t j = 0; j < (ptrdiff_t)column_count; j++) {
        double *column = columns + (j + 1) * length, offset = kernels->dot(sample_weight, column, row_count);
        kernels->add_scaled(-offset, columns, row_count, column);
        memset(column + row_count, 0, (length - row_count) * sizeof(double));
        means[j] = x[j * column_stride] + offset;
    }
}

void glm_multiply_dense(const double *coef, int output_count, const double *columns, size_t row_count,
                        size_t column_count, int allow_avx2, double *products) {
    const GlmKernels *kernels = glm_select_kernels(allow_avx2);
    memset(products, 0, output_count * row_count * sizeof(double));
    for (size_t start = 0; start < row_count; start += ROW_BLOCK_SIZE) {
        size_t length = min_size(ROW_BLOCK_SIZE, row_count - start);
        for (size_t first = 0; first < column_count; first += BATCH_SIZE) {
            size_t count = min_size(BATCH_SIZE, column_count - first);
            const double *batch[BATCH_SIZE];
            for (size_t index = 0; index < BATCH_SIZE; index++)
                batch[index] = columns + (first + min_size(index, count - 1)) * row_count + start;
            for (int k = 0; k < output_count; k++) {
                double scales[BATCH_SIZE] = {0};
                memcpy(scales, coef + k * column_count + first, count * sizeof(double));
                kernels->add_scaled_batch(scales, batch, length, products + k * row_count + start);
            }
        }
    }
}

void glm_multiply_dense_transpose(const double *vectors, int output_count, const double *columns,
                                  size_t row_count, size_t column_count, int allow_avx2, double *products) {
    const GlmKernels *kernels = glm_select_kernels(allow_avx2);
    memset(products, 0, output_count * column_count * sizeof(double));
    for (size_t start = 0; start < row_count; start += ROW_BLOCK_SIZE) {
        size_t length = min_size(ROW_BLOCK_SIZE, row_count - start);
        for (size_t first = 0; first < (size_t)output_count; first += BATCH_SIZE) {
            size_t count = min_size(BATCH_SIZE, output_count - first);
            const double *batch[BATCH_SIZE];
            for (size_t index = 0; index < BATCH_SIZE; index++)
                batch[index] = vectors + (first + min_size(index, count - 1)) * row_count + start;
            for (size_t j = 0; j < column_count; j++) {
                double sums[BATCH_SIZE];
                kernels->dot_batch(columns + j * row_count + start, batch, length, sums);
                for (size_t index = 0; index < count; index++)
                    products[(first + index) * column_count + j] += sums[index];
            }
        }
    }
}

void glm_evaluate_loss(const Loss *loss, const double *origin, double step_size, const double *direction,
                       int allow_avx2, const LossState *state) {
    glm_select_kernels(allow_avx2)->evaluate_loss(loss, origin, step_size, direction, state);
}

double glm_compute_curvature(const Loss *loss, const LossState *state, const double *direction,
                             int allow_avx2, double *scratch) {
    const GlmKernels *kernels = glm_select_kernels(allow_avx2);
    kernels->multiply_curvature(loss, state->curvature, direction, scratch);
    return kernels->dot(direction, scratch, loss->output_count * loss->length);
}
