/* The state of the outer solver, which working-set selection and the subproblem read. */
#pragma once
#include "common.h"

/* The dual problem's current iterate at one value of C. */
typedef struct {
    const svm_dual *dual;
    double C;
    /* Views of the caller's `state` array, whose layout svm.h describes. */
    double *counters, *last_change, *signed_alpha, *applied_coefficients, *outputs;
    double *gradient;
    double *gradient_up;  /* the gradient in I_up, where signed_alpha can increase; elsewhere -infinity */
    double *gradient_low; /* the gradient in I_low, where signed_alpha can decrease; elsewhere +infinity */
    int32_t *alpha_status;
    int32_t *index_scratch; /* for select_working_set */
    uint8_t *selected_mask; /* for select_working_set */
} Iterate;

/* Flags of alpha_status: the variable is the I_up or the I_low member of a violating pair, or is free. */
enum { VIOLATES_UP = 1, VIOLATES_LOW = 2, FREE = 4 };

/* The variables [begin, end) of one equality constraint. Their KKT conditions hold when gmax <= gmin. */
typedef struct {
    int begin, end;
    double gmax; /* maximum gradient in I_up */
    double gmin; /* minimum gradient in I_low */
    int free_count;
} VariableGroup;

static inline int get_row_index(const svm_dual *dual, int v) {
    return v < dual->row_count ? v : v - dual->row_count;
}

static inline double get_lower_bound(const Iterate *iterate, int v) {
    double bound = iterate->C * iterate->dual->bound_scale[v];
    return bound < 0 ? bound : 0;
}

static inline double get_upper_bound(const Iterate *iterate, int v) {
    double bound = iterate->C * iterate->dual->bound_scale[v];
    return bound > 0 ? bound : 0;
}
