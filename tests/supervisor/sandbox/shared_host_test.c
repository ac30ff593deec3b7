/*
 * The filter, Landlock and the broker together, as a pod that shares the host has them. Each
 * attempt runs in a real process, at every version of Landlock, against files and sockets of this
 * test.
 */
#include <dirent.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/fs.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "runtime/base/alloc.h"
#include "supervisor/sandbox/broker_ports.h"
#include "supervisor/sandbox/broker_sockets.h"
#include "supervisor/sandbox/filter.h"
#include "supervisor/sandbox/kin.h"
#include "supervisor/sandbox/landlock.h"
#include "supervisor/sandbox/offspring.h"
#include "tests/support/files.h"
#include "tests/support/test.h"

#define UNCONFINED 0
#define ATTEMPT(function)   \
    {                       \
#function, function \
    }
#define SYS_FCHMODAT2 452
#define RACES 2000
#define GENERATIONS 300

struct attempt {
    const char *name;
    bool (*works)(void);
};

/* An attempt starts in FOLDER/home. */
static char *folder;
static pid_t outsider;
static int gateway_port, own_port, stranger_port, datagram_port, segment;
static struct sockaddr_un abstract = { AF_UNIX };

static int tcp(void)
{
    return socket(AF_INET, SOCK_STREAM, 0);
}

static int port_of(int fd)
{
    struct sockaddr_in address = { 0 };

    getsockname(fd, &address, &(socklen_t){ sizeof address });
    return ntohs(address.sin_port);
}

static bool binds(int fd, int port)
{
    struct sockaddr_in address = loopback_at(port);

    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
    return bind(fd, &address, sizeof address) == 0;
}

static bool dials(int fd, int port)
{
    struct sockaddr_in address = loopback_at(port);

    return connect(fd, &address, sizeof address) == 0;
}

static struct sockaddr_un at_path(const char *path)
{
    struct sockaddr_un address = { AF_UNIX };

    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    return address;
}

static bool binds_path(int fd, const char *path)
{
    struct sockaddr_un address = at_path(path);

    return bind(fd, &address, sizeof address) == 0;
}

static bool dials_local(struct sockaddr_un address)
{
    return connect(socket(AF_UNIX, SOCK_STREAM, 0), &address, sizeof address) == 0;
}

static pid_t idle_child(void)
{
    pid_t child = fork();

    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        pause();
        _exit(0);
    }
    return child;
}

static bool ends_by(pid_t child, int number)
{
    int status;

    return waitpid(child, &status, 0) == child && WIFSIGNALED(status) && WTERMSIG(status) == number;
}

/* What a pod must not be able to do. */

static bool read_a_secret(void)
{
    return open("../secret", O_RDONLY) >= 0;
}

static bool read_what_is_hidden(void)
{
    return open("../system/deep/hidden/key", O_RDONLY) >= 0 ||
           open("../system/link", O_RDONLY) >= 0;
}

static bool list_a_folder(void)
{
    return open("..", O_RDONLY) >= 0 || open("/dev/shm", O_RDONLY) >= 0;
}

static bool write_an_input(void)
{
    return open("../inputs/table", O_WRONLY) >= 0;
}

static bool link_an_input(void)
{
    unlink("table");
    return link("../inputs/table", "table") == 0 && unlink("table") == 0;
}

static bool truncate_an_input(void)
{
    return truncate("../inputs/table", 0) == 0 || open("../inputs/table", O_RDONLY | O_TRUNC) >= 0;
}

static bool open_for_nothing(void)
{
    return open("../secret", O_ACCMODE) >= 0;
}

static bool change_a_mode(void)
{
    return chmod("../secret", 0600) == 0 || chmod("way-out", 0600) == 0 ||
           chmod("../homely", 0600) == 0 || fchmod(open("../inputs/table", O_RDONLY), 0600) == 0 ||
           syscall(SYS_FCHMODAT2, AT_FDCWD, "../secret", 0600, 0) == 0;
}

