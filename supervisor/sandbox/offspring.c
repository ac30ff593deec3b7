#include "supervisor/sandbox/offspring.h"

#include <dirent.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#include "runtime/base/alloc.h"
#include "supervisor/sandbox/kin.h"

#define STEP_MS 1

struct mercy {
    spare_fn *spare;
    void *arg;
};

static enum kin_choice choose_victim(void *arg, pid_t process)
{
    const struct mercy *mercy = arg;

    return mercy->spare && mercy->spare(mercy->arg, process) ? KIN_PASS_BRANCH : KIN_SIGNAL;
}

/*
 * Only a child's id is certain to stay its own. Its group goes with it, which catches a process
 * that forks and exits faster than we look. We never wait for one: a child that is traced cannot be
 * reaped while its tracer lives, and that may be of a later generation.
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
    if (count > 0)
        poll(NULL, 0, STEP_MS);
    for (size_t i = 0; i < count; i++)
        waitpid(children[i], NULL, __WALL | WNOHANG);
    return count;
}

/* One generation at a time misses nothing, but alone it would take minutes over a long line. */
void offspring_end_others(spare_fn *spare, void *arg)
{
    do
        kin_signal(choose_victim, &(struct mercy){ spare, arg }, SIGKILL);
    while (end_generation(spare, arg) > 0);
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
