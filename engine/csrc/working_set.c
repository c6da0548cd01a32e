/* The working set of a round consists of the maximal violators in I_up and I_low, and free variables.
 *
 * Selecting all free variables is faster when they are strongly coupled. Until the solver detects that, a
 * small working set is faster. It retains the free variables that changed most in the last round, to prevent
 * zigzagging between two coupled variables. */
#include "working_set.h"
#include <string.h>

enum { BIN_COUNT = 256 };

typedef struct {
    int32_t *indices;
    int count;
} IndexList;

/* Select the `select_count` variables with the highest (key - offset) * scale, which is in [0, 1]. A
 * histogram finds them approximately, without data-dependent branches. */
static void select_top_k(IndexList list, const double *keys, double offset, double scale, int select_count,
                         uint8_t *selected_mask) {
    if (list.count <= select_count) {
        for (int k = 0; k < list.count; k++)
            selected_mask[list.indices[k]] = true;
        return;
    }
    int histogram[BIN_COUNT + 1] = {0}, threshold_bin = BIN_COUNT;
    for (int k = 0; k < list.count; k++)
        histogram[(int)((keys[list.indices[k]] - offset) * scale * BIN_COUNT)]++;
    while (histogram[threshold_bin] < select_count)
        select_count -= histogram[threshold_bin--];
    for (int k = 0; k < list.count; k++) {
        int bin = (keys[list.indices[k]] - offset) * scale * BIN_COUNT;
        bool is_selected_tie = (bin == threshold_bin) & (select_count > 0);
        selected_mask[list.indices[k]] |= (bin > threshold_bin) | is_selected_tie;
        select_count -= is_selected_tie;
    }
}

/* With all variables, SMO iterations are slower, but there are fewer rounds and cached rows need no gather.
 */
static bool benefits_from_all_variables(const VariableGroup *group, int selected_count) {
    int group_size = group->end - group->begin;
    return group_size < 1.4 * selected_count || group_size < min_int(4 * group->free_count, 2048);
}

WorkingSet select_working_set(const Iterate *iterate, const VariableGroup *group, int max_size,
                              bool can_use_full_rows, int32_t *indices) {
    int group_size = group->end - group->begin, candidate_count = 0;
    int32_t *candidates = iterate->index_scratch;
    for (int v = group->begin; v < group->end; v++) {
        candidates[candidate_count] = v;
        candidate_count += iterate->alpha_status[v] != 0;
    }
    bool is_coupled = iterate->counters[SVM_STATE_COUPLED];
    int violators_per_side = min_int(max_int(96, group->free_count * 0.5), max_size / 16);
    bool selects_all_free = group->free_count <= (is_coupled ? max_size - 2 * violators_per_side : 256);
    if (!selects_all_free)
        violators_per_side = is_coupled ? max_size / 8 : 128;
    IndexList up_violators = {candidates + group_size, 0}, low_violators = {candidates + 2 * group_size, 0},
              free_variables = {candidates + 3 * group_size, 0};
    double max_change = 1e-300;
    for (int k = 0; k < candidate_count; k++) {
        int v = candidates[k], alpha_status = iterate->alpha_status[v];
        bool is_retained = (alpha_status & FREE) && (selects_all_free | (iterate->last_change[v] > 0));
        bool is_ranked = !(is_retained & selects_all_free);
        up_violators.indices[up_violators.count] = low_violators.indices[low_violators.count] =
            free_variables.indices[free_variables.count] = v;
        up_violators.count += is_ranked & !!(alpha_status & VIOLATES_UP);
        low_violators.count += is_ranked & !!(alpha_status & VIOLATES_LOW);
        free_variables.count += is_retained;
        max_change = iterate->last_change[v] > max_change ? iterate->last_change[v] : max_change;
        iterate->selected_mask[v] = false;
    }
    double scale = 1 / (group->gmax - group->gmin);
    select_top_k(up_violators, iterate->gradient, group->gmin, scale, violators_per_side,
                 iterate->selected_mask);
    select_top_k(low_violators, iterate->gradient, group->gmax, -scale, violators_per_side,
                 iterate->selected_mask);
    int max_free_count = is_coupled ? max_size / 4 : 32;
    select_top_k(free_variables, iterate->last_change, 0, 1 / max_change,
                 selects_all_free ? max_size : max_free_count, iterate->selected_mask);
    int selected_count = 0;
    for (int k = 0; k < candidate_count; k++) {
        candidates[selected_count] = candidates[k];
        selected_count += iterate->selected_mask[candidates[k]];
    }
    if (can_use_full_rows && group_size <= max_size && benefits_from_all_variables(group, selected_count)) {
        for (int k = 0; k < group_size; k++)
            indices[k] = group->begin + k;
        return (WorkingSet){group_size, true};
    }
    memcpy(indices, candidates, selected_count * sizeof *indices);
    return (WorkingSet){selected_count, selected_count == candidate_count};
}