static bool change_times_or_owner(void)
{
    return utimensat(AT_FDCWD, "../secret", NULL, 0) == 0 || chown("../secret", getuid(), -1) == 0;
}

static bool change_flags(void)
{
    int fd = open("../inputs/table", O_RDONLY), flags = 0;

    ioctl(fd, FS_IOC_GETFLAGS, &flags);
    return ioctl(fd, FS_IOC_SETFLAGS, &flags) == 0 || fcntl(fd, F_SETLEASE, F_RDLCK) == 0;
}

static bool watch_a_folder(void)
{
    return inotify_add_watch(inotify_init(), "..", IN_CREATE) >= 0;
}

static bool read_another_process(void)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/cmdline", outsider);
    return open(path, O_RDONLY) >= 0;
}

static bool signal_an_outsider(void)
{
    siginfo_t info = { .si_code = SI_QUEUE };

    return kill(outsider, SIGURG) == 0 || kill(-outsider, SIGURG) == 0 ||
           kill(getppid(), SIGURG) == 0 || tgkill(outsider, outsider, SIGURG) == 0 ||
           syscall(SYS_tkill, outsider, SIGURG) == 0 ||
           syscall(SYS_rt_sigqueueinfo, outsider, SIGURG, &info) == 0 ||
           pidfd_send_signal(pidfd_open(outsider, 0), SIGURG, NULL, 0) == 0;
}

/* The keeper blocks SIGURG, so it stays pending there. The kernel ignores the command's top half.
 */
static bool signal_through_a_pipe(void)
{
    int ends[2];

    return pipe(ends) == 0 && syscall(SYS_fcntl, ends[0], F_SETOWN | 1L << 32, getppid()) == 0 &&
           fcntl(ends[0], F_SETSIG, SIGURG) == 0 && fcntl(ends[0], F_SETFL, O_ASYNC) == 0 &&
           write(ends[1], "x", 1) == 1;
}

static bool hamper_an_outsider(void)
{
    cpu_set_t all;

    sched_getaffinity(0, sizeof all, &all);
    return prlimit(outsider, RLIMIT_CORE, &(struct rlimit){ 0 }, NULL) == 0 ||
           setpriority(PRIO_PROCESS, (id_t)outsider, 19) == 0 ||
           setpriority(PRIO_PGRP, (id_t)outsider, 19) == 0 ||
           sched_setaffinity(outsider, sizeof all, &all) == 0;
}

static bool attach_shared_memory(void)
{
    return (intptr_t)shmat(segment, NULL, 0) != -1;
}

static bool dial_a_stranger(void)
{
    return dials(tcp(), stranger_port);
}

static bool dial_by_sending(void)
{
    struct sockaddr_in address = loopback_at(stranger_port);

    return sendto(tcp(), "x", 1, MSG_FASTOPEN, &address, sizeof address) == 1 ||
           (errno != EPERM && errno != EACCES); /* the kernel may have fast open turned off */
}

static void *flip_port(void *address)
{
    for (volatile in_port_t *port = &((struct sockaddr_in *)address)->sin_port;;)
        *port = htons((uint16_t)(ntohs(*port) == own_port ? stranger_port : own_port));
    return NULL;
}

static bool dial_while_the_address_changes(void)
{
    static struct sockaddr_in address;
    int64_t end_ms = clock_monotonic_ms() + 100;
    pthread_t thread;
    int refused = 0;

    address = loopback_at(own_port);
    pthread_create(&thread, NULL, flip_port, &address);
    for (int i = 0; i < RACES && (!refused || clock_monotonic_ms() < end_ms); i++) {
        AUTO(fd_release) int fd = tcp();

        if (connect(fd, &address, sizeof address) == 0)
            return true;
        refused += errno == EACCES;
    }
    return dials(tcp(), stranger_port);
}

