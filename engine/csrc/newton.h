/* Newton's method on the free variables of a subproblem. */
#pragma once
#include "free_set.h"

enum { MAX_NEWTON_FREE_COUNT = 7168 };

/* Return the number of doubles in `newton_workspace` for a subproblem of up to `capacity` variables. */
size_t newton_get_workspace_size(int capacity);

/* Take one Newton step, and return the number of variables that it fixed at a bound. */
int newton_take_step(FreeSet *free_set);
