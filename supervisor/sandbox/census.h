/* Holds a pod to its limits where there are no cgroups, by counting from time to time. */
#pragma once

#include "supervisor/sandbox/budget.h"

/* Gives a timer, which is readable when a census is due; or -1. */
int census_start(const struct budget_limits *limits, struct error *err);
/* Does nothing unless it is due. Fails as budget_check does. */
int census_take(int timer_fd, const struct budget_limits *limits, struct error *err);

/* The error for a pod that has passed its memory limit, however that was found. */
int out_of_memory(int64_t limit_bytes, int64_t peak_bytes, struct error *err);
