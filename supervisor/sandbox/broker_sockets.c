#include "supervisor/sandbox/broker_sockets.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "runtime/base/alloc.h"
#include "runtime/base/text.h"
#include "supervisor/sandbox/broker_ports.h"
#include "supervisor/sandbox/landlock.h"

#define LOOPBACK_DEVICE 1
#define PATIENCE_US 2000

struct held {
    uint64_t serial; /* 0 if the slot has never been used */
    ino_t inode;
    int family;
    int fd;         /* -1 once we have let it go */
    int afterwards; /* then, the verdict on another connect */
    bool bound;
    int taken_port;
    struct plea waiter; /* for a connection, with a listener of its own; or that is -1 */
};

struct sockets {
    const char *home;
    int epoll_fd;
    struct own_ports *ports;
    uint64_t serial;
    struct held held[SOCKETS_MAX_FRESH];
};

union address {
    struct sockaddr any;
    struct sockaddr_in tcp;
    struct sockaddr_un local;
    char room[sizeof(struct sockaddr_storage) + 1]; /* so a path always ends */
};

static void on_alarm(int number UNUSED)
{
}

/* The pod shares each socket's flags, so only a signal can keep connect or close from blocking. */
static void interrupt_every(suseconds_t us)
{
    struct itimerval timer = { { 0, us }, { 0, us } };

    setitimer(ITIMER_REAL, &timer, NULL);
}

static int connect_briefly(int fd, const void *address, socklen_t length)
{
    interrupt_every(PATIENCE_US);

    int verdict = verdict_of(connect(fd, (const struct sockaddr *)address, length));
    interrupt_every(0);
    return verdict;
}

static void let_go(struct sockets *sockets, struct held *held, int afterwards)
{
    if (held->waiter.listener_fd >= 0) {
        epoll_ctl(sockets->epoll_fd, EPOLL_CTL_DEL, held->fd, NULL);
        plea_answer(&held->waiter, afterwards == -EISCONN ? 0 : afterwards);
        fd_release(&held->waiter.listener_fd);
    }
    held->afterwards = afterwards;
    if (held->fd >= 0) {
        interrupt_every(PATIENCE_US);
        fd_release(&held->fd);
        interrupt_every(0);
    }
}

struct sockets *sockets_new(const struct broker_spec *spec, const char *home, int epoll_fd)
{
    struct sockets *sockets = NEW(struct sockets);

    sockets->home = home;
    sockets->epoll_fd = epoll_fd;
    sockets->ports = own_ports_new(spec);
    for (size_t i = 0; i < SOCKETS_MAX_FRESH; i++)
        sockets->held[i].fd = sockets->held[i].waiter.listener_fd = -1;
    sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm }, NULL);
    return sockets;
}

void sockets_free(struct sockets *sockets)
{
    if (!sockets)
        return;
    for (size_t i = 0; i < SOCKETS_MAX_FRESH; i++)
        let_go(sockets, &sockets->held[i], -ENOBUFS);
    own_ports_free(sockets->ports);
    free(sockets);
}

/* The oldest that we have let go, or else the oldest. */
static struct held *free_slot(struct sockets *sockets)
{
    struct held *best = sockets->held;

    for (struct held *held = best; held < sockets->held + SOCKETS_MAX_FRESH; held++)
        if ((held->fd < 0) == (best->fd < 0) ? held->serial < best->serial : held->fd < 0)
            best = held;
    let_go(sockets, best, -ENOBUFS);
    return best;
}

