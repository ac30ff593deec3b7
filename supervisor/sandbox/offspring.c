#include "supervisor/sandbox/offspring.h"

#include <dirent.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "runtime/base/alloc.h"
#include "runtime/base/fs.h"

#define STAT_MAX_BYTES 4096

/* In /proc/ID/stat, the name is in brackets and may hold anything; then come a state and this. */
static pid_t parent_of(pid_t id)
{
    AUTO(memory_release) char *path = xasprintf("/proc/%d/stat", id);
    AUTO(buf_release) struct buf text = { 0 };
    struct error err;

    if (fs_read(path, STAT_MAX_BYTES, &text, &err) < 0)
        return 0;

    const char *name_end = strrchr(buf_text(&text), ')');
    return name_end && strlen(name_end) > strlen(") S ")
               ? (pid_t)strtol(name_end + strlen(") S "), NULL, 10)
               : 0;
}

/*
 * Only a child's id is certain to stay its own, so one generation goes at a time. Its group goes
 * with it, which catches a process that forks and exits faster than we look.
 */
static size_t end_generation(spare_fn *spare, void *arg)
{
    AUTO(memory_release) pid_t *children = NULL;
    DIR *processes = opendir("/proc");
    size_t count = 0;

    for (const struct dirent *entry; processes && (entry = readdir(processes));) {
        pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);

        if (id <= 0 || parent_of(id) != getpid() || (spare && spare(arg, id)))
            continue;

        pid_t group = getpgid(id);
        if (group > 1 && group != getpgrp())
            kill(-group, SIGKILL);
        kill(id, SIGKILL);
        children = xreallocarray(children, count + 1, sizeof *children);
        children[count++] = id;
    }
    if (processes)
        closedir(processes);
    for (size_t i = 0; i < count; i++)
        while (waitpid(children[i], NULL, __WALL) < 0 && errno == EINTR)
            continue;
    return count;
}

void offspring_end_others(spare_fn *spare, void *arg)
{
    while (end_generation(spare, arg) > 0)
        continue;
}

void offspring_end(void)
{
    bool is_init = getpid() == 1;
    pid_t reaped;

    if (is_init)
        kill(-1, SIGKILL);
    do
        reaped = waitpid(-1, NULL, __WALL | (is_init ? 0 : WNOHANG));
    while (reaped > 0 || (reaped < 0 && errno == EINTR));
    if (reaped == 0)
        offspring_end_others(NULL, NULL);
}
