/* How much of the host this process may use. It reads only /proc and /sys, which do not block. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define CGROUP_MEMBERSHIP "/proc/self/cgroup"
#define CGROUP_MOUNT "/sys/fs/cgroup"
#define CGROUP_NO_LIMIT INT64_MAX

enum cgroup_resource {
    CGROUP_CPU_MILLI,
    CGROUP_MEMORY_BYTES,
    CGROUP_PIDS /* processes and threads */
};

/*
 * The tightest limit of the cgroups (v1 or v2) that the file `membership` lists and of their
 * ancestors, under the folder `mount`. A file that cannot be read sets none.
 */
int64_t cgroup_limit(const char *membership, const char *mount, enum cgroup_resource resource);

/*
 * The folder of the cgroup that governs a resource, to be freed; or NULL. `unified` gets
 * whether that is of version 2.
 */
char *cgroup_folder(const char *membership, const char *mount, enum cgroup_resource resource,
                    bool *unified);

/* The CPUs in our affinity mask, which a cpuset narrows too. At least 1. */
int affinity_cpu_count(void);
