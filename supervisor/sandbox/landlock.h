/* The files that a pod's programs may open: a Landlock ruleset. */
#pragma once

#include <stdbool.h>

#include "runtime/base/error.h"

/* What each version added, where we depend on it. */
#define LANDLOCK_ABI_REFER 2 /* links and renames between folders */
#define LANDLOCK_ABI_TRUNCATE 3
#define LANDLOCK_ABI_SCOPES 6 /* signals and abstract sockets */

/* Each list ends in NULL, or is NULL. A path that does not exist is skipped. */
struct landlock_spec {
    int abi; /* from 1 to what landlock_probe gives: nothing newer is used */
    /* To read and execute. Rights add up, so one beneath a writable folder is writable. */
    const char *const *readable;
    const char *const *writable; /* folders, files and devices */
    /* Left out of any listed folder above them. A listed path beneath one is still given. */
    const char *const *hidden;
    /*
     * The pod has no namespaces. Do not list /proc, where the command lines of others are: it gets
     * the files that describe the machine, and the caller's own folder, but not its children's.
     * Nor /dev/shm: it gets to make and use files there, but not to list them.
     * Newer kernels also refuse it TCP but through the broker, and signals to the outside.
     */
    bool shares_host;
};

/* The kernel's version of Landlock; or -1, and why there is none. */
int landlock_probe(struct error *err);

/* Sets no-new-privileges, and binds this thread and its descendants for good. */
int landlock_confine(const struct landlock_spec *spec, struct error *err);
