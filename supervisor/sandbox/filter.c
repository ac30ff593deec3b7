/*
 * Every system call up to NEWEST_REVIEWED has been considered, and the tables name those that a pod
 * may not make. Later ones do not exist for it, so a new kernel opens nothing new.
 */
#include "supervisor/sandbox/filter.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/ioprio.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "runtime/base/alloc.h"
#include "supervisor/sandbox/landlock.h"
#include "supervisor/sandbox/rulebook.h"

/* Elsewhere there are calls that multiplex others, and twins with 16- or 64-bit arguments. */
#if !defined(__x86_64__) && !defined(__aarch64__) && !defined(__loongarch64) && \
    !(defined(__riscv) && __riscv_xlen == 64)
#error "The system calls of this architecture have not been reviewed"
#endif

#define NEWEST_REVIEWED 450 /* set_mempolicy_home_node, the last of Linux 6.1 */

#define OLD_SETOPTIONS 21 /* a second number for PTRACE_SETOPTIONS, on x86 */

#define DENY SCMP_ACT_ERRNO(EPERM)
#define ABSENT SCMP_ACT_ERRNO(ENOSYS) /* for a call that programs know how to do without */
#define ASK SCMP_ACT_NOTIFY           /* the broker */
#define NO_ACCESS SCMP_ACT_ERRNO(EACCES)
#define NO_FAMILY SCMP_ACT_ERRNO(EAFNOSUPPORT)

#define IOCTL_GROUP(group) ARG_MASKED(1, 0xff00, (group) << 8)

struct filter {
    struct buf program;
    bool has_broker;
};

/* libseccomp cannot compare the number of a call. */
static const struct sock_filter ceiling[] = {
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
    BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, NEWEST_REVIEWED, 0, 1),
    BPF_STMT(BPF_RET | BPF_K, ABSENT),
};

/* Each table ends in an empty row. */
static const struct rule for_all[] = {
    /* The machine, and the parts of the kernel with a long record of holes. */
    { DENY, "acct reboot swapon swapoff syslog vhangup quotactl quotactl_fd ioperm iopl" },
    { DENY, "init_module finit_module delete_module kexec_load kexec_file_load" },
    { DENY, "settimeofday clock_settime clock_adjtime adjtimex sethostname setdomainname" },
    { DENY, "bpf perf_event_open userfaultfd fanotify_init modify_ldt lookup_dcookie" },
    { ABSENT, "add_key request_key keyctl uselib ustat sysfs _sysctl nfsservctl" },
    /* A filter cannot see what these are asked to do. */
    { ABSENT, "io_uring_setup io_uring_enter io_uring_register clone3" },

    /* Another view of the files, or new capabilities. */
    { DENY, "mount umount2 pivot_root chroot open_tree move_mount mount_setattr" },
    { DENY, "fsopen fsconfig fsmount fspick open_by_handle_at name_to_handle_at setns" },
    { DENY, "clone unshare", { ARG_HAS(0, CLONE_NEWUSER) } },
    { DENY, "clone unshare", { ARG_HAS(0, CLONE_NEWNS) } },
    { DENY, "clone unshare", { ARG_HAS(0, CLONE_NEWNET) } },
    { DENY, "clone unshare", { ARG_HAS(0, CLONE_NEWPID) } },

    /* Other processes. Debuggers and leak checkers may trace, but not make the keeper do so. */
    { DENY, "kcmp pidfd_getfd process_madvise process_mrelease move_pages migrate_pages" },
    { DENY, "ptrace", { ARG_IS(0, PTRACE_TRACEME) } },
    /* SIGKILL does not end a stop at exit, so two that traced each other would stay for good. */
    { DENY, "ptrace", { ARG_IS(0, PTRACE_SEIZE), ARG_HAS(3, PTRACE_O_TRACEEXIT) } },
    { DENY, "ptrace", { ARG_IS(0, PTRACE_SETOPTIONS), ARG_HAS(3, PTRACE_O_TRACEEXIT) } },
    { DENY, "ptrace", { ARG_IS(0, OLD_SETOPTIONS), ARG_HAS(3, PTRACE_O_TRACEEXIT) } },
    { DENY, "ioctl", { ARG_IS(1, TIOCSTI) } },
    { DENY, "ioctl", { ARG_IS(1, TIOCLINUX) } },
    /* A lease on an input would stall the node when it opens that table. */
    { DENY, "fcntl", { ARG_IS(1, F_SETLEASE) } },

    /* A set-user-id file in a shared folder would make whoever runs it the node's user. */
    { NO_ACCESS, "open", { ARG_HAS(1, O_CREAT), ARG_HAS(2, S_ISUID) } },
    { NO_ACCESS, "open", { ARG_HAS(1, O_TMPFILE), ARG_HAS(2, S_ISUID) } },
    { NO_ACCESS, "openat", { ARG_HAS(2, O_CREAT), ARG_HAS(3, S_ISUID) } },
    { NO_ACCESS, "openat", { ARG_HAS(2, O_TMPFILE), ARG_HAS(3, S_ISUID) } },
    { NO_ACCESS, "creat mknod", { ARG_HAS(1, S_ISUID) } },
    { NO_ACCESS, "mknodat", { ARG_HAS(2, S_ISUID) } },
    { 0 },
};

