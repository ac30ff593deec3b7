/*
 * The cgroups in which a node makes those of its pods: in each hierarchy, one directly below its
 * own. A lock on each tells other nodes that its owner lives.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "runtime/base/cgroup.h"
#include "runtime/base/error.h"

#define ESTATE_RESOURCES (CGROUP_PIDS + 1)

struct estate {
    bool unified; /* version 2, where the folders are all the same */
    /* By enum cgroup_resource. The one for CPU is NULL if we were not given that controller. */
    char *folders[ESTATE_RESOURCES];
    int locks[ESTATE_RESOURCES];
    char *vacated; /* the group that the node was moved out of, or NULL */
};

/* As budgets_new describes. The error says why we have no cgroups. */
int estate_new(const char *membership, const char *mount, pid_t node, struct estate **out,
               struct error *err);
/* Accepts NULL. */
void estate_free(struct estate *estate);
DEFINE_RELEASE(estate)
