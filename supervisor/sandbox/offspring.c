#include "supervisor/sandbox/offspring.h"

#include <dirent.h>
#include <signal.h>
#include <sys/wait.h>

#include "runtime/base/alloc.h"
#include "supervisor/sandbox/kin.h"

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

        if (id <= 0 || kin_status(id, "PPid:") != getpid() || (spare && spare(arg, id)))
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
