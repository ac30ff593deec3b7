#include "supervisor/sandbox/broker.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "runtime/base/alloc.h"
#include "supervisor/sandbox/broker_files.h"
#include "supervisor/sandbox/broker_signals.h"
#include "supervisor/sandbox/broker_sockets.h"

#define EVENTS_AT_ONCE 8

/* One program, with all that it starts. */
struct client {
    int listener_fd;
    /* Its folder of /proc. Were the kernel to forget that, Landlock's rule would not find it again.
     */
    int pin_fd;
};

struct broker {
    int epoll_fd;
    int door[2]; /* clients come in at the second, and out at the first */
    char *home;
    struct sockets *sockets;
    struct client *clients;
    size_t client_count;
};

struct parcel {
    char byte;
    struct iovec content;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct client))];
    struct msghdr message;
};

static struct msghdr *parcel_init(struct parcel *parcel)
{
    *parcel = (struct parcel){ .content = { &parcel->byte, 1 },
                               .message = { .msg_iov = &parcel->content,
                                            .msg_iovlen = 1,
                                            .msg_control = parcel->control,
                                            .msg_controllen = sizeof parcel->control } };
    return &parcel->message;
}

static int watch(const struct broker *broker, int fd)
{
    return epoll_ctl(broker->epoll_fd, EPOLL_CTL_ADD, fd,
                     &(struct epoll_event){ .events = EPOLLIN, .data.fd = fd });
}

int broker_new(const struct broker_spec *spec, struct broker **out, struct error *err)
{
    AUTO(broker_release) struct broker *broker = NEW(struct broker);

    broker->door[0] = broker->door[1] = -1;
    broker->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (broker->epoll_fd < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, broker->door) < 0 ||
        watch(broker, broker->door[0]) < 0)
        return error_errno(err, "start the broker");
    broker->home = spec->home ? realpath(spec->home, NULL) : NULL;
    if (spec->home && !broker->home)
        return error_errno(err, "find %s", spec->home);
    broker->sockets = sockets_new(spec, broker->home, broker->epoll_fd);
    *out = MOVE(broker);
    return 0;
}

static void dismiss(struct broker *broker, int listener_fd)
{
    for (size_t i = 0; i < broker->client_count; i++) {
        struct client *client = &broker->clients[i];

        if (client->listener_fd == listener_fd) {
            epoll_ctl(broker->epoll_fd, EPOLL_CTL_DEL, listener_fd, NULL);
            fd_release(&client->listener_fd);
            fd_release(&client->pin_fd);
            *client = broker->clients[--broker->client_count];
            return;
        }
    }
}

void broker_free(struct broker *broker)
{
    if (!broker)
        return;
    sockets_free(broker->sockets);
    while (broker->client_count > 0)
        dismiss(broker, broker->clients[0].listener_fd);
    fd_release(&broker->door[0]);
    fd_release(&broker->door[1]);
    fd_release(&broker->epoll_fd);
    free(broker->clients);
    free(broker->home);
    free(broker);
}

int broker_enlist(const struct broker *broker, int listener_fd, struct error *err)
{
    AUTO(fd_release) int listener = listener_fd;
    AUTO(fd_release) int pin = open("/proc/self", O_PATH | O_CLOEXEC);
    struct parcel parcel;
    struct cmsghdr *header = CMSG_FIRSTHDR(parcel_init(&parcel));

    *header = (struct cmsghdr){ CMSG_LEN(sizeof(struct client)), SOL_SOCKET, SCM_RIGHTS };
    memcpy(CMSG_DATA(header), &(struct client){ listener, pin }, sizeof(struct client));
    if (pin < 0 || sendmsg(broker->door[1], &parcel.message, MSG_NOSIGNAL) < 0)
        return error_errno(err, "reach the broker");
    return 0;
}

/* If it cannot be served, its listener is closed, and each call that would wait for us fails. */
static void admit(struct broker *broker)
{
    struct client client = { -1, -1 };
    struct parcel parcel;

    if (recvmsg(broker->door[0], parcel_init(&parcel), MSG_DONTWAIT | MSG_CMSG_CLOEXEC) <= 0)
        return;

    const struct cmsghdr *header = CMSG_FIRSTHDR(&parcel.message);
    if (!header)
        return;
    memcpy(&client, CMSG_DATA(header), MIN(header->cmsg_len - CMSG_LEN(0), sizeof client));
    broker->clients = xreallocarray(broker->clients, broker->client_count + 1, sizeof client);
    broker->clients[broker->client_count++] = client;
    if (watch(broker, client.listener_fd) < 0)
        dismiss(broker, client.listener_fd);
}

static void hear(struct broker *broker, int listener_fd)
{
    struct plea plea;

    if (!plea_receive(listener_fd, &plea))
        return;

    int verdict = sockets_judge(broker->sockets, &plea);
    if (verdict == -ENOSYS)
        verdict = broker_judge_file(&plea, broker->home);
    if (verdict == -ENOSYS)
        verdict = broker_judge_process(&plea);
    plea_answer(&plea, verdict);
}

int broker_fd(const struct broker *broker)
{
    return broker->epoll_fd;
}

void broker_serve(struct broker *broker)
{
    struct epoll_event events[EVENTS_AT_ONCE];
    int count = epoll_wait(broker->epoll_fd, events, EVENTS_AT_ONCE, 0);
    sigset_t alarm, before;

    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    sigprocmask(SIG_UNBLOCK, &alarm, &before);
    for (int i = 0; i < count; i++) {
        int fd = events[i].data.fd;

        if (fd < 0)
            sockets_catch_up(broker->sockets);
        else if (fd == broker->door[0])
            admit(broker);
        else if (events[i].events & EPOLLIN)
            hear(broker, fd);
        else if (events[i].events & EPOLLHUP)
            dismiss(broker, fd);
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
}
