/* Selection of the variables that one round optimises. */
#pragma once
#include "solver.h"

typedef struct {
    int size;
    bool has_all_violators; /* whether it has every free variable and every variable of a violating pair */
} WorkingSet;

/* Write the ascending `indices` of at most `max_size` variables of `group`, whose KKT conditions have been
 * checked. `can_use_full_rows` means that a working set of all variables needs no copy of the kernel rows. */
WorkingSet select_working_set(const Iterate *iterate, const VariableGroup *group, int max_size,
                              bool can_use_full_rows, int32_t *indices);
