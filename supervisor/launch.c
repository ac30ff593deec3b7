#include "supervisor/launch.h"

#include <assert.h>
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdnoreturn.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#define STANDARD_FD_COUNT 3
/* Above every descriptor that a child ends up with, the report pipe included. */
#define FIRST_SPARE_FD (PROCESS_MAX_FDS + 1)
#define EXIT_NOT_STARTED 127

enum step {
    STEP_DETACH,
    STEP_HOOK,
    STEP_DESCRIPTORS,
    STEP_FOLDER,
    STEP_EXEC
};

struct report {
    enum step step;
    int error_number;
    char subject[sizeof(struct error)]; /* a path, or the hook's message */
};

/* Everything that the child may not work out for itself. */
struct plan {
    struct process_spec spec;
    pid_t parent;
    int report_fd;
    int lifeline[2];
    char oom_score[16]; /* empty to keep ours */
};

static rlim_t first_fd_limit = RLIM_INFINITY;

/* Before main, since the node raises its own limit, and a program that uses select needs it low. */
__attribute__((constructor)) static void note_first_fd_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        first_fd_limit = limit.rlim_cur;
}

/*
 * From here to `become_child`, the code runs between fork and exec. Another thread may have held
 * any lock at the fork, so it makes async-signal-safe calls only: no malloc, no stdio, no log.
 */

static noreturn void give_up(const struct plan *plan, enum step step, const char *subject)
{
    struct report report = { step, errno };

    memcpy(report.subject, subject, strnlen(subject, sizeof report.subject - 1));

    UNUSED ssize_t written = write(plan->report_fd, &report, sizeof report);

    _exit(EXIT_NOT_STARTED);
}

/* The kernel may refuse a low score. The child then keeps ours, which is no reason not to run. */
static void set_oom_score(const char *score)
{
    AUTO(fd_release) int fd = *score ? open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC) : -1;

    if (fd >= 0) {
        UNUSED ssize_t written = write(fd, score, strlen(score));
    }
}

/*
 * PR_SET_PDEATHSIG reaches the child alone; this reaches its group. When one end of a pipe closes,
 * the kernel signals the owner of the other. We cannot know which a dying node closes first, so
 * both are armed. The settings belong to the open file, and outlast the child's own copies.
 */
int launch_arm_lifeline(const int ends[2], pid_t group)
{
    for (int i = 0; i < 2; i++)
        if (fcntl(ends[i], F_SETOWN, -group) < 0 || fcntl(ends[i], F_SETSIG, SIGKILL) < 0 ||
            fcntl(ends[i], F_SETFL, O_ASYNC) < 0)
            return -1;
    return 0;
}

static void restore_fd_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur > first_fd_limit)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ first_fd_limit, limit.rlim_max });
}

/* -1 for "." and "..". */
static int parse_fd(const char *name)
{
    int fd = 0;

    for (; *name >= '0' && *name <= '9'; name++)
        fd = fd * 10 + (*name - '0');
    return *name ? -1 : fd;
}

static int close_listed_from(int first)
{
    AUTO(fd_release) int folder = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    alignas(struct dirent64) char entries[4096];
    ssize_t length = -1;

    while (folder >= 0 && (length = getdents64(folder, entries, sizeof entries)) > 0) {
        for (ssize_t at = 0; at < length;) {
            const struct dirent64 *entry = (const void *)(entries + at);
            int fd = parse_fd(entry->d_name);

            if (fd >= first && fd != folder)
                close(fd);
            at += entry->d_reclen;
        }
    }
    return length < 0 ? -1 : 0;
}