static int make_socket(struct sockets *sockets, const struct plea *plea)
{
    int family = (int)plea->args[0], type = (int)plea->args[1], protocol = (int)plea->args[2];
    struct stat info;

    if (family != AF_INET && family != AF_UNIX)
        return -EAFNOSUPPORT;
    if ((type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) != SOCK_STREAM)
        return -EACCES;
    if (protocol != 0 && protocol != IPPROTO_TCP)
        return -EPROTONOSUPPORT;

    /* Tied to the device, it stays on this machine whatever routes or options the pod sets. */
    AUTO(fd_release) int fd = socket(family, type | SOCK_CLOEXEC, protocol);
    if (fd < 0 || fstat(fd, &info) < 0 ||
        (family == AF_INET &&
         setsockopt(fd, SOL_SOCKET, SO_BINDTOIFINDEX, &(int){ LOOPBACK_DEVICE }, sizeof(int)) < 0))
        return -errno;

    int given = plea_give(plea, fd, type & SOCK_CLOEXEC);
    if (given >= 0)
        *free_slot(sockets) = (struct held){ ++sockets->serial, info.st_ino, family, fd_move(&fd),
                                             .waiter.listener_fd = -1 };
    return given;
}

static struct held *find_socket(struct sockets *sockets, const struct plea *plea)
{
    AUTO(fd_release) int fd = plea_open(plea, (int)plea->args[0], "", true);
    struct stat info;

    if (fd < 0 || fstat(fd, &info) < 0 || !S_ISSOCK(info.st_mode))
        return NULL;
    for (size_t i = 0; i < SOCKETS_MAX_FRESH; i++)
        if (sockets->held[i].serial && sockets->held[i].inode == info.st_ino)
            return &sockets->held[i];
    return NULL;
}

/* Only loopback, "any address" and paths pass: an abstract name is in nobody's home. */
static int read_address(const struct plea *plea, const struct held *held, union address *out)
{
    socklen_t length = (socklen_t)plea->args[2];
    int result = length <= sizeof(struct sockaddr_storage)
                     ? plea_read(plea, plea->args[1], out, length)
                     : -EINVAL;

    if (result < 0)
        return result;
    if (out->any.sa_family != held->family)
        return -EAFNOSUPPORT;
    if (held->family == AF_UNIX)
        return out->local.sun_path[0] ? 0 : -EACCES;

    in_addr_t host = ntohl(out->tcp.sin_addr.s_addr);
    return host == INADDR_LOOPBACK || host == INADDR_ANY ? 0 : -EACCES;
}

