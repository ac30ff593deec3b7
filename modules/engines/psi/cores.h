/* How many threads are worth running. */
#pragma once

#define CORES_MAX 256

/* From 1 to CORES_MAX: the affinity mask, narrowed by any CPU quota. */
int cores_available(void);

/*
 * The tightest CPU quota, rounded up to whole cores, of the cgroups (v1 or v2) that the file
 * `membership` lists and of their ancestors, under the folder `mount`. CORES_MAX without one.
 */
int cores_in_quota(const char *membership, const char *mount);
