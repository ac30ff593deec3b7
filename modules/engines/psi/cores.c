#include "modules/engines/psi/cores.h"

#include <sched.h>
#include <string.h>

#include "runtime/base/alloc.h"
#include "runtime/base/fs.h"
#include "runtime/base/text.h"

#define FILE_MAX_BYTES 65536

/* Appends a file and a space. One that cannot be read sets no quota. */
static void append_file(struct buf *out, const char *folder, const char *name)
{
    AUTO(memory_release) char *path = xasprintf("%s/%s", folder, name);
    struct error ignored;

    if (fs_read(path, FILE_MAX_BYTES, out, &ignored) == 0)
        buf_append_text(out, " ");
}

/* Either version yields "QUOTA PERIOD", where no quota is "max" or -1. */
static int quota_of_group(const char *folder)
{
    AUTO(buf_release) struct buf text = { 0 };
    char *rest;

    append_file(&text, folder, "cpu.max");
    append_file(&text, folder, "cpu.cfs_quota_us");
    append_file(&text, folder, "cpu.cfs_period_us");

    long long quota = strtoll(buf_text(&text), &rest, 10);
    long long period = strtoll(rest, NULL, 10);
    if (quota <= 0 || period <= 0)
        return CORES_MAX;
    return (int)MIN((quota - 1) / period + 1, CORES_MAX);
}

/* Going all the way up also finds a container's quota, whose group is mounted as the root. */
static int quota_of_ancestry(const char *mount, const char *hierarchy, const char *group)
{
    AUTO(memory_release) char *folder = xasprintf("%s%s%s/", mount, hierarchy, group);
    char *path = folder + strlen(mount) + strlen(hierarchy), *slash;
    int cores = CORES_MAX;

    while ((slash = strrchr(path, '/'))) {
        *slash = '\0';

        int quota = quota_of_group(folder);
        cores = MIN(cores, quota);
    }
    return cores;
}

/* A line is "ID:CONTROLLER,...:GROUP", and names no controller in version 2. */
static int quota_of_line(const char *mount, char *line)
{
    strsep(&line, ":");

    char *controllers = strsep(&line, ":");
    if (!line)
        return CORES_MAX;
    if (!*controllers)
        return quota_of_ancestry(mount, "", line);
    while (controllers)
        if (text_equal(strsep(&controllers, ","), "cpu"))
            return quota_of_ancestry(mount, "/cpu", line);
    return CORES_MAX;
}

int cores_in_quota(const char *membership, const char *mount)
{
    AUTO(buf_release) struct buf text = { 0 };
    struct error ignored;
    int cores = CORES_MAX;

    if (fs_read(membership, FILE_MAX_BYTES, &text, &ignored) < 0)
        return CORES_MAX;
    for (char *rest = buf_text(&text); rest;) {
        int quota = quota_of_line(mount, strsep(&rest, "\n"));

        cores = MIN(cores, quota);
    }
    return cores;
}

int cores_available(void)
{
    cpu_set_t mask[8]; /* one set holds 1,024 CPUs, and the kernel refuses one that is too small */
    int quota = cores_in_quota("/proc/self/cgroup", "/sys/fs/cgroup");

    if (sched_getaffinity(0, sizeof mask, mask) < 0)
        return 1;

    int allowed = CPU_COUNT_S(sizeof mask, mask);
    return MIN(allowed, quota);
}
