/* The subproblem of one round: a contiguous copy of the dual problem, restricted to the working set. */
#pragma once
#include "kernel_cache.h"
#include "solver.h"

/* A gather expressed as SIMD shuffles. Shuffle k loads a vector at source_offsets[k], permutes it by
 * lane_indices[destination_offsets[k]...], and stores it at destination_offsets[k]. */
typedef struct {
    int shuffle_count;
    int32_t *source_offsets, *destination_offsets, *lane_indices;
} GatherPlan;

/* Each variable group is padded to whole SIMD vectors. Single precision is enough for the gradient, because a
 * round reduces the KKT violation by at most four orders of magnitude. */
typedef struct {
    svm_kernel_cache *cache;
    int size, stride, group_count, group_ends[2];
    int32_t *variable_indices; /* -1 for padding */
    int32_t *row_indices, *point_indices;
    double *signed_alpha, *lower, *upper;
    float *gradient, *diagonal;
    float *up_penalty, *low_penalty; /* 0 in I_up and in I_low respectively; elsewhere BOUND_PENALTY */
    float *kernel_matrix;            /* (size, stride); each row is filled on first use */
    const float **rows;              /* into `kernel_matrix` or the kernel cache; NULL until first use */
    bool has_all_rows;      /* whether variable k belongs to row k, so that cached rows need no gather */
    bool prefers_points;    /* whether computing a row from the points is cheaper than gathering it */
    bool has_all_violators; /* whether the working set has every variable of a violating pair */
    PackedPoints columns;
    GatherPlan gather_plan; /* gathers `row_indices` from a full kernel row */
    int32_t *free_indices;  /* scratch for newton_take_step */
    double *newton_workspace;
    bool fixes_one_at_a_time; /* whether a Newton step fixes only one variable at its bound per solve */
} Subproblem;

/* Added to a gradient to exclude its variable from a maximum. */
#define BOUND_PENALTY (-1e37f)

/* Return false if an allocation fails. Call subproblem_free in either case. */
bool subproblem_init(Subproblem *subproblem, svm_kernel_cache *cache, float *workspace);
void subproblem_free(Subproblem *subproblem);

/* Select a working set and copy its variables from `iterate`. Return false if an allocation fails. */
bool subproblem_load(Subproblem *subproblem, const Iterate *iterate, const VariableGroup *groups);

/* Reduce the KKT violation from `violation` by one to four orders of magnitude, but not below
 * `min_tolerance`, within an iteration limit. Return the iteration count. */
int64_t subproblem_solve(Subproblem *subproblem, double violation, double min_tolerance);

/* Copy signed_alpha back to `iterate`, and record each variable's change. */
void subproblem_store(const Subproblem *subproblem, const Iterate *iterate);

void subproblem_fill_row(Subproblem *subproblem, int k);

static inline const float *subproblem_get_row(Subproblem *subproblem, int k) {
    if (!subproblem->rows[k])
        subproblem_fill_row(subproblem, k);
    return subproblem->rows[k];
}

static inline void subproblem_set_alpha(Subproblem *subproblem, int k, double signed_alpha) {
    subproblem->signed_alpha[k] = signed_alpha;
    subproblem->up_penalty[k] = signed_alpha < subproblem->upper[k] ? 0 : BOUND_PENALTY;
    subproblem->low_penalty[k] = signed_alpha > subproblem->lower[k] ? 0 : BOUND_PENALTY;
}
