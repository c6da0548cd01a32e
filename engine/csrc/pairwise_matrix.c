/* The matrix of pairwise values between all points, computed in full or updated from another fold's. */
#include "packed_points.h"
#include <stdlib.h>

enum { PREFETCH_DISTANCE = 8 }; /* in rows; the hardware does not prefetch down a column */

/* Copy the part of a panel's rows that is left of the diagonal to the transposed positions. */
static void mirror_panel(float *pairwise_values, size_t stride, int first_row, int row_count) {
    for (int c = 0; c < first_row; c++) {
        for (int r = first_row; r < first_row + row_count; r += SVM_MAX_LANES)
            __builtin_prefetch(pairwise_values + (c + PREFETCH_DISTANCE) * stride + r, 1);
        for (int r = first_row; r < first_row + row_count; r++)
            pairwise_values[c * stride + r] = pairwise_values[r * stride + c];
    }
}

static int32_t *list_point_indices(const svm_points *points) {
    int32_t *point_indices = calloc(points->point_count, sizeof *point_indices);
    for (int p = 0; point_indices && p < points->point_count; p++)
        point_indices[p] = p;
    return point_indices;
}

int svm_compute_pairwise_values(const svm_points *points, int shard_index, int shard_count,
                                float *pairwise_values) {
    int32_t *point_indices = list_point_indices(points);
    if (!point_indices)
        return SVM_NO_MEMORY;
    PackedPoints columns = packed_points_init(points, point_indices, points->point_count);
    bool is_packed = packed_points_pack(&columns);
    for (int first_row = shard_index * SVM_PANEL_WIDTH;
         is_packed && first_row < points->point_count && !*points->cancel_flag;
         first_row += shard_count * SVM_PANEL_WIDTH) {
        float *out[SVM_PANEL_WIDTH];
        int row_count = min_int(SVM_PANEL_WIDTH, points->point_count - first_row);
        for (int r = 0; r < row_count; r++)
            out[r] = pairwise_values + (first_row + r) * points->pairwise_stride;
        PackedPoints left_columns =
            columns.feature_offsets ? columns : packed_points_slice(&columns, 0, first_row + SVM_PANEL_WIDTH);
        packed_points_compute_rows(&left_columns, row_count, point_indices + first_row, out);
        if (!columns.feature_offsets)
            mirror_panel(pairwise_values, points->pairwise_stride, first_row, row_count);
    }
    packed_points_free(&columns);
    free(point_indices);
    return !is_packed ? SVM_NO_MEMORY : *points->cancel_flag ? SVM_CANCELLED : SVM_DONE;
}

/* Permute a symmetric matrix with a zero diagonal in place: read the upper triangle while writing the lower
 * one, and then mirror that. The rows and columns of new points receive arbitrary values. */
static void permute_distances(const svm_points *points, const int32_t *previous_indices, float *distances) {
    size_t stride = points->pairwise_stride;
    for (int first_row = 0; first_row < points->point_count; first_row += SVM_PANEL_WIDTH) {
        int end_row = min_int(first_row + SVM_PANEL_WIDTH, points->point_count);
        for (int c = 0; c < end_row; c++) {
            const float *later_row =
                distances +
                max_int(previous_indices[min_int(c + PREFETCH_DISTANCE, end_row - 1)], 0) * stride;
            for (int r = first_row; r < end_row; r += SVM_MAX_LANES / 2)
                __builtin_prefetch(later_row + max_int(previous_indices[r], 0));
            for (int r = max_int(first_row, c + 1); r < end_row; r++) {
                int i = max_int(previous_indices[c], 0), j = max_int(previous_indices[r], 0);
                distances[r * stride + c] = distances[min_int(i, j) * stride + max_int(i, j)];
            }
        }
    }
    for (int r = 0; r < points->point_count; r++) {
        distances[r * stride + r] = 0;
        for (int c = r - r % SVM_PANEL_WIDTH; c < r; c++)
            distances[c * stride + r] = distances[r * stride + c];
        if (r % SVM_PANEL_WIDTH == 0)
            mirror_panel(distances, stride, r, min_int(SVM_PANEL_WIDTH, points->point_count - r));
    }
}

/* Compute the rows of the new points, a panel at a time, and copy them to the columns. */
static void compute_new_distances(const PackedPoints *columns, const int32_t *previous_indices,
                                  float *distances) {
    const svm_points *points = columns->points;
    size_t stride = points->pairwise_stride;
    for (int p = 0; p < points->point_count && !*points->cancel_flag;) {
        int32_t new_indices[SVM_PANEL_WIDTH];
        float *out[SVM_PANEL_WIDTH];
        int row_count = 0;
        for (; p < points->point_count && row_count < SVM_PANEL_WIDTH; p++)
            if (previous_indices[p] < 0) {
                out[row_count] = distances + p * stride;
                new_indices[row_count++] = p;
            }
        packed_points_compute_rows(columns, row_count, new_indices, out);
        for (int c = 0; c < points->point_count; c++)
            for (int r = 0; r < row_count; r++)
                distances[c * stride + new_indices[r]] = out[r][c];
    }
}

int svm_update_distances(const svm_points *points, const int32_t *previous_indices, float *distances) {
    int32_t *point_indices = list_point_indices(points);
    PackedPoints columns = packed_points_init(points, point_indices, points->point_count);
    bool is_packed = point_indices && packed_points_pack(&columns);
    if (is_packed) {
        permute_distances(points, previous_indices, distances);
        compute_new_distances(&columns, previous_indices, distances);
    }
    packed_points_free(&columns);
    free(point_indices);
    return !is_packed ? SVM_NO_MEMORY : *points->cancel_flag ? SVM_CANCELLED : SVM_DONE;
}
