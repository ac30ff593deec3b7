#include "modules/engines/psi/cores.h"

#include "runtime/base/cgroup.h"
#include "runtime/base/scope.h"

int cores_in_quota(const char *membership, const char *mount)
{
    int64_t milli = cgroup_limit(membership, mount, CGROUP_CPU_MILLI);

    return (int)MIN((milli - 1) / 1000 + 1, CORES_MAX);
}

int cores_available(void)
{
    int allowed = affinity_cpu_count();
    int quota = cores_in_quota(CGROUP_MEMBERSHIP, CGROUP_MOUNT);

    return MIN(allowed, quota);
}
