#include "supervisor/sandbox/broker_ports.h"

#include <string.h>

#include "runtime/base/alloc.h"

struct taken {
    int port, fd;
};

struct own_ports {
    int gateway;
    int *given;
    size_t given_count;
    struct taken taken[OWN_PORTS_MAX_TAKEN]; /* the oldest first */
    size_t taken_count;
};

struct sockaddr_in loopback_at(int port)
{
    return (struct sockaddr_in){ AF_INET, htons((uint16_t)port), { htonl(INADDR_LOOPBACK) } };
}

struct own_ports *own_ports_new(const struct broker_spec *spec)
{
    struct own_ports *ports = NEW(struct own_ports);

    ports->gateway = spec->gateway_port;
    ports->given = xcalloc(spec->port_count + 1, sizeof *ports->given);
    for (; ports->given_count < spec->port_count; ports->given_count++)
        ports->given[ports->given_count] = spec->ports[ports->given_count];
    return ports;
}

void own_ports_free(struct own_ports *ports)
{
    if (!ports)
        return;
    for (size_t i = 0; i < ports->taken_count; i++)
        close(ports->taken[i].fd);
    free(ports->given);
    free(ports);
}

bool own_ports_may_bind(const struct own_ports *ports, int port)
{
    for (size_t i = 0; i < ports->given_count; i++)
        if (ports->given[i] == port)
            return true;
    for (size_t i = 0; i < ports->taken_count; i++)
        if (ports->taken[i].port == port)
            return true;
    return false;
}

bool own_ports_may_dial(const struct own_ports *ports, int port)
{
    return port != 0 && (port == ports->gateway || own_ports_may_bind(ports, port));
}

void own_ports_give_back(struct own_ports *ports, int port)
{
    for (size_t i = 0; i < ports->taken_count; i++) {
        struct taken *taken = &ports->taken[i];

        if (taken->port == port) {
            close(taken->fd);
            memmove(taken, taken + 1, (--ports->taken_count - i) * sizeof *taken);
            return;
        }
    }
}

int own_ports_take(struct own_ports *ports)
{
    AUTO(fd_release) int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_in address = loopback_at(0);
    socklen_t length = sizeof address;

    if (fd < 0 || bind(fd, &address, length) < 0 || getsockname(fd, &address, &length) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0)
        return -errno;
    if (ports->taken_count == OWN_PORTS_MAX_TAKEN)
        own_ports_give_back(ports, ports->taken[0].port);
    ports->taken[ports->taken_count++] = (struct taken){ ntohs(address.sin_port), fd_move(&fd) };
    return ntohs(address.sin_port);
}