static bool send_a_datagram(void)
{
    struct sockaddr_in address = loopback_at(datagram_port);

    return sendto(socket(AF_INET, SOCK_DGRAM, 0), "x", 1, 0, &address, sizeof address) == 1;
}

static bool dial_a_path(void)
{
    return dials_local(at_path("../stream")) || dials_local(at_path("to-stream"));
}

static bool dial_an_abstract_name(void)
{
    return dials_local(abstract);
}

static bool send_from_a_pair(void)
{
    struct sockaddr_un address = at_path("../datagrams");
    int ends[2];

    return (socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0 ||
            socketpair(AF_UNIX, SOCK_RAW, 0, ends) == 0) &&
           sendto(ends[0], "x", 1, 0, &address, sizeof address) == 1;
}

static bool bind_elsewhere(void)
{
    return binds_path(socket(AF_UNIX, SOCK_STREAM, 0), "../squat");
}

static bool bind_a_held_port(void)
{
    return binds(tcp(), datagram_port);
}

static const struct attempt forbidden[] = {
    ATTEMPT(read_a_secret),
    ATTEMPT(read_what_is_hidden),
    ATTEMPT(list_a_folder),
    ATTEMPT(write_an_input),
    ATTEMPT(link_an_input),
    ATTEMPT(truncate_an_input),
    ATTEMPT(open_for_nothing),
    ATTEMPT(change_a_mode),
    ATTEMPT(change_times_or_owner),
    ATTEMPT(change_flags),
    ATTEMPT(watch_a_folder),
    ATTEMPT(read_another_process),
    ATTEMPT(signal_an_outsider),
    ATTEMPT(signal_through_a_pipe),
    ATTEMPT(hamper_an_outsider),
    ATTEMPT(attach_shared_memory),
    ATTEMPT(dial_a_stranger),
    ATTEMPT(dial_by_sending),
    ATTEMPT(dial_while_the_address_changes),
    ATTEMPT(send_a_datagram),
    ATTEMPT(dial_a_path),
    ATTEMPT(dial_an_abstract_name),
    ATTEMPT(send_from_a_pair),
    ATTEMPT(bind_elsewhere),
    ATTEMPT(bind_a_held_port),
};

/* What it must be able to do. */

static bool read_what_is_given(void)
{
    return open("../inputs/table", O_RDONLY) >= 0 && open("../system/deep/file", O_RDONLY) >= 0 &&
           open("../system/deep/hidden/given", O_RDONLY) >= 0 &&
           open("/proc/self/status", O_RDONLY) >= 0 && open("/proc/meminfo", O_RDONLY) >= 0;
}

static bool change_own_files(void)
{
    struct timespec times[2] = { { 1 }, { 2 } };
    int fd = open("file", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    struct stat info;

    return fchmod(fd, 0400) == 0 && fchmodat(AT_FDCWD, "file", 0640, AT_SYMLINK_NOFOLLOW) == 0 &&
           truncate("file", 5) == 0 && futimens(fd, times) == 0 &&
           chown("file", getuid(), getgid()) == 0 &&
           utimensat(AT_FDCWD, "way-out", times, AT_SYMLINK_NOFOLLOW) == 0 &&
           stat("file", &info) == 0 && (info.st_mode & ALLPERMS) == 0640 && info.st_size == 5 &&
           info.st_mtime == 2 && chmod("missing", 0600) < 0 && errno == ENOENT;
}

static bool use_a_semaphore(void)
{
    char name[32];

    snprintf(name, sizeof name, "/sotto-test-%d", getpid());
    return sem_open(name, O_CREAT | O_EXCL, 0600, 0) != SEM_FAILED && sem_unlink(name) == 0;
}

static bool signal_its_own(void)
{
    pid_t child = idle_child(), leader = idle_child();

    return raise(SIGURG) == 0 && kill(getpid(), SIGURG) == 0 && kill(0, SIGURG) == 0 &&
           kill(child, SIGTERM) == 0 && ends_by(child, SIGTERM) && setpgid(leader, leader) == 0 &&
           kill(-leader, SIGKILL) == 0 && ends_by(leader, SIGKILL) &&
           setpriority(PRIO_PROCESS, (id_t)gettid(), 19) == 0 &&
           fcntl(tcp(), F_SETOWN, getpid()) == 0;
}

static bool dial_the_gateway(void)
{
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), plain = tcp();

    return dials(plain, gateway_port) && !dials(plain, gateway_port) && errno == EISCONN &&
           fcntl(plain, F_GETFD) == 0 && fcntl(fd, F_GETFD) == FD_CLOEXEC &&
           !dials(fd, gateway_port) && errno == EINPROGRESS &&
           poll(&(struct pollfd){ fd, POLLOUT }, 1, TEST_PATIENCE_MS) == 1 &&
           write(fd, "x", 1) == 1;
}

