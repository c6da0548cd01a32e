/* Pairwise values between dense or sparse points. */
#include "packed_points.h"
#include "simd.h"
#include <stdlib.h>
#include <string.h>

PackedPoints packed_points_init(const svm_points *points, const int32_t *point_indices, int column_count) {
    return (PackedPoints){.points = points,
                          .point_indices = point_indices,
                          .column_count = column_count,
                          .padded_count = round_up(column_count, SVM_PANEL_WIDTH)};
}

void packed_points_free(PackedPoints *columns) {
    free(columns->values);
    free(columns->squared_norms);
    free(columns->feature_offsets);
    free(columns->column_indices);
    free(columns->dot_products);
    *columns = packed_points_init(columns->points, columns->point_indices, columns->column_count);
}

static bool pack_dense_panels(PackedPoints *columns) {
    size_t feature_count = columns->points->feature_count;
    columns->values = aligned_alloc(64, (columns->padded_count * feature_count + MAX_LANES) * sizeof(float));
    if (!columns->values)
        return false;
    for (int c = 0; c < columns->padded_count; c++) {
        const float *source = columns->points->values +
                              columns->point_indices[min_int(c, columns->column_count - 1)] * feature_count;
        float *destination = columns->values + (c - c % MAX_LANES) * feature_count + c % MAX_LANES;
        for (size_t k = 0; k < feature_count; k++)
            destination[k * MAX_LANES] = source[k];
    }
    return true;
}

/* For sparse points that are dense enough, SIMD over panels is faster than an inverted index, and gives the
 * same sums. */
static bool pack_sparse_panels(PackedPoints *columns) {
    const svm_points *points = columns->points;
    size_t feature_count = points->feature_count,
           size_bytes = (columns->padded_count * feature_count + MAX_LANES) * sizeof(float);
    columns->values = aligned_alloc(64, size_bytes);
    columns->squared_norms = calloc(columns->padded_count + 1, sizeof(double));
    if (!columns->values || !columns->squared_norms)
        return false;
    memset(columns->values, 0, size_bytes);
    for (int c = 0; c < columns->column_count; c++) {
        float *destination =
            columns->values + (c - c % SVM_PANEL_WIDTH) * feature_count + c % SVM_PANEL_WIDTH;
        for (int64_t s = points->indptr[columns->point_indices[c]];
             s < points->indptr[columns->point_indices[c] + 1]; s++)
            destination[(size_t)points->indices[s] * SVM_PANEL_WIDTH] = points->values[s];
        columns->squared_norms[c] = points->squared_norms[columns->point_indices[c]];
    }
    return true;
}

/* Build the index by a counting sort on the feature index. */
static bool build_inverted_index(PackedPoints *columns) {
    const svm_points *points = columns->points;
    int64_t *offsets = columns->feature_offsets = calloc(points->feature_count + (size_t)2, sizeof *offsets);
    if (!offsets)
        return false;
    for (int c = 0; c < columns->column_count; c++)
        for (int64_t s = points->indptr[columns->point_indices[c]];
             s < points->indptr[columns->point_indices[c] + 1]; s++)
            offsets[points->indices[s] + 2]++;
    for (int k = 0; k < points->feature_count; k++)
        offsets[k + 2] += offsets[k + 1];
    size_t value_count = offsets[points->feature_count + 1] + 1;
    columns->values = malloc(value_count * sizeof(float));
    columns->column_indices = malloc(value_count * sizeof(int32_t));
    columns->dot_products = calloc(columns->column_count + 1, sizeof(double));
    if (!columns->values || !columns->column_indices || !columns->dot_products)
        return false;
    for (int c = 0; c < columns->column_count; c++)
        for (int64_t s = points->indptr[columns->point_indices[c]];
             s < points->indptr[columns->point_indices[c] + 1]; s++) {
            int64_t position = offsets[points->indices[s] + 1]++;
            columns->values[position] = points->values[s];
            columns->column_indices[position] = c;
        }
    return true;
}

static bool pack_points(PackedPoints *columns) {
    const svm_points *points = columns->points;
    if (!points->indptr)
        return pack_dense_panels(columns);
    return points->uses_inverted_index ? build_inverted_index(columns) : pack_sparse_panels(columns);
}

bool packed_points_pack(PackedPoints *columns) {
    if (columns->values || pack_points(columns))
        return true;
    packed_points_free(columns);
    return false;
}

PackedPoints packed_points_slice(const PackedPoints *columns, int begin, int length) {
    PackedPoints slice = *columns;
    slice.point_indices += begin;
    slice.column_count = min_int(length, columns->column_count - begin);
    slice.padded_count = length;
    slice.values += (size_t)begin * columns->points->feature_count;
    slice.squared_norms = slice.squared_norms ? slice.squared_norms + begin : NULL;
    return slice;
}

static void compute_row_from_index(const PackedPoints *columns, int point_index, float *out) {
    const svm_points *points = columns->points;
    double *dot_products = columns->dot_products;
    for (int64_t s = points->indptr[point_index]; s < points->indptr[point_index + 1]; s++) {
        const int64_t *feature_range = columns->feature_offsets + points->indices[s];
        double value = points->values[s];
        for (int64_t t = feature_range[0]; t < feature_range[1]; t++)
            dot_products[columns->column_indices[t]] += value * columns->values[t];
    }
    for (int c = 0; c < columns->column_count; c++) {
        double squared_distance = points->squared_norms[point_index] +
                                  points->squared_norms[columns->point_indices[c]] - 2 * dot_products[c];
        out[c] = !points->uses_distance ? dot_products[c] : squared_distance > 0 ? squared_distance : 0;
        dot_products[c] = 0;
    }
    memset(out + columns->column_count, 0, (columns->padded_count - columns->column_count) * sizeof *out);
}

void packed_points_compute_rows(const PackedPoints *columns, int row_count, const int32_t *point_indices,
                                float *const *out) {
    if (!columns->feature_offsets)
        get_simd_kernels(columns->points->instruction_set)
            ->compute_pairwise_rows(columns, row_count, point_indices, out);
    else
        for (int r = 0; r < row_count; r++)
            compute_row_from_index(columns, point_indices[r], out[r]);
}
