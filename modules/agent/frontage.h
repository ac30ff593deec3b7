/*
 * The local addresses of one serving, one for each of its services here. The record of one has its
 * `service`, the `address` that it has or last had, and whether it is `open`; the address that the
 * owner has `chosen`, if any; and the `problem` that keeps it from that.
 */
#pragma once

#include "runtime/module/node.h"

/* A default port is below those that Linux gives to outgoing connections, so it stays free. */
#define OUTLET_FIRST_PORT 20000
#define OUTLET_PORT_COUNT 12768

/* Start with { .node = NODE }. */
struct frontage {
    struct node *node;
    struct map open; /* by service */
};

/*
 * Opens, moves and closes them, so that those of `services` are open. `choices` maps a service to
 * the owner's address for it. Returns the array of records that follows `before`.
 */
json_t *frontage_update(struct frontage *frontage, const json_t *mesh, const json_t *services,
                        const json_t *choices, const json_t *before);
/* Closes them all. */
void frontage_release(struct frontage *frontage);