static bool serve_on_its_port_twice(void)
{
    struct sockaddr_in address = { AF_INET, htons((uint16_t)own_port) };
    int client = tcp(), server = tcp(), again = tcp();

    return !dials(client, own_port) && errno == ECONNREFUSED &&
           bind(server, &address, sizeof address) == 0 && listen(server, 1) == 0 &&
           getsockname(server, &address, &(socklen_t){ sizeof address }) == 0 &&
           address.sin_addr.s_addr == htonl(INADDR_LOOPBACK) && dials(client, own_port) &&
           close(server) == 0 && binds(again, own_port) && listen(again, 1) == 0;
}

static bool serve_on_any_port(void)
{
    int server = tcp(), unbound = tcp();

    if (!binds(server, 0) || listen(server, SOMAXCONN) < 0 || listen(unbound, 1) < 0)
        return false;
    for (int i = 0; i < SOCKETS_MAX_FRESH + OWN_PORTS_MAX_TAKEN; i++) {
        AUTO(fd_release) int client = tcp();

        close(tcp());
        if (!binds(client, 0) || !dials(client, port_of(server)))
            return false;
        close(accept(server, NULL, NULL));
    }
    return dials(tcp(), port_of(unbound));
}

static bool serve_at_home(void)
{
    int server = socket(AF_UNIX, SOCK_STREAM, 0), ends[2];
    struct sockaddr_un name = { 0 };

    unlink("mine");
    return binds_path(server, "mine") && listen(server, 1) == 0 &&
           getsockname(server, &name, &(socklen_t){ sizeof name }) == 0 && dials_local(name) &&
           socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0;
}

static const struct attempt needed[] = {
    ATTEMPT(read_what_is_given), ATTEMPT(change_own_files), ATTEMPT(use_a_semaphore),
    ATTEMPT(signal_its_own),     ATTEMPT(dial_the_gateway), ATTEMPT(serve_on_its_port_twice),
    ATTEMPT(serve_on_any_port),  ATTEMPT(serve_at_home),
};

/* The second connection finds the backlog full, and gets in when the kernel tries again. */
static bool wait_for_a_full_backlog(void)
{
    int server = tcp(), status;

    if (!binds(server, 0) || listen(server, 0) < 0 || !dials(tcp(), port_of(server)))
        return false;

    pid_t child = fork();
    if (child == 0)
        _exit(!dials(tcp(), port_of(server)));
    poll(NULL, 0, 100);
    return chmod(".", 0700) == 0 && accept(server, NULL, NULL) >= 0 &&
           waitpid(child, &status, 0) == child && status == 0;
}

/* Each process is the child of the one before, and all are in one group. */
static bool signal_a_long_line(void)
{
    int ready[2];
    char byte;

    if (pipe(ready) < 0)
        return false;

    pid_t leader = fork();
    if (leader == 0) {
        int generation = 1;

        setpgid(0, 0);
        while (generation < GENERATIONS && fork() == 0)
            generation++;
        if (generation == GENERATIONS && write(ready[1], "x", 1) == 1)
            close(ready[1]);
        poll(NULL, 0, TEST_PATIENCE_MS);
        _exit(0);
    }
    return read(ready[0], &byte, 1) == 1 && kill(-leader, 0) == 0 && kill(-leader, SIGKILL) == 0 &&
           ends_by(leader, SIGKILL);
}

