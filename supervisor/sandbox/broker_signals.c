/*
 * The id of another process may be anyone's by the time that a call proceeds. So we send such a
 * signal ourselves, through a pidfd that we opened before we checked whose it is.
 */
#include "supervisor/sandbox/broker_signals.h"

#include <linux/ioprio.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "supervisor/sandbox/kin.h"

#define EVERY_GROUP 1

struct addressees {
    pid_t sender, group;
};

static pid_t process_of(pid_t thread)
{
    return (pid_t)kin_status(thread, "Tgid:");
}

static int signal_within_pod(pid_t process, int number)
{
    AUTO(fd_release) int fd = pidfd_open(process, 0);

    if (fd < 0)
        return -ESRCH;
    if (!kin_includes(process))
        return -EPERM;
    return verdict_of(pidfd_send_signal(fd, number, NULL, 0));
}

static enum kin_choice choose_member(void *arg, pid_t process)
{
    const struct addressees *to = arg;

    return process != to->sender && (to->group == EVERY_GROUP || getpgid(process) == to->group)
               ? KIN_SIGNAL
               : KIN_PASS;
}

static int judge_kill(const struct plea *plea, pid_t caller, pid_t target, int number)
{
    if (target == caller)
        return VERDICT_PROCEED;
    if (target > 0)
        return signal_within_pod(target, number);
    if (target == INT_MIN)
        return -ESRCH;
    /* A group lies within a session, and one that began in the pod holds nothing else. */
    if (target == 0 || (-target != EVERY_GROUP && -target == getpgid(caller)))
        return getsid(caller) != getsid(0) && plea_stands(plea) ? VERDICT_PROCEED : -EPERM;
    return kin_signal(choose_member, &(struct addressees){ caller, -target }, number) ? 0 : -ESRCH;
}

static int if_own_thread(pid_t caller, uint64_t thread)
{
    return (pid_t)thread == 0 || process_of((pid_t)thread) == caller ? VERDICT_PROCEED : -EPERM;
}

static int judge_tkill(const struct plea *plea, pid_t caller, pid_t thread, int number)
{
    if (thread == plea->thread)
        return VERDICT_PROCEED;
    return process_of(thread) == caller ? verdict_of(tgkill(caller, thread, number)) : -EPERM;
}

int broker_judge_process(const struct plea *plea)
{
    const uint64_t *args = plea->args;
    pid_t caller = process_of(plea->thread), first = (pid_t)args[0];

    if (caller <= 0 || !plea_stands(plea))
        return -ESRCH;
    switch (plea->call) {
    case SYS_kill:
        return judge_kill(plea, caller, first, (int)args[1]);
    case SYS_tkill:
        return judge_tkill(plea, caller, first, (int)args[1]);
    case SYS_tgkill:
    case SYS_rt_sigqueueinfo:
    case SYS_rt_tgsigqueueinfo:
        return first == caller ? VERDICT_PROCEED : -EPERM;
    case SYS_fcntl: /* F_SETOWN */
        return (pid_t)args[2] == caller || (pid_t)args[2] == 0 ? VERDICT_PROCEED : -EPERM;
    case SYS_setpriority:
        return (int)args[0] == PRIO_PROCESS ? if_own_thread(caller, args[1]) : -EPERM;
    case SYS_ioprio_set:
        return (int)args[0] == IOPRIO_WHO_PROCESS ? if_own_thread(caller, args[1]) : -EPERM;
    case SYS_prlimit64:
        return first == caller ? VERDICT_PROCEED : -EPERM;
    case SYS_sched_setaffinity:
    case SYS_sched_setparam:
    case SYS_sched_setscheduler:
    case SYS_sched_setattr:
        return if_own_thread(caller, args[0]);
    default:
        return -ENOSYS;
    }
}
