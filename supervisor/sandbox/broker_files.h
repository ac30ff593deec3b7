/* The changes to a file that Landlock does not govern: a pod may make them within its home. */
#pragma once

#include "supervisor/sandbox/plea.h"

/* ENOSYS for a call of another kind. `home` is as for plea_open_within. */
int broker_judge_file(const struct plea *plea, const char *home);
