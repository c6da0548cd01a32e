/* A subset of the points, packed so that the pairwise values between any point and all of them are fast to
 * compute. Each packed point is one column of a kernel row. */
#pragma once
#include "common.h"

typedef struct {
    const svm_points *points;
    const int32_t *point_indices; /* (column_count,) */
    int column_count, padded_count;
    /* NULL until packed. Then an inverted index, or panels of shape (panel_count, feature_count, width),
     * where the width is MAX_LANES for dense points and SVM_PANEL_WIDTH for sparse ones. */
    float *values;
    double *squared_norms;    /* panels of sparse points: (padded_count,) */
    int64_t *feature_offsets; /* inverted index: where each feature starts in `values` */
    int32_t *column_indices;  /* inverted index: the column of each value */
    double *dot_products;     /* inverted index: scratch for one row */
} PackedPoints;

/* Describe the subset without allocating anything. */
PackedPoints packed_points_init(const svm_points *points, const int32_t *point_indices, int column_count);

/* Pack the points unless they are packed already. Return false if an allocation fails. */
bool packed_points_pack(PackedPoints *columns);

/* Return a non-owning view of whole panels. For an inverted index, the view must cover all columns. */
PackedPoints packed_points_slice(const PackedPoints *columns, int begin, int length);

void packed_points_free(PackedPoints *columns);

/* Write the pairwise values between point_indices[r] and all columns to out[r], for each r < row_count. */
void packed_points_compute_rows(const PackedPoints *columns, int row_count, const int32_t *point_indices,
                                float *const *out);
