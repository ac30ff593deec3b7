/* What this machine can give to replicas. */
#pragma once

#include "runtime/config/config.h"

#define CAPACITY_DEFAULT_REPLICAS 64

/*
 * As machine_new makes it. What the config sets is taken as it is; the rest is the least that the
 * host, our cgroups and our descriptor limit allow.
 */
json_t *capacity_detect(const struct config *config);
/* The same, with /proc and /sys below the folder `root`. */
json_t *capacity_detect_under(const char *root, const struct config *config);
