#include "supervisor/sandbox/filter.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/support/test.h"

#define SYS_CACHESTAT 451
#define OLD_SETOPTIONS 21
#define TOP_HALF (1L << 32)

struct call_case {
    long number, args[4];
    int failure; /* 0 if it works */
};

static void expect(const struct filter_spec *spec, const struct call_case *cases, size_t count)
{
    AUTO(filter_release) struct filter *filter = NULL;
    struct error err;

    assert_ok(filter_compile(spec, &filter, &err));
    for (size_t i = 0; i < count; i++) {
        const long *args = cases[i].args;
        pid_t child = fork();
        int status, listener;

        if (child == 0 && (filter_load(filter, &listener, &err) < 0 || listener != -1 ||
                           prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1))
            _exit(255);
        if (child == 0)
            _exit(syscall(cases[i].number, args[0], args[1], args[2], args[3], 0L) < 0 ? errno : 0);
        assert_int_equal(waitpid(child, &status, 0), child);
        if (status != W_EXITCODE(cases[i].failure, 0))
            fail_msg("case %zu: wait status %#x", i, status);
    }
}

/* Without the filter, each would work or fail on its arguments, and so do no harm. */
static void every_pod_is_denied_the_kernels_dangerous_calls(void **state UNUSED)
{
    static const struct call_case cases[] = {
        { SYS_getpid, { 0 }, 0 },
        { SYS_unshare, { CLONE_FS }, 0 },
        { SYS_unshare, { CLONE_NEWUSER }, EPERM },
        { SYS_clone, { CLONE_NEWUSER | CLONE_FS }, EPERM },
        { SYS_clone3, { 0 }, ENOSYS },
        { SYS_mount, { 0 }, EPERM },
        { SYS_setns, { -1 }, EPERM },
        { SYS_bpf, { -1 }, EPERM },
        { SYS_keyctl, { -1 }, ENOSYS },
        { SYS_io_uring_setup, { 0 }, ENOSYS },
        { SYS_ptrace, { PTRACE_TRACEME }, EPERM },
        { SYS_ptrace, { PTRACE_SEIZE, -1, 0, PTRACE_O_TRACEEXIT }, EPERM },
        { SYS_ptrace, { PTRACE_SETOPTIONS, -1, 0, PTRACE_O_TRACEEXIT | PTRACE_O_EXITKILL }, EPERM },
        { SYS_ptrace, { OLD_SETOPTIONS, -1, 0, PTRACE_O_TRACEEXIT }, EPERM },
        { SYS_ptrace, { PTRACE_SETOPTIONS, -1, 0, PTRACE_O_EXITKILL }, ESRCH },
        { SYS_ioctl, { -1, TIOCSTI }, EPERM },
        { SYS_ioctl, { -1, TIOCSTI | TOP_HALF }, EPERM },
        { SYS_ioctl, { -1, FIONREAD }, EBADF },
        { SYS_openat, { AT_FDCWD, 0, O_CREAT, 04755 }, EACCES },
        { SYS_openat, { AT_FDCWD, 0, O_TMPFILE | O_RDWR, 04755 }, EACCES },
        { SYS_openat, { AT_FDCWD, 0, O_DIRECTORY, 04755 }, EFAULT },
        { SYS_mknodat, { AT_FDCWD, 0, 04755 }, EACCES },
        { SYS_fchmod, { -1, 04755 }, EPERM },
        { SYS_openat2, { 0 }, ENOSYS },
        { SYS_CACHESTAT, { -1 }, ENOSYS },
    };

    expect(&(struct filter_spec){ 0 }, cases, ARRAY_SIZE(cases));
    expect(&(struct filter_spec){ .shares_host = true }, cases, ARRAY_SIZE(cases));
}

static void with_namespaces_only_their_socket_families_exist(void **state UNUSED)
{
    static const struct call_case cases[] = {
        { SYS_socket, { AF_UNIX, SOCK_DGRAM }, 0 },
        { SYS_socket, { AF_INET, SOCK_DGRAM }, 0 },
        { SYS_socket, { AF_NETLINK, SOCK_RAW, NETLINK_ROUTE }, 0 },
        { SYS_socket, { AF_NETLINK, SOCK_RAW, NETLINK_KOBJECT_UEVENT }, EAFNOSUPPORT },
        { SYS_socket, { AF_NETLINK | TOP_HALF, SOCK_RAW, NETLINK_GENERIC }, EAFNOSUPPORT },
        { SYS_socket, { AF_VSOCK, -1 }, EAFNOSUPPORT },
        { SYS_socket, { AF_KEY, -1 }, EAFNOSUPPORT },
        { SYS_prlimit64, { 0, RLIMIT_NOFILE }, 0 },
        { SYS_prlimit64, { 1, -1 }, EPERM },
    };

    expect(&(struct filter_spec){ 0 }, cases, ARRAY_SIZE(cases));
}

static void without_a_broker_its_calls_are_denied(void **state UNUSED)
{
    static const struct call_case cases[] = {
        { SYS_socket, { AF_INET, SOCK_STREAM }, EPERM },
        { SYS_connect, { -1 }, EPERM },
        { SYS_fchmod, { -1 }, EPERM },
        { SYS_truncate, { 0 }, EPERM },
        { SYS_kill, { 0, 0 }, EPERM },
        { SYS_seccomp, { SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER }, EPERM },
    };

    expect(&(struct filter_spec){ .shares_host = true, .landlock_abi = 2 }, cases,
           ARRAY_SIZE(cases));
}

static void a_probe_leaves_the_caller_free(void **state UNUSED)
{
    int before = prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0);
    struct error err;

    assert_ok(filter_probe(false, &err));
    assert_ok(filter_probe(true, &err));
    assert_int_equal(prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0), before);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_pod_is_denied_the_kernels_dangerous_calls),
        cmocka_unit_test(with_namespaces_only_their_socket_families_exist),
        cmocka_unit_test(without_a_broker_its_calls_are_denied),
        cmocka_unit_test(a_probe_leaves_the_caller_free),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