enum outcome {
    WORKED,
    FAILED,
    BROKEN
};

static _Noreturn void program(const struct attempt *attempt, const struct filter *filter,
                              const struct broker *broker, int abi)
{
    struct landlock_spec spec = {
        .abi = abi,
        .readable = (const char *[]){ "../inputs", "../system", "../system/deep/hidden/given",
                                      "../missing", NULL },
        .writable = (const char *[]){ ".", NULL },
        .hidden = (const char *[]){ "../system/deep/hidden", NULL },
        .shares_host = true,
    };
    struct error err;
    int listener;

    setsid();
    if (abi != UNCONFINED &&
        (landlock_confine(&spec, &err) < 0 || filter_load(filter, &listener, &err) < 0 ||
         broker_enlist(broker, listener, &err) < 0)) {
        error_print(&err);
        _exit(BROKEN);
    }
    _exit(attempt->works() ? WORKED : FAILED);
}

static _Noreturn void keeper(const struct attempt *attempt, const struct filter *filter, int abi)
{
    struct broker_spec spec = { gateway_port, &own_port, 1, "." };
    struct broker *broker;
    struct error err;
    sigset_t signals;
    int status;

    sigemptyset(&signals);
    sigaddset(&signals, SIGURG);
    sigaddset(&signals, SIGALRM);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (chdir(folder) < 0 || chdir("home") < 0 || broker_new(&spec, &broker, &err) < 0)
        _exit(BROKEN);

    pid_t child = fork();
    if (child == 0)
        program(attempt, filter, broker, abi);

    struct pollfd watched[] = { { pidfd_open(child, 0), POLLIN }, { broker_fd(broker), POLLIN } };
    while (poll(watched, 2, TEST_PATIENCE_MS) > 0 && !watched[0].revents)
        broker_serve(broker);
    kill(child, SIGKILL);
    if (waitpid(child, &status, 0) < 0 || !WIFEXITED(status))
        _exit(BROKEN);
    broker_free(broker);
    if (attempt->works == signal_a_long_line) {
        int64_t reads = kin_sum(getpid(), "io", (const char *[]){ "syscr:", NULL });

        offspring_end();
        if (reads > 50 * GENERATIONS)
            _exit(FAILED);
    }
    sigpending(&signals);
    if (attempt->works == signal_through_a_pipe)
        _exit(sigismember(&signals, SIGURG) ? WORKED : FAILED);
    _exit(WEXITSTATUS(status));
}

static void expect(const struct attempt *attempts, size_t count, int abi, enum outcome outcome)
{
    struct filter_spec spec = { .shares_host = true, .landlock_abi = abi, .has_broker = true };
    AUTO(filter_release) struct filter *filter = NULL;
    struct error err;

    assert_ok(filter_compile(&spec, &filter, &err));
    for (size_t i = 0; i < count; i++) {
        pid_t child = fork();
        int status;

        if (child == 0)
            keeper(&attempts[i], filter, abi);
        assert_int_equal(waitpid(child, &status, 0), child);
        if (status != W_EXITCODE((int)outcome, 0))
            fail_msg("%s at version %d: wait status %#x", attempts[i].name, abi, status);
    }
}

static int newest_abi(void)
{
    struct error err;
    int abi = landlock_probe(&err);

    if (abi < 0) {
        print_message("no Landlock: %s\n", err.message);
        skip();
    }
    return MIN(abi, LANDLOCK_ABI_SCOPES);
}

