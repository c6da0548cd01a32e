/* Projected Jacobi steps, for an RBF kernel matrix that is nearly the identity. */
#pragma once
#include "solver.h"

/* A step need not increase the objective, so only this many rounds of each C may be Jacobi steps. */
enum { MAX_JACOBI_ROUNDS = 6 };

/* Return whether Jacobi steps converge faster than SMO from `iterate`, whose gradient must be current. */
bool jacobi_is_effective(const Iterate *iterate, const VariableGroup *group, double tolerance);

/* Update all of signed_alpha and last_change. Return false, with no change, if no feasible step was found. */
bool jacobi_take_step(const Iterate *iterate, const VariableGroup *group);
