/* Grow one tree of a random forest (Breiman 2001), depth first. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "trees.h"
#include "trees_common.h"
#include "trees_split.h"

/* A sparse column is scanned if it has at most this many entries for each row of the node. */
enum { MAX_SCANNED_ENTRIES_PER_ROW = 16, MISSING_LEFT_RANK = -1 };

typedef struct {
    int32_t start, end, depth; /* the node's rows are grower.rows[start, end) */
    uint64_t seed;
    int32_t *reference;
} pending_node;

typedef struct {
    const trees_training_set *data;
    const trees_options *options;
    split_node node;
    double mean, *row_weights;
    int32_t *rows, *scratch_rows, *positions; /* positions[row] is an index into `rows`, or -1 */
    int32_t *ranks, *best_ranks, *features, *swaps, *class_columns;
    pending_node *stack;
} grower;

typedef struct {
    rank_split ranks;
    int32_t feature; /* -1 if the node has no valid split */
    bool has_missing_values, is_missing_left;
} feature_split;

/* SplitMix64 (Steele, Lea and Flood 2014). */
static uint64_t draw_random(uint64_t *state) {
    uint64_t bits = *state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

static int32_t draw_index(uint64_t *state, int32_t count) {
    return (int32_t)((draw_random(state) >> 32) * (uint64_t)count >> 32);
}

/* Fill g->rows with the in-bag rows of positive weight, and return their count. */
static int32_t draw_bootstrap_sample(grower *g, uint64_t *state, uint8_t *out_of_bag) {
    const trees_training_set *data = g->data;
    int32_t *unit_counts = g->scratch_rows, row_count = 0;
    while (!row_count) {
        memset(unit_counts, 0, sizeof(int32_t) * data->unit_count);
        for (int32_t draw = 0; draw < data->unit_count; draw++)
            unit_counts[draw_index(state, data->unit_count)]++;
        for (int32_t row = 0; row < data->row_count; row++) {
            g->row_weights[row] = unit_counts[data->units[row]] * data->weights[row];
            g->positions[row] = g->row_weights[row] > 0 ? row_count : -1;
            g->rows[row_count] = row;
            row_count += g->row_weights[row] > 0;
        }
    }
    for (int32_t row = 0; row < data->row_count; row++)
        out_of_bag[row / 8] |= !unit_counts[data->units[row]] << row % 8;
    return row_count;
}

/* Load `rows` into g->node, and return whether their targets differ. */
static bool load_node(grower *g, const int32_t *rows, int32_t row_count) {
    const double *targets = g->data->targets;
    split_node *node = &g->node;
    bool is_impure = false;
    double weight = 0, weighted_sum = 0, first_target = targets[rows[0]];
    for (int32_t i = 0; i < row_count; i++) {
        weight += node->weights[i] = g->row_weights[rows[i]];
        weighted_sum += node->weights[i] * (targets[rows[i]] - first_target);
        is_impure |= targets[rows[i]] != first_target;
    }
    node->row_count = row_count;
    node->weight = weight;
    node->column_count = !g->data->class_count;
    node->sums[0] = 0;
    g->mean = first_target + weighted_sum / weight;
    memset(g->class_columns, -1, sizeof(int32_t) * g->data->class_count);
    for (int32_t i = 0; i < row_count; i++) {
        int32_t column = 0;
        node->contributions[i] = node->weights[i];
        if (!g->data->class_count) {
            node->contributions[i] *= targets[rows[i]] - g->mean;
        } else if ((column = g->class_columns[(int32_t)targets[rows[i]]]) < 0) {
            column = g->class_columns[(int32_t)targets[rows[i]]] = node->column_count++;
            node->sums[column] = 0;
        }
        node->columns[i] = column;
        node->sums[column] += node->contributions[i];
    }
    return is_impure;
}

/* Append the loaded node's outputs to the tree's values, and return their index. */
static int32_t append_value(const grower *g, trees_grown_tree *tree) {
    double *outputs = tree->arrays.values + (int64_t)tree->value_count * tree->arrays.output_count;
    outputs[0] = g->mean;
    for (int32_t label = 0; label < g->data->class_count; label++) {
        int32_t column = g->class_columns[label];
        outputs[label] = column < 0 ? 0 : g->node.sums[column] / g->node.weight;
    }
    return tree->value_count++;
}

/* Fill g->ranks. Return false, without filling it, if a scan finds no stored entry in the node. */
static bool gather_ranks(grower *g, int32_t start, int32_t feature) {
    const trees_training_set *data = g->data;
    const int32_t *rows = g->rows + start, row_count = g->node.row_count;
    int32_t *ranks = g->ranks;
    if (!data->column_starts) {
        const int32_t *column = data->ranks + (int64_t)feature * data->row_count;
        for (int32_t i = 0; i < row_count; i++)
            ranks[i] = column[rows[i]];
        return true;
    }
    int64_t first_entry = data->column_starts[feature], end_entry = data->column_starts[feature + 1];
    if (end_entry - first_entry > (int64_t)MAX_SCANNED_ENTRIES_PER_ROW * row_count) {
        for (int32_t i = 0; i < row_count; i++) {
            int64_t entry = find_sparse_entry(data->entry_rows, first_entry, end_entry, rows[i]);
            ranks[i] = entry < 0 ? data->zero_ranks[feature] : data->ranks[entry];
        }
        return true;
    }
    bool is_filled = false;
    for (int64_t entry = first_entry; entry < end_entry; entry++) {
        int32_t position = g->positions[data->entry_rows[entry]] - start;
        if (position < 0 || position >= row_count)
            continue;
        for (int32_t i = 0; !is_filled && i < row_count; i++)
            ranks[i] = data->zero_ranks[feature];
        is_filled = true;
        ranks[position] = data->ranks[entry];
    }
    return is_filled;
}

/* Try the splits on `feature`, with missing values on either side. Return whether the feature varies. */
static bool search_feature(grower *g, int32_t start, int32_t feature, feature_split *best) {
    if (!gather_ranks(g, start, feature))
        return false;
    int32_t *ranks = g->ranks, row_count = g->node.row_count, min_rank = INT32_MAX, max_rank = 0;
    for (int32_t i = 0; i < row_count; i++) {
        min_rank = ranks[i] < min_rank ? ranks[i] : min_rank;
        max_rank = ranks[i] > max_rank ? ranks[i] : max_rank;
    }
    if (min_rank == max_rank)
        return false;
    bool has_missing_values = isnan(g->data->levels[g->data->level_starts[feature] + max_rank]);
    for (int is_missing_left = 0; is_missing_left <= has_missing_values; is_missing_left++) {
        if (is_missing_left) {
            int32_t missing_rank = max_rank;
            min_rank = max_rank = MISSING_LEFT_RANK;
            for (int32_t i = 0; i < row_count; i++) {
                ranks[i] = ranks[i] == missing_rank ? MISSING_LEFT_RANK : ranks[i];
                max_rank = ranks[i] > max_rank ? ranks[i] : max_rank;
            }
        }
        if (improve_split(&g->node, ranks, min_rank, max_rank, &best->ranks)) {
            *best = (feature_split){best->ranks, feature, has_missing_values, is_missing_left};
            memcpy(g->best_ranks, ranks, sizeof(int32_t) * row_count);
        }
    }
    return true;
}

static void swap_features(grower *g, int32_t position) {
    int32_t feature = g->features[position];
    g->features[position] = g->features[g->swaps[position]];
    g->features[g->swaps[position]] = feature;
}

/* Draw max_features features without replacement, and more until one of them varies in the node. */
static feature_split find_best_split(grower *g, pending_node *pending, const volatile int32_t *cancelled) {
    feature_split best = {.ranks.score = -INFINITY, .feature = -1};
    int32_t draw_count = 0, feature_count = g->data->feature_count;
    bool any_varies = false;
    while (draw_count < feature_count && (draw_count < g->options->max_features || !any_varies) &&
           !*cancelled) {
        g->swaps[draw_count] = draw_count + draw_index(&pending->seed, feature_count - draw_count);
        swap_features(g, draw_count);
        any_varies |= search_feature(g, pending->start, g->features[draw_count++], &best);
    }
    while (draw_count) /* Restore the order, so that no node's draw depends on the nodes before it. */
        swap_features(g, --draw_count);
    return best;
}

/* Partition the node's rows stably, and return the left row count. */
static int32_t partition_rows(grower *g, int32_t start, int32_t left_rank) {
    int32_t *rows = g->rows + start, row_count = g->node.row_count, left_count = 0;
    for (int32_t i = 0; i < row_count; i++) {
        int32_t row = rows[i];
        rows[left_count] = g->scratch_rows[i - left_count] = row;
        left_count += g->best_ranks[i] <= left_rank;
    }
    memcpy(rows + left_count, g->scratch_rows, sizeof(int32_t) * (row_count - left_count));
    for (int32_t i = 0; g->data->column_starts && i < row_count; i++)
        g->positions[rows[i]] = start + i;
    return left_count;
}

static double compute_threshold(const trees_training_set *data, const feature_split *split) {
    const double *levels = data->levels + data->level_starts[split->feature];
    if (split->ranks.left_rank == MISSING_LEFT_RANK)
        return -INFINITY;
    double left = levels[split->ranks.left_rank], right = levels[split->ranks.right_rank];
    double midpoint = left / 2 + right / 2;
    return isnan(right) ? INFINITY : left <= midpoint && midpoint < right ? midpoint : left;
}

static void grow_nodes(grower *g, uint64_t seed, trees_grown_tree *tree, const volatile int32_t *cancelled) {
    const trees_options *options = g->options;
    trees_arrays *arrays = &tree->arrays;
    int32_t sample_size = draw_bootstrap_sample(g, &seed, tree->out_of_bag), stack_size = 1;
    g->stack[0] = (pending_node){0, sample_size, 0, seed, arrays->roots};
    while (stack_size && !*cancelled) {
        pending_node pending = g->stack[--stack_size];
        int32_t start = pending.start, row_count = pending.end - start;
        bool is_impure = load_node(g, g->rows + start, row_count);
        feature_split split = {.feature = -1};
        if (is_impure && pending.depth < options->depths[options->depth_count - 1] &&
            row_count / 2 >= options->min_leaf_size)
            split = find_best_split(g, &pending, cancelled);
        if (split.feature < 0) {
            bool is_one_hot = g->data->class_count && !is_impure;
            *pending.reference =
                ~(is_one_hot ? (int32_t)g->data->targets[g->rows[start]] : append_value(g, tree));
            continue;
        }
        int32_t index = *pending.reference = tree->split_count++;
        tree->split_depths[index] = pending.depth;
        tree->cut_values[index] = 0;
        for (int32_t i = 0; i < options->depth_count; i++)
            if (options->depths[i] == pending.depth)
                tree->cut_values[index] = append_value(g, tree);
        int32_t left_count = partition_rows(g, start, split.ranks.left_rank), middle = start + left_count;
        bool is_missing_left = split.has_missing_values ? split.is_missing_left : left_count > row_count / 2;
        arrays->feature[index] = split.feature;
        arrays->threshold[index] = compute_threshold(g->data, &split);
        arrays->flags[index] = is_missing_left ? 0 : TREES_MISSING_RIGHT;
        int32_t *children = arrays->children + 2 * (int64_t)index, depth = pending.depth + 1;
        uint64_t left_seed = draw_random(&pending.seed), right_seed = draw_random(&pending.seed);
        g->stack[stack_size++] = (pending_node){middle, pending.end, depth, right_seed, children + 1};
        g->stack[stack_size++] = (pending_node){start, middle, depth, left_seed, children};
    }
}

/* Return the next `count` items of `buffer`, which may be NULL while only `*size` is being measured. */
static void *reserve(char *buffer, size_t *size, size_t count, size_t item_size) {
    void *items = buffer ? buffer + *size : NULL;
    *size += (count * item_size + 7) / 8 * 8;
    return items;
}

static size_t assign_workspace(grower *g, char *buffer) {
    size_t size = 0, row_count = g->data->row_count, output_count = g->data->class_count + 1;
#define RESERVE(field, count) field = reserve(buffer, &size, count, sizeof *field)
    RESERVE(g->node.sums, output_count);
    RESERVE(g->node.left_sums, output_count);
    RESERVE(g->node.columns, row_count);
    RESERVE(g->node.contributions, row_count);
    RESERVE(g->node.weights, row_count);
    RESERVE(g->node.histogram, HISTOGRAM_CELLS_PER_ROW * row_count);
    RESERVE(g->node.keys, row_count);
    RESERVE(g->node.scratch_keys, row_count);
    RESERVE(g->row_weights, row_count);
    RESERVE(g->rows, row_count);
    RESERVE(g->scratch_rows, row_count);
    RESERVE(g->positions, row_count);
    RESERVE(g->ranks, row_count);
    RESERVE(g->best_ranks, row_count);
    RESERVE(g->features, g->data->feature_count);
    RESERVE(g->swaps, g->data->feature_count);
    RESERVE(g->class_columns, output_count);
    RESERVE(g->stack, row_count);
#undef RESERVE
    return size;
}

trees_status trees_grow(const trees_training_set *data, const trees_options *options, uint64_t seed,
                        trees_grown_tree *tree, const volatile int32_t *cancelled) {
    grower g = {.data = data,
                .options = options,
                .node = {.min_leaf_size = options->min_leaf_size, .uses_entropy = options->uses_entropy}};
    char *buffer = malloc(assign_workspace(&g, NULL));
    if (!buffer)
        return TREES_OUT_OF_MEMORY;
    assign_workspace(&g, buffer);
    for (int32_t feature = 0; feature < data->feature_count; feature++)
        g.features[feature] = feature;
    /* Pure leaves share the first rows of `values`, which are one-hot. */
    for (int64_t cell = 0; cell < (int64_t)data->class_count * data->class_count; cell++)
        tree->arrays.values[cell] = cell % (data->class_count + 1) == 0;
    tree->split_count = 0;
    tree->value_count = data->class_count;
    grow_nodes(&g, seed, tree, cancelled);
    free(buffer);
    return *cancelled ? TREES_CANCELLED : TREES_OK;
}