static const struct rule for_namespaces[] = {
    /* Some families, such as AF_VSOCK, ignore network namespaces. */
    { NO_FAMILY, "socket socketpair", { ARG_ABOVE(0, AF_NETLINK) } },
    { NO_FAMILY, "socket", { ARG_IS(0, AF_NETLINK), ARG_IS_NOT(2, NETLINK_ROUTE) } },
    { DENY, "prlimit64", { ARG_IS(0, 1) } }, /* the keeper's */
    { DENY, "chmod fchmod", { ARG_HAS(1, S_ISUID) } },
    { DENY, "fchmodat", { ARG_HAS(2, S_ISUID) } },
    { ABSENT, "openat2" }, /* whose mode we cannot see */
    { 0 },
};

static const struct rule for_shared_host[] = {
    /* Only stream sockets, which have no address in their messages, and only from the broker. */
    { ASK, "socket bind listen connect" },
    { NO_FAMILY, "socketpair", { ARG_IS_NOT(0, AF_UNIX) } },
    /* SOCK_RAW is SOCK_DGRAM here, and only these two have its bit. */
    { DENY, "socketpair", { { 0, SCMP_CMP_EQ, AF_UNIX }, ARG_HAS(1, SOCK_DGRAM) } },
    { DENY, "sendto sendmmsg", { ARG_HAS(3, MSG_FASTOPEN) } },
    { DENY, "sendmsg", { ARG_HAS(2, MSG_FASTOPEN) } },
    { DENY, "setsockopt", { ARG_IS(1, SOL_TCP), ARG_IS(2, TCP_FASTOPEN_CONNECT) } },

    /* Once the broker had gone, a listener of the pod's own could let those calls through. */
    { DENY, "seccomp", { ARG_HAS(1, SECCOMP_FILTER_FLAG_NEW_LISTENER) } },

    /* What any process of our user may do to another. */
    { ASK, "prlimit64 sched_setaffinity sched_setparam", { ARG_IS_NOT(0, 0) } },
    { ASK, "sched_setscheduler sched_setattr", { ARG_IS_NOT(0, 0) } },
    { ASK, "setpriority", { ARG_IS_NOT(0, PRIO_PROCESS) } },
    { ASK, "ioprio_set", { ARG_IS_NOT(0, IOPRIO_WHO_PROCESS) } },
    { ASK, "setpriority ioprio_set", { ARG_IS_NOT(1, 0) } },
    { ABSENT, "shmget shmat shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl" },
    { ABSENT, "mq_open mq_unlink" },

    /* What Landlock lets it do to any file of our user. */
    { ASK, "chmod fchmod fchmodat chown fchown lchown fchownat" },
    { ASK, "utime utimes futimesat utimensat" },
    { SCMP_ACT_ERRNO(ENOTSUP), "setxattr lsetxattr fsetxattr" },
    { SCMP_ACT_ERRNO(ENOTSUP), "removexattr lremovexattr fremovexattr" },
    { ABSENT, "inotify_init inotify_init1 openat2" },
    /* To open for neither reading nor writing needs no right. */
    { NO_ACCESS, "open", { ARG_HAS(1, O_ACCMODE) } },
    { NO_ACCESS, "openat", { ARG_HAS(2, O_ACCMODE) } },
    /* File systems change flags, versions and keys through a descriptor that is only for reading.
     */
    { SCMP_ACT_ERRNO(ENOTTY), "ioctl", { IOCTL_GROUP('f') } },
    { SCMP_ACT_ERRNO(ENOTTY), "ioctl", { IOCTL_GROUP('v') } },
    { SCMP_ACT_ERRNO(ENOTTY), "ioctl", { IOCTL_GROUP('r') } },
    { SCMP_ACT_ERRNO(ENOTTY), "ioctl", { IOCTL_GROUP('X') } },
    { SCMP_ACT_ERRNO(ENOTTY), "ioctl", { IOCTL_GROUP(0x94) } }, /* btrfs */
    { SCMP_ACT_ERRNO(ENOTTY), "ioctl", { IOCTL_GROUP(0xf5) } }, /* f2fs */
    { 0 },
};

static const struct rule without_scopes[] = {
    { ASK, "kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo" },
    { ABSENT, "pidfd_send_signal" },
    /* The owner of a descriptor is sent a signal of the caller's choice. */
    { ASK, "fcntl", { ARG_IS(1, F_SETOWN) } },
    { DENY, "fcntl", { ARG_IS(1, F_SETOWN_EX) } },
    { DENY, "ioctl", { ARG_IS(1, FIOSETOWN) } },
    { DENY, "ioctl", { ARG_IS(1, SIOCSPGRP) } },
    { 0 },
};

