#include "runtime/base/cgroup.h"

#include <sched.h>
#include <string.h>

#include "runtime/base/alloc.h"
#include "runtime/base/fs.h"
#include "runtime/base/text.h"

#define FILE_MAX_BYTES 65536

/* A group has the files of one version. Together they yield "LIMIT", or "QUOTA PERIOD" for CPU. */
struct controller {
    const char *name;
    const char *files[4];
};

static const struct controller controllers[] = {
    [CGROUP_CPU_MILLI] = { "cpu", { "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us" } },
    [CGROUP_MEMORY_BYTES] = { "memory", { "memory.max", "memory.limit_in_bytes" } },
    [CGROUP_PIDS] = { "pids", { "pids.max" } },
};

/* No limit is "max" or -1. */
static int64_t limit_of_group(const char *folder, enum cgroup_resource resource)
{
    AUTO(buf_release) struct buf text = { 0 };
    char *rest;

    for (const char *const *name = controllers[resource].files; *name; name++) {
        AUTO(memory_release) char *path = xasprintf("%s/%s", folder, *name);
        struct error ignored;

        if (fs_read(path, FILE_MAX_BYTES, &text, &ignored) == 0)
            buf_append_text(&text, " ");
    }

    int64_t limit = strtoll(buf_text(&text), &rest, 10);
    int64_t period = strtoll(rest, NULL, 10);
    if (limit <= 0)
        return CGROUP_NO_LIMIT;
    if (resource != CGROUP_CPU_MILLI)
        return limit;
    if (period <= 0 || limit > INT64_MAX / 1000)
        return CGROUP_NO_LIMIT;
    return (limit * 1000 - 1) / period + 1;
}

/* Going all the way up also finds a container's limit, whose group is mounted as the root. */
static int64_t limit_of_ancestry(const char *mount, const char *hierarchy, const char *group,
                                 enum cgroup_resource resource)
{
    AUTO(memory_release) char *folder = xasprintf("%s/%s%s/", mount, hierarchy, group);
    char *path = folder + strlen(mount) + 1 + strlen(hierarchy), *slash;
    int64_t tightest = CGROUP_NO_LIMIT;

    while ((slash = strrchr(path, '/'))) {
        *slash = '\0';

        int64_t limit = limit_of_group(folder, resource);
        tightest = MIN(tightest, limit);
    }
    return tightest;
}

/*
 * A line is "ID:CONTROLLER,...:GROUP", and names no controller in version 2. Gives the group and
 * the name of its hierarchy, or NULL if the line is about other resources.
 */
static const char *group_of_line(char *line, enum cgroup_resource resource, const char **hierarchy)
{
    strsep(&line, ":");

    char *names = strsep(&line, ":");
    if (!line)
        return NULL;
    *hierarchy = *names ? controllers[resource].name : "";
    while (names)
        if (text_equal(strsep(&names, ","), *hierarchy))
            return line;
    return NULL;
}

int64_t cgroup_limit(const char *membership, const char *mount, enum cgroup_resource resource)
{
    AUTO(buf_release) struct buf text = { 0 };
    struct error ignored;
    int64_t tightest = CGROUP_NO_LIMIT;

    if (fs_read(membership, FILE_MAX_BYTES, &text, &ignored) < 0)
        return CGROUP_NO_LIMIT;
    for (char *rest = buf_text(&text); rest;) {
        const char *hierarchy, *group = group_of_line(strsep(&rest, "\n"), resource, &hierarchy);
        int64_t limit = group ? limit_of_ancestry(mount, hierarchy, group, resource) : tightest;

        tightest = MIN(tightest, limit);
    }
    return tightest;
}

/* The kernel lists version 2 last, and it has only the controllers that version 1 leaves. */
char *cgroup_folder(const char *membership, const char *mount, enum cgroup_resource resource,
                    bool *unified)
{
    AUTO(buf_release) struct buf text = { 0 };
    struct error ignored;

    if (fs_read(membership, FILE_MAX_BYTES, &text, &ignored) < 0)
        return NULL;
    for (char *rest = buf_text(&text); rest;) {
        const char *hierarchy, *group = group_of_line(strsep(&rest, "\n"), resource, &hierarchy);

        if (!group)
            continue;
        *unified = !*hierarchy;
        return xasprintf("%s%s%s%s", mount, *hierarchy ? "/" : "", hierarchy,
                         text_equal(group, "/") ? "" : group);
    }
    return NULL;
}

int affinity_cpu_count(void)
{
    cpu_set_t mask[8]; /* one set holds 1,024 CPUs, and the kernel refuses one that is too small */

    return sched_getaffinity(0, sizeof mask, mask) < 0 ? 1 : CPU_COUNT_S(sizeof mask, mask);
}
