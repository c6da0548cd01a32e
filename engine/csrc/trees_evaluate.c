/* A block of rows descends a tree level by level. The rows' steps are independent and branch-free, so the
 * CPU overlaps them instead of mispredicting every other comparison. */
#include <math.h>
#include <stdbool.h>

#include "trees.h"
#include "trees_common.h"

enum { BLOCK_ROW_COUNT = 512 };

static inline double get_value(const trees_matrix *x, int64_t row, int32_t feature) {
    if (!x->indptr)
        return x->values[row * x->feature_count + feature];
    int64_t entry = find_sparse_entry(x->indices, x->indptr[row], x->indptr[row + 1], feature);
    return entry < 0 ? 0 : x->values[entry];
}

static bool contains_level(const uint32_t *category_set, double value) {
    if (value < 0 || value >= 32.0 * category_set[0])
        return false;
    uint64_t level = (uint64_t)value;
    return category_set[1 + level / 32] >> level % 32 & 1;
}

static inline bool goes_right(const trees_arrays *trees, int32_t split, double value) {
    if (isnan(value))
        return trees->flags[split] & TREES_MISSING_RIGHT;
    if (trees->flags[split] & TREES_CATEGORICAL)
        return !contains_level(trees->category_words + (int64_t)trees->threshold[split], value);
    return value > trees->threshold[split];
}

/* Set references[i] to the leaf that rows[i] reaches from `root`. */
static void find_leaves(trees_arrays trees, int32_t root, trees_matrix x, const int64_t *rows, int row_count,
                        int32_t *references) {
    int active[BLOCK_ROW_COUNT], active_count = root < 0 ? 0 : row_count;
    for (int i = 0; i < row_count; i++) {
        references[i] = root;
        active[i] = i;
    }
    while (active_count) {
        int remaining_count = 0;
        for (int position = 0; position < active_count; position++) {
            int i = active[position];
            int32_t split = references[i];
            bool is_right = goes_right(&trees, split, get_value(&x, rows[i], trees.feature[split]));
            int32_t child = trees.children[2 * (int64_t)split + is_right];
            references[i] = child;
            active[remaining_count] = i;
            remaining_count += child >= 0;
        }
        active_count = remaining_count;
    }
}

void trees_add_outputs(const trees_arrays *trees, int64_t first_tree, int64_t end_tree,
                       const int32_t *columns, const trees_matrix *x, const uint8_t *row_masks, double *sums,
                       int64_t sum_width, const volatile int32_t *cancelled) {
    int64_t rows[BLOCK_ROW_COUNT], mask_size = (x->row_count + 7) / 8, output_count = trees->output_count;
    int32_t references[BLOCK_ROW_COUNT];
    for (int64_t start = 0; start < x->row_count; start += BLOCK_ROW_COUNT) {
        int64_t end = start + BLOCK_ROW_COUNT < x->row_count ? start + BLOCK_ROW_COUNT : x->row_count;
        for (int64_t tree = first_tree; tree < end_tree; tree++) {
            if (*cancelled)
                return;
            int row_count = 0;
            for (int64_t row = start; row < end; row++) {
                rows[row_count] = row;
                row_count += row_masks ? row_masks[tree * mask_size + (row >> 3)] >> (row & 7) & 1 : 1;
            }
            find_leaves(*trees, trees->roots[tree], *x, rows, row_count, references);
            for (int i = 0; i < row_count; i++) {
                const double *outputs = trees->values + ~references[i] * output_count;
                double *row_sums = sums + rows[i] * sum_width + columns[tree];
                for (int64_t output = 0; output < output_count; output++)
                    row_sums[output] += outputs[output];
            }
        }
    }
}
