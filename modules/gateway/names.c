#include "modules/gateway/names.h"

#include <netinet/in.h>
#include <string.h>

#include "modules/gateway/destination.h"
#include "modules/gateway/dns.h"
#include "runtime/base/alloc.h"
#include "runtime/base/clock.h"

/* Then the loop turns to others, however fast an engine asks. */
#define QUERIES_PER_TURN 16

struct names {
    const struct member *member;
    json_t *table;
    int fd;
    struct io io;
};

/* A serving's Domain port is dialed directly, so its name must lead to a replica that is ready. */
static uint32_t address_of(struct mesh *mesh, const char *own, const struct destination *to)
{
    struct member_service *service;
    struct error ignored;

    if (text_equal(to->domain.text, own) &&
        mesh_choose(mesh, to->service, &(struct seeker){ .domain = own }, clock_monotonic_ms(),
                    &service, &ignored) == 0 &&
        service->scope == PORT_DOMAIN)
        return service->member->address;
    return INADDR_LOOPBACK;
}

static bool look_up(void *arg, const char *name, uint32_t *out_address)
{
    const struct names *names = arg;
    struct mesh *mesh = names->member->mesh;
    const char *own = mesh->meshes->node->config->domain;
    const json_t *parties = json_object_get(names->member->description, "parties");
    struct destination to;
    struct error ignored;

    if (json_object_get(names->table, name))
        *out_address = (uint32_t)json_get_int(names->table, name);
    else if (text_equal(name, "localhost") || destination_is_reporter(name))
        *out_address = INADDR_LOOPBACK;
    else if (destination_parse(name, own, parties, &to, &ignored) == 0)
        *out_address = address_of(mesh, own, &to);
    else
        return false;
    return true;
}

static void on_query(void *arg)
{
    struct names *names = arg;

    for (int i = 0; i < QUERIES_PER_TURN; i++) {
        uint8_t query[DNS_MAX_BYTES], answer[DNS_MAX_BYTES];
        struct sockaddr_storage from;
        socklen_t from_length = sizeof from;
        ssize_t count = recvfrom(names->fd, query, sizeof query, MSG_DONTWAIT,
                                 (struct sockaddr *)&from, &from_length);

        if (count < 0)
            return;

        size_t length = dns_answer(query, (size_t)count, look_up, names, answer);
        if (length)
            sendto(names->fd, answer, length, MSG_DONTWAIT, (struct sockaddr *)&from, from_length);
    }
}

struct names *names_new(const struct member *member, int fd, const json_t *table)
{
    if (fd < 0)
        return NULL;

    struct names *names = NEW(struct names);
    *names = (struct names){ .member = member, .table = json_incref((json_t *)table), .fd = fd };
    io_init(&names->io, member->mesh->meshes->node->loop, fd, on_query, names);
    io_want(&names->io, true, false);
    return names;
}

void names_free(struct names *names)
{
    if (!names)
        return;
    io_stop(&names->io);
    close(names->fd);
    json_decref(names->table);
    free(names);
}
