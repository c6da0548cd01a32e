/* The free variables of a subproblem, which a Newton step changes together.
 *
 * The equality constraint of each group is eliminated through one free variable, the pivot, which absorbs the
 * changes d of the others. The objective then increases by g.d - d'Hd / 2, where g and H are the reduced
 * gradient and the reduced Hessian. */
#pragma once
#include "cholesky.h"
#include "subproblem.h"

typedef struct {
    Subproblem *subproblem;
    int nonpivot_count, pivot_count;
    int group_ends[2]; /* the end of each pivot's variables in `indices` */
    int32_t *indices;  /* into the subproblem: the non-pivot variables, then the pivots */
    bool is_exact;     /* the value of has_exact_hessian */
    const CholeskyKernels *cholesky;
    CholeskyFactor factor;
    int factorised_count; /* the non-pivot variables that `factor` covers */
    double ridge;
} FreeSet;

/* Return whether H and the gradient can be computed from the unrounded points. */
static inline bool has_exact_hessian(const svm_kernel_cache *cache) {
    return cache->kernel->type == SVM_LINEAR && !cache->points->indptr;
}

/* Return the subproblem index of the pivot that belongs to variable i of the free set. */
static inline int get_pivot(const FreeSet *free_set, int i) {
    return free_set->indices[free_set->nonpivot_count + (i >= free_set->group_ends[0])];
}

/* How the subproblem's free variables differ from a free set, which may be empty. */
typedef struct {
    int free_count, added_count, removed_count;
    bool is_extendable; /* whether free_set_extend may be called */
} FreeSetChange;

FreeSetChange free_set_compare(const FreeSet *free_set);

FreeSet free_set_collect(Subproblem *subproblem);

/* Append the variables that have become free, so that only their columns need to be factorised. Those that
 * have reached a bound stay in the set: a step fixes them again if it pushes them outwards. */
void free_set_extend(FreeSet *free_set);

/* Factorise the new columns of H in `workspace`, and return the end of the factor's storage. BLOCK_SIZE + 2
 * more columns after that are used as scratch. `max_size` bounds the size of the factor, and must not change
 * when it is extended. */
double *free_set_factorise(FreeSet *free_set, double *workspace, int max_size);

/* Set the free variables to `signed_alpha` if that increases the objective. `scratch` must hold one column of
 * H and one row of the subproblem. */
void free_set_commit(const FreeSet *free_set, const double *signed_alpha, double *scratch);