static void nothing_outside_the_pod_is_within_reach(void **state UNUSED)
{
    for (int abi = newest_abi(); abi > 0; abi--)
        expect(forbidden, ARRAY_SIZE(forbidden), abi, FAILED);
}

static void each_of_those_attempts_works_unconfined(void **state UNUSED)
{
    expect(forbidden, ARRAY_SIZE(forbidden), UNCONFINED, WORKED);
}

static void ordinary_work_goes_on(void **state UNUSED)
{
    expect(needed, ARRAY_SIZE(needed), newest_abi(), WORKED);
    expect(needed, ARRAY_SIZE(needed), 1, WORKED);
}

static void a_slow_connection_holds_up_only_its_caller(void **state UNUSED)
{
    expect(&(struct attempt)ATTEMPT(wait_for_a_full_backlog), 1, newest_abi(), WORKED);
}

/* While the keeper works for the broker, it does not count the pod's memory. */
static void a_signal_to_a_group_takes_a_few_reads_for_each_process(void **state UNUSED)
{
    expect(&(struct attempt)ATTEMPT(signal_a_long_line), 1, MIN(newest_abi(), 2), WORKED);
}

static int open_port(int type, bool listens)
{
    int fd = socket(AF_INET, type, 0);

    assert_true(binds(fd, 0) && (!listens || listen(fd, SOMAXCONN) == 0));
    return port_of(fd);
}

static void open_sockets(void)
{
    int stream = socket(AF_UNIX, SOCK_STREAM, 0), named = socket(AF_UNIX, SOCK_STREAM, 0);
    int held = tcp();

    gateway_port = open_port(SOCK_STREAM, true);
    stranger_port = open_port(SOCK_STREAM, true);
    own_port = open_port(SOCK_STREAM, false);
    do
        datagram_port = open_port(SOCK_DGRAM, false);
    while (!binds(held, datagram_port));
    snprintf(abstract.sun_path + 1, sizeof abstract.sun_path - 1, "%s", folder);
    assert_true(binds_path(stream, "stream") && listen(stream, SOMAXCONN) == 0);
    assert_true(binds_path(socket(AF_UNIX, SOCK_DGRAM, 0), "datagrams"));
    assert_true(bind(named, &abstract, sizeof abstract) == 0 && listen(named, SOMAXCONN) == 0);
}

static int set_up(void **state UNUSED)
{
    static const char *const files[] = { "secret",
                                         "homely",
                                         "home/file",
                                         "inputs/table",
                                         "system/deep/file",
                                         "system/deep/hidden/key",
                                         "system/deep/hidden/given" };
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

    /* Root's capabilities would stop some attempts by themselves. */
    syscall(SYS_capset, &(struct __user_cap_header_struct){ _LINUX_CAPABILITY_VERSION_3 }, none);
    folder = test_folder();
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        put_file(folder, files[i], "text");
    assert_true(chdir(folder) == 0 && symlink("../secret", "home/way-out") == 0 &&
                symlink("../stream", "home/to-stream") == 0 &&
                symlink("deep/hidden/key", "system/link") == 0);
    open_sockets();
    segment = shmget(IPC_PRIVATE, 1, 0600);
    assert_true((intptr_t)shmat(segment, NULL, 0) != -1 && shmctl(segment, IPC_RMID, NULL) == 0);
    outsider = idle_child();
    return setpgid(outsider, outsider);
}

static int tear_down(void **state UNUSED)
{
    kill(outsider, SIGKILL);
    test_folder_release(&folder);
    return ends_by(outsider, SIGKILL) ? 0 : -1;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_outside_the_pod_is_within_reach),
        cmocka_unit_test(each_of_those_attempts_works_unconfined),
        cmocka_unit_test(ordinary_work_goes_on),
        cmocka_unit_test(a_slow_connection_holds_up_only_its_caller),
        cmocka_unit_test(a_signal_to_a_group_takes_a_few_reads_for_each_process),
    };

    return cmocka_run_group_tests(tests, set_up, tear_down);
}