static int bind_port(struct sockets *sockets, struct held *held, int port)
{
    if (port == 0)
        port = held->taken_port = own_ports_take(sockets->ports);
    if (port < 0)
        return port;
    if (!own_ports_may_bind(sockets->ports, port))
        return -EACCES;

    struct sockaddr_in address = loopback_at(port);
    setsockopt(held->fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
    return verdict_of(bind(held->fd, &address, sizeof address));
}

/* The socket must bear the very name that was asked for, so Landlock judges that, in a child. */
static int bind_path(const struct sockets *sockets, const struct plea *plea, int fd,
                     const struct sockaddr_un *address)
{
    struct landlock_spec home = { .abi = 1, .writable = (const char *[]){ sockets->home, NULL } };
    AUTO(fd_release) int folder = plea_open(plea, AT_FDCWD, "", true);
    struct error err;
    int status;

    if (folder < 0)
        return folder;

    pid_t child = _Fork();
    if (child == 0 && (fchdir(folder) < 0 || landlock_confine(&home, &err) < 0))
        _exit(EACCES);
    if (child == 0)
        _exit(-verdict_of(bind(fd, address, sizeof *address)));
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return -errno;
    return WIFEXITED(status) ? -WEXITSTATUS(status) : -EINTR;
}

static int bind_socket(struct sockets *sockets, const struct plea *plea, struct held *held)
{
    union address address = { .room = "" };
    int verdict = held->fd < 0 || held->bound ? -EINVAL : read_address(plea, held, &address);

    if (verdict < 0)
        return verdict;
    verdict = held->family == AF_UNIX ? bind_path(sockets, plea, held->fd, &address.local)
                                      : bind_port(sockets, held, ntohs(address.tcp.sin_port));
    held->bound = verdict == 0;
    return verdict;
}

/* Whichever socket the descriptor is by now, it is one of ours, and so safe to listen on. */
static int listen_socket(struct sockets *sockets, struct held *held)
{
    if (held && held->fd >= 0) {
        int verdict = held->family == AF_INET && !held->bound ? bind_port(sockets, held, 0) : 0;

        if (verdict < 0)
            return verdict;
        let_go(sockets, held, -EISCONN);
    }
    return VERDICT_PROCEED;
}

static int connect_path(const struct sockets *sockets, const struct plea *plea, int fd,
                        const char *path)
{
    AUTO(fd_release) int far = plea_open_within(plea, sockets->home, AT_FDCWD, path, true);
    struct sockaddr_un address = { AF_UNIX };

    if (far < 0)
        return far;
    text_copy(address.sun_path, sizeof address.sun_path, fd_path(far).text);

    int verdict = connect_briefly(fd, &address, sizeof address);
    return verdict == -EINTR ? -EAGAIN : verdict;
}

static int connect_port(struct sockets *sockets, const struct plea *plea, struct held *held,
                        int port)
{
    struct epoll_event event = { .events = EPOLLOUT, .data.fd = -1 };
    struct sockaddr_in address = loopback_at(port);

    if (!own_ports_may_dial(sockets->ports, port))
        return -EACCES;

    int verdict = connect_briefly(held->fd, &address, sizeof address);
    own_ports_give_back(sockets->ports, held->taken_port);
    held->taken_port = 0;
    if (verdict != -EINTR)
        return verdict;
    if (held->waiter.listener_fd >= 0)
        plea_answer(&held->waiter, -EALREADY);
    fd_release(&held->waiter.listener_fd);
    held->waiter = *plea;
    held->waiter.listener_fd = fcntl(plea->listener_fd, F_DUPFD_CLOEXEC, 0);
    if (held->waiter.listener_fd < 0)
        return -EINTR;
    epoll_ctl(sockets->epoll_fd, EPOLL_CTL_ADD, held->fd, &event);
    return VERDICT_LATER;
}

static short events_of(int fd)
{
    struct pollfd watched = { fd, POLLOUT };

    poll(&watched, 1, 0);
    return watched.revents;
}

/*
 * A blocking socket may be tried again after a failure. One that does not block may be in an epoll,
 * which would outlive the pod's close if we kept our copy.
 */
static int connect_socket(struct sockets *sockets, const struct plea *plea, struct held *held)
{
    union address address = { .room = "" };

    if (held->fd < 0)
        return held->afterwards;

    int verdict = read_address(plea, held, &address);
    if (verdict == 0)
        verdict = held->family == AF_UNIX
                      ? connect_path(sockets, plea, held->fd, address.local.sun_path)
                      : connect_port(sockets, plea, held, ntohs(address.tcp.sin_port));
    if (verdict == 0)
        let_go(sockets, held, -EISCONN);
    else if (verdict == -EINPROGRESS)
        let_go(sockets, held, events_of(held->fd) & POLLERR ? -ECONNREFUSED : -EISCONN);
    else if (verdict != VERDICT_LATER && verdict != -EAGAIN &&
             (fcntl(held->fd, F_GETFL) & O_NONBLOCK))
        let_go(sockets, held, verdict);
    return verdict;
}

void sockets_catch_up(struct sockets *sockets)
{
    for (struct held *held = sockets->held; held < sockets->held + SOCKETS_MAX_FRESH; held++) {
        int failure = 0;

        if (held->waiter.listener_fd < 0 || !events_of(held->fd))
            continue;
        getsockopt(held->fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){ sizeof failure });
        let_go(sockets, held, failure ? -failure : -EISCONN);
    }
}

int sockets_judge(struct sockets *sockets, const struct plea *plea)
{
    if (plea->call == SYS_socket)
        return make_socket(sockets, plea);
    if (plea->call == SYS_listen)
        return listen_socket(sockets, find_socket(sockets, plea));
    if (plea->call != SYS_bind && plea->call != SYS_connect)
        return -ENOSYS;

    struct held *held = find_socket(sockets, plea);
    if (!held)
        return -EACCES;
    return (plea->call == SYS_bind ? bind_socket : connect_socket)(sockets, plea, held);
}