/* close_range needs Linux 5.9, and counting up to a container's limit can take minutes. */
void launch_close_from(int first)
{
    struct rlimit limit;

    if (close_range((unsigned)first, ~0U, 0) == 0 || close_listed_from(first) == 0 ||
        getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return;
    for (int fd = first; (rlim_t)fd < limit.rlim_cur; fd++)
        close(fd);
}

/* Sources are first copied out of the way, because one may sit where another is to go. */
static int arrange_fds(struct plan *plan)
{
    const struct process_spec *spec = &plan->spec;
    int count = (int)MAX(spec->fd_count, STANDARD_FD_COUNT), spares[PROCESS_MAX_FDS];
    int report_fd = fcntl(plan->report_fd, F_DUPFD_CLOEXEC, FIRST_SPARE_FD);

    if (report_fd < 0)
        return -1;
    plan->report_fd = report_fd;
    for (int i = 0; i < count; i++) {
        bool given = i < (int)spec->fd_count && spec->fds[i] >= 0;
        int source = given ? spec->fds[i] : open("/dev/null", O_RDWR | O_CLOEXEC);

        spares[i] = source < 0 ? -1 : fcntl(source, F_DUPFD_CLOEXEC, FIRST_SPARE_FD);
        if (spares[i] < 0)
            return -1;
    }
    for (int i = 0; i < count; i++)
        if (dup2(spares[i], i) < 0)
            return -1;
    if (dup3(plan->report_fd, count, O_CLOEXEC) < 0)
        return -1;
    plan->report_fd = count;
    launch_close_from(count + 1);
    return 0;
}

static void reset_signals(void)
{
    struct sigaction standard = { .sa_handler = SIG_DFL };
    sigset_t none;

    for (int number = 1; number < NSIG; number++)
        sigaction(number, &standard, NULL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

static noreturn void become_child(struct plan *plan)
{
    struct process_spec *spec = &plan->spec;
    struct error err;

    if ((spec->hooks ? setsid() : setpgid(0, 0)) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ||
        launch_arm_lifeline(plan->lifeline, getpid()) < 0)
        give_up(plan, STEP_DETACH, "");
    /* The parent died before the kernel was told to watch it. */
    if (getppid() != plan->parent)
        _exit(EXIT_NOT_STARTED);
    set_oom_score(plan->oom_score);
    if (spec->hooks && spec->hooks->prepare(spec->hooks->arg, spec, &err) < 0)
        give_up(plan, STEP_HOOK, err.message);
    if (arrange_fds(plan) < 0)
        give_up(plan, STEP_DESCRIPTORS, "");
    if (spec->folder && chdir(spec->folder) < 0)
        give_up(plan, STEP_FOLDER, spec->folder);
    restore_fd_limit();
    reset_signals();
    execve(spec->path, spec->argv, spec->envp ? spec->envp : environ);
    give_up(plan, STEP_EXEC, spec->path);
}

/* Signals stay blocked across the fork, so that no handler of ours ever runs in the child. */
static pid_t fork_child(struct plan *plan)
{
    const struct process_hooks *hooks = plan->spec.hooks;
    sigset_t all, previous;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pid_t id = hooks ? hooks->fork(hooks->arg) : fork();
    if (id == 0)
        become_child(plan);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return id;
}

int launch_start(const struct process_spec *spec, struct launch *out, struct error *err)
{
    int ends[2];

    assert(spec->fd_count <= PROCESS_MAX_FDS);
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_errno(err, "create a pipe");

    AUTO(fd_release) int read_end = ends[0];
    AUTO(fd_release) int write_end = ends[1];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "create a pipe");

    AUTO(fd_release) int near_end = ends[0];
    AUTO(fd_release) int far_end = ends[1];
    struct plan plan = { *spec, getpid(), write_end, { near_end, far_end } };
    if (spec->oom_score != PROCESS_KEEP_OOM_SCORE)
        snprintf(plan.oom_score, sizeof plan.oom_score, "%d", spec->oom_score);

    pid_t id = fork_child(&plan);
    if (id < 0)
        return error_errno(err, "create a process");
    /* Both sides do this, so the group exists whichever of them runs first. */
    if (!spec->hooks)
        setpgid(id, id);
    *out = (struct launch){ id, fd_move(&read_end), { fd_move(&near_end), fd_move(&far_end) } };
    return 0;
}

int launch_check(const struct launch *launch, struct error *err)
{
    struct report report;

    if (read(launch->report_fd, &report, sizeof report) != sizeof report)
        return 0;
    errno = report.error_number;
    if (report.step == STEP_DETACH)
        return error_errno(err, "set up its process group");
    if (report.step == STEP_HOOK)
        return error_set(err, ERROR_FAILED, "%s", report.subject);
    if (report.step == STEP_DESCRIPTORS)
        return error_errno(err, "pass on its descriptors");
    if (report.step == STEP_FOLDER)
        return error_errno(err, "enter %.120s", report.subject);
    return error_errno(err, "execute %.120s", report.subject);
}

void launch_release(struct launch *launch)
{
    fd_release(&launch->report_fd);
    fd_release(&launch->lifeline[0]);
    fd_release(&launch->lifeline[1]);
}
