#include "modules/agent/frontage.h"

#include "runtime/base/alloc.h"
#include "runtime/base/secret.h"
#include "runtime/base/text.h"
#include "runtime/net/listener.h"
#include "runtime/resource/fields.h"
#include "runtime/service/mesh.h"

#define DEFAULT_ADDRESS "127.0.0.1:0"
#define MAX_GUESSES 64

struct opening {
    struct outlet *outlet;
    struct address address;
};

static void close_one(struct frontage *frontage, const char *service)
{
    struct opening *opening = map_remove(&frontage->open, service);

    if (opening)
        frontage->node->meshes->outlet_close(opening->outlet);
    free(opening);
}

static int claim(struct address *address, int *out_fd, struct error *err)
{
    bool guesses = address->port == 0;

    for (int tries = 1;; tries++) {
        if (guesses)
            address->port = OUTLET_FIRST_PORT + (int)random_below(OUTLET_PORT_COUNT);
        if (listen_tcp(address, out_fd, err) == 0)
            return 0;
        if (!guesses || err->code != ERROR_EXISTS || tries == MAX_GUESSES)
            return -1;
    }
}

/* The address that it has is given up only for one that could be had. */
static int move_to(struct frontage *frontage, const json_t *mesh, const char *service,
                   struct address address, struct error *err)
{
    struct mesh_service *meshes = frontage->node->meshes;
    struct opening *opening = map_get(&frontage->open, service);
    int fd;

    if (opening && opening->address.port == address.port &&
        text_equal(opening->address.host, address.host))
        return 0;
    if (claim(&address, &fd, err) < 0) {
        /* On the same port, it may be the old one that is in the way. */
        if (!opening || opening->address.port != address.port || err->code != ERROR_EXISTS)
            return -1;
        close_one(frontage, service);
        if (claim(&address, &fd, err) < 0)
            return -1;
    }
    close_one(frontage, service);
    opening = NEW(struct opening);
    *opening = (struct opening){ meshes->outlet_open(meshes, mesh, service, fd), address };
    map_put(&frontage->open, service, opening);
    return 0;
}

static json_t *keep_open(struct frontage *frontage, const json_t *mesh, const char *service,
                         const char *chosen, const json_t *before)
{
    json_t *record = json_pack("{ss ss* ss*}", "service", service, "address",
                               json_get_text(before, "address"), "chosen", chosen);
    struct address last = { 0 }, wanted = { 0 };
    struct error err;

    address_parse(json_get_text_or(before, "address", DEFAULT_ADDRESS), &last, &err);
    address_parse(chosen ? chosen : DEFAULT_ADDRESS, &wanted, &err);
    if (wanted.port == 0)
        wanted.port = last.port;
    if (move_to(frontage, mesh, service, wanted, &err) < 0) {
        json_set_text(record, "problem", err.message);
        if (last.port != 0)
            move_to(frontage, mesh, service, last, &err);
    }

    const struct opening *opening = map_get(&frontage->open, service);
    if (opening)
        json_set_text(record, "address", address_format(&opening->address).text);
    json_object_set_new(record, "open", json_boolean(opening));
    return record;
}

json_t *frontage_update(struct frontage *frontage, const json_t *mesh, const json_t *services,
                        const json_t *choices, const json_t *before)
{
    json_t *records = json_array();

    MAP_FOREACH(entry, &frontage->open)
        if (!json_has_text(services, entry->key))
            close_one(frontage, entry->key);
    JSON_FOREACH(name, services) {
        const char *service = json_string_value(name);

        json_array_append_new(records,
                              keep_open(frontage, mesh, service, json_get_text(choices, service),
                                        field_find(before, "service", service)));
    }
    /* A service that comes back gets its address back. */
    JSON_FOREACH(record, before)
        if (!json_has_text(services, json_get_text(record, "service")) &&
            json_get_text(record, "address"))
            json_array_append_new(
                records, json_pack("{sO sO sb}", "service", json_object_get(record, "service"),
                                   "address", json_object_get(record, "address"), "open", false));
    return records;
}

void frontage_release(struct frontage *frontage)
{
    MAP_FOREACH(entry, &frontage->open)
        close_one(frontage, entry->key);
    map_release(&frontage->open);
}
