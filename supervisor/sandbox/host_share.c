#include <netinet/in.h>
#include <stdio.h>

#include "runtime/base/alloc.h"
#include "runtime/base/secret.h"
#include "runtime/net/listener.h"
#include "supervisor/sandbox/internal.h"

#define PASSWORD_BYTES 16
#define MAX_TRIES 100

struct port_key {
    char text[8];
};

static struct port_key key_of(int port)
{
    struct port_key key;

    snprintf(key.text, sizeof key.text, "%d", port);
    return key;
}

/* The option comes after the bind, or the kernel could pick a port that another such socket has. */
static int hold_any_port(int *out_fd, struct error *err)
{
    AUTO(fd_release) int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_in address = { .sin_family = AF_INET };
    socklen_t length = sizeof address;

    if (fd < 0 || bind(fd, (struct sockaddr *)&address, length) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &length) < 0)
        return error_errno(err, "reserve a port");
    *out_fd = fd_move(&fd);
    return ntohs(address.sin_port);
}

static int reserve_port(struct pod *pod, struct error *err)
{
    struct host_share *share = &pod->share;

    for (int tries = 0; tries < MAX_TRIES; tries++) {
        AUTO(fd_release) int fd = -1;
        int port = hold_any_port(&fd, err);

        if (port < 0)
            return -1;
        if (!map_get(&pod->sandbox->ports, key_of(port).text)) {
            map_put(&pod->sandbox->ports, key_of(port).text, pod);
            pod->ports[share->port_count++] = port;
            share->holders[share->holder_count++] = fd_move(&fd);
            return 0;
        }
    }
    return error_set(err, ERROR_UNAVAILABLE, "reserve a port: replicas have nearly all of them");
}

int host_share_open(struct pod *pod, struct error *err)
{
    struct host_share *share = &pod->share;
    struct address gateway = { "127.0.0.1" };

    while (share->port_count < pod->port_count)
        if (reserve_port(pod, err) < 0)
            return -1;
    if (listen_tcp(&gateway, &share->gateway_fd, err) < 0)
        return -1;
    share->gateway_port = gateway.port;
    share->proxy_url = xasprintf("http://sotto:%s@%s", hex_random(PASSWORD_BYTES).text,
                                 address_format(&gateway).text);
    return 0;
}

void host_share_let_go(struct host_share *share)
{
    while (share->holder_count > 0)
        close(share->holders[--share->holder_count]);
}

void host_share_close(struct pod *pod)
{
    struct host_share *share = &pod->share;

    host_share_let_go(share);
    while (share->port_count > 0)
        map_remove(&pod->sandbox->ports, key_of(pod->ports[--share->port_count]).text);
    fd_release(&share->gateway_fd);
    memory_release(&share->proxy_url);
}
