/*
 * A child's id is ours until we reap it, and may be anyone's afterwards. So signals go only to
 * processes on the reaper's list, and reaping is the very step that takes one off that list.
 */
#include "supervisor/process.h"

#include <assert.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "runtime/base/alloc.h"
#include "runtime/base/clock.h"
#include "supervisor/launch.h"

#define NEVER_MS INT64_MAX
/* How often process_await looks, on a kernel that has no pidfd to wake it. */
#define AWAIT_STEP_MS 5

struct process {
    LIST_ENTRY(process) link; /* until it is reaped */
    struct launch launch;
    bool reaped;
    int64_t kill_at_ms;
    struct timer kill_timer;

    struct process_exit exit;
    struct soon announcement;
    process_exit_fn *on_exit;
    void *arg;
};

struct reaper {
    struct loop *loop;
    LIST_HEAD(, process) processes;
    struct trap child_trap;
    struct soon first_sweep;
};

static void signal_group(const struct process *process, int number)
{
    pid_t id = process->launch.id;

    if (process->reaped)
        return;
    kill(-id, number);
    if (getpgid(id) != id) /* it has moved itself to another group */
        kill(id, number);
}

static struct process_exit describe_exit(const struct launch *launch, const siginfo_t *info)
{
    struct process_exit exit = { .status = -1 };
    struct error err;

    if (launch_check(launch, &err) < 0) {
        snprintf(exit.text, sizeof exit.text, "could not start: %.780s", err.message);
    } else if (info->si_code == CLD_EXITED) {
        exit.status = info->si_status;
        exit.succeeded = info->si_status == 0;
        snprintf(exit.text, sizeof exit.text, "exited with status %d", info->si_status);
    } else {
        const char *name = sigabbrev_np(info->si_status);

        exit.signal = info->si_status;
        if (name)
            snprintf(exit.text, sizeof exit.text, "was killed by SIG%s", name);
        else
            snprintf(exit.text, sizeof exit.text, "was killed by signal %d", exit.signal);
    }
    return exit;
}

/* Finds a child that has ended, and leaves it a zombie, which keeps its id from being reused. */
static bool peek_at_exit(idtype_t type, pid_t id, int options, siginfo_t *info)
{
    int result;

    info->si_pid = 0;
    do
        result = waitid(type, (id_t)id, info, WEXITED | WNOWAIT | options);
    while (result < 0 && errno == EINTR);
    return result == 0 && info->si_pid != 0;
}

static void reap(struct process *process)
{
    signal_group(process, SIGKILL);
    waitpid(process->launch.id, NULL, WNOHANG);
    process->reaped = true;
    LIST_REMOVE(process, link);
    timer_stop(&process->kill_timer);
}

static struct process *find_process(const struct reaper *reaper, pid_t id)
{
    struct process *process;

    LIST_FOREACH(process, &reaper->processes, link)
        if (process->launch.id == id)
            return process;
    return NULL;
}

/* Owners hear of an exit afterwards, so that they may free anything, the reaper included. */
static void sweep(void *arg)
{
    struct reaper *reaper = arg;
    siginfo_t info;

    while (peek_at_exit(P_ALL, 0, WNOHANG, &info)) {
        struct process *process = find_process(reaper, info.si_pid);

        if (process) {
            reap(process);
            process->exit = describe_exit(&process->launch, &info);
            soon_schedule(&process->announcement);
        } else {
            waitpid(info.si_pid, NULL, WNOHANG);
        }
    }
}

struct reaper *reaper_new(struct loop *loop)
{
    struct reaper *reaper = NEW(struct reaper);

    reaper->loop = loop;
    LIST_INIT(&reaper->processes);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    trap_start(&reaper->child_trap, loop, SIGCHLD, sweep, reaper);
    /* Whatever ran in this process before it became ours may have left zombies. */
    soon_init(&reaper->first_sweep, loop, sweep, reaper);
    soon_schedule(&reaper->first_sweep);
    return reaper;
}

void reaper_free(struct reaper *reaper)
{
    if (!reaper)
        return;
    assert(LIST_EMPTY(&reaper->processes));
    prctl(PR_SET_CHILD_SUBREAPER, 0);
    sweep(reaper);
    soon_stop(&reaper->first_sweep);
    trap_stop(&reaper->child_trap);
    free(reaper);
}

static void on_grace_over(void *arg)
{
    signal_group(arg, SIGKILL);
}

static void on_announcement(void *arg)
{
    struct process *process = arg;
    struct process_exit exit = process->exit; /* outlives a process that the callback frees */

    process->on_exit(process->arg, &exit);
}

int process_spawn(struct reaper *reaper, const struct process_spec *spec, process_exit_fn *on_exit,
                  void *arg, struct process **out, struct error *err)
{
    struct launch launch;

    if (launch_start(spec, &launch, err) < 0)
        return -1;

    struct process *process = NEW(struct process);
    *process = (struct process){
        .launch = launch, .kill_at_ms = NEVER_MS, .on_exit = on_exit, .arg = arg
    };
    timer_init(&process->kill_timer, reaper->loop, on_grace_over, process);
    soon_init(&process->announcement, reaper->loop, on_announcement, process);
    LIST_INSERT_HEAD(&reaper->processes, process, link);
    *out = process;
    return 0;
}

pid_t process_id(const struct process *process)
{
    return process->launch.id;
}

void process_stop(struct process *process, int64_t grace_ms)
{
    int64_t kill_at_ms = clock_monotonic_ms() + grace_ms;

    if (process->reaped || kill_at_ms >= process->kill_at_ms)
        return;
    if (grace_ms <= 0) {
        signal_group(process, SIGKILL);
    } else {
        if (process->kill_at_ms == NEVER_MS) {
            signal_group(process, SIGTERM);
            signal_group(process, SIGCONT);
        }
        timer_start(&process->kill_timer, grace_ms);
    }
    process->kill_at_ms = kill_at_ms;
}

static void wait_out_grace(const struct process *process)
{
    AUTO(fd_release) int pidfd = pidfd_open(process->launch.id, 0);
    int64_t step_ms = pidfd < 0 ? AWAIT_STEP_MS : MINUTE_MS;
    siginfo_t info;

    while (!peek_at_exit(P_PID, process->launch.id, WNOHANG, &info)) {
        int64_t left_ms = process->kill_at_ms - clock_monotonic_ms();

        if (left_ms <= 0)
            return;
        poll(&(struct pollfd){ .fd = pidfd, .events = POLLIN }, 1, (int)MIN(left_ms, step_ms));
    }
}

void process_await(struct process *process)
{
    siginfo_t info;

    soon_stop(&process->announcement);
    if (process->reaped)
        return;
    assert(process->kill_at_ms != NEVER_MS);
    wait_out_grace(process);
    signal_group(process, SIGKILL);
    peek_at_exit(P_PID, process->launch.id, 0, &info);
    reap(process);
}

void process_free(struct process *process)
{
    if (!process)
        return;
    signal_group(process, SIGKILL);
    if (!process->reaped)
        LIST_REMOVE(process, link);
    timer_stop(&process->kill_timer);
    soon_stop(&process->announcement);
    launch_release(&process->launch);
    free(process);
}