static const struct rule without_truncate[] = {
    { ASK, "truncate" },
    { NO_ACCESS, "open", { ARG_MASKED(1, O_ACCMODE | O_TRUNC, O_RDONLY | O_TRUNC) } },
    { NO_ACCESS, "openat", { ARG_MASKED(2, O_ACCMODE | O_TRUNC, O_RDONLY | O_TRUNC) } },
    { 0 },
};

static const struct rule without_landlock[] = {
    { DENY, "process_vm_readv process_vm_writev" },
    { DENY, "ptrace", { ARG_IS(0, PTRACE_ATTACH) } },
    { DENY, "ptrace", { ARG_IS(0, PTRACE_SEIZE) } },
    { 0 },
};

static const struct rule for_only_files[] = {
    { DENY, "socket socketpair execve execveat prlimit64 chmod fchmodat truncate" },
    { 0 },
};

static void add_rules(const struct rule_sink *sink, const struct rule *rules, bool has_broker)
{
    for (; rules->calls; rules++) {
        struct rule rule = *rules;

        if (rule.action == ASK && !has_broker)
            rule.action = DENY;
        sink->add(sink->arg, &rule);
    }
}

static void add_old_families(const struct rule_sink *sink)
{
    for (unsigned family = AF_INET + 1; family < AF_NETLINK; family++)
        if (family != AF_INET6)
            sink->add(
                sink->arg,
                &(struct rule){ NO_FAMILY, "socket socketpair", { { 0, SCMP_CMP_EQ, family } } });
}

void filter_list_rules(const struct filter_spec *spec, const struct rule_sink *sink)
{
    add_rules(sink, for_all, false);
    if (spec->only_files) {
        add_rules(sink, for_only_files, false);
        add_rules(sink, without_scopes, false);
        add_rules(sink, without_landlock, false);
    } else if (spec->shares_host) {
        add_rules(sink, for_shared_host, spec->has_broker);
        if (spec->landlock_abi < LANDLOCK_ABI_SCOPES)
            add_rules(sink, without_scopes, spec->has_broker);
        if (spec->landlock_abi < LANDLOCK_ABI_TRUNCATE)
            add_rules(sink, without_truncate, spec->has_broker);
        if (spec->landlock_abi < 1)
            add_rules(sink, without_landlock, spec->has_broker);
    } else {
        add_rules(sink, for_namespaces, false);
        add_old_families(sink);
    }
}

static void add_to_book(void *book, const struct rule *rule)
{
    rulebook_add(book, rule);
}

int filter_compile(const struct filter_spec *spec, struct filter **out, struct error *err)
{
    AUTO(filter_release) struct filter *filter = NEW(struct filter);
    AUTO(rulebook_release) struct rulebook *book = NULL;

    if (rulebook_new(&book, err) < 0)
        return -1;
    filter->has_broker = spec->shares_host && spec->has_broker;
    filter_list_rules(spec, &(struct rule_sink){ add_to_book, book });

    buf_append(&filter->program, ceiling, sizeof ceiling);
    if (rulebook_export(book, &filter->program, err) < 0)
        return -1;
    *out = MOVE(filter);
    return 0;
}

void filter_free(struct filter *filter)
{
    if (!filter)
        return;
    buf_release(&filter->program);
    free(filter);
}

/* Gives the listener, or 0 without one; or -1 with errno set. */
static int install(void *instructions, size_t bytes, bool has_broker)
{
    struct sock_fprog program = { .len = bytes / sizeof(struct sock_filter),
                                  .filter = instructions };
    unsigned flags = has_broker ? SECCOMP_FILTER_FLAG_NEW_LISTENER : 0;

    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return -1;
    if (has_broker) {
        /* From Linux 5.19, a signal need not interrupt a call that the broker has begun. */
        int listener = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                                    flags | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, &program);

        if (listener >= 0 || errno != EINVAL)
            return listener;
    }
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
}

int filter_load(const struct filter *filter, int *listener_fd, struct error *err)
{
    int result = install(buf_data(&filter->program), filter->program.length, filter->has_broker);

    if (result < 0)
        return error_errno(err, "load the seccomp filter");
    *listener_fd = filter->has_broker ? result : -1;
    return 0;
}

int filter_load_ceiling(struct error *err)
{
    struct sock_filter program[ARRAY_SIZE(ceiling) + 1] = {
        [ARRAY_SIZE(ceiling)] = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
    };

    memcpy(program, ceiling, sizeof ceiling);
    return install(program, sizeof program, false) < 0 ? error_errno(err, "load a seccomp filter")
                                                       : 0;
}

int filter_probe(bool has_broker, struct error *err)
{
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    pid_t child = _Fork();
    int status;

    if (child == 0)
        _exit(install(&allow, sizeof allow, has_broker) < 0 ? errno : 0);
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return error_errno(err, "try a seccomp filter");
    if (status == 0)
        return 0;
    return error_set(
        err, ERROR_REFUSED, "load a seccomp filter%s: %s", has_broker ? " with a listener" : "",
        WIFEXITED(status) ? strerror(WEXITSTATUS(status)) : strsignal(WTERMSIG(status)));
}
