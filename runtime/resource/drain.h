/* A node that is draining lets its tasks finish, and gives room to no new one. */
#pragma once

#include "runtime/resource/kinds.h"
#include "runtime/store/docs.h"

/* The id of the one document, { since_ms }, which is there while the node drains. */
#define DRAIN_ID "node"

static inline bool drain_is_on(const struct docs *live)
{
    return docs_get(live, KIND_DRAIN, DRAIN_ID) != NULL;
}

/* Of a machine that this node schedules for. A lite tells its master through its `machine`. */
static inline bool drain_covers(const struct docs *live, const char *machine)
{
    return drain_is_on(live) || json_get_bool(docs_body(live, KIND_MACHINE, machine), "draining");
}
