/* Which machine each replica of a gang goes to. It knows nothing of jobs. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct room {
    int64_t cpu_milli, memory_bytes, replicas;
};

struct berth {
    const char *machine;
    bool is_home;
    struct room free; /* may be negative, after a machine has shrunk */
};

struct want {
    struct room size;
    bool needs_home; /* it uses the domain's tables */
    bool required;
    const void *tag;     /* the caller's */
    struct berth *berth; /* the result; NULL if it got no room */
};

/*
 * Places every required want or none, and then as many of the others as fit, taking their room
 * from the berths. It spreads them out if it can, and packs them if it must. Reorders `wants`.
 */
bool place_gang(struct berth *berths, size_t berth_count, struct want *wants, size_t want_count);

void room_add(struct room *to, const struct room *size);
void room_take(struct room *from, const struct room *size);
/* What asks for none of a thing fits even where that thing is overdrawn. */
bool room_fits(const struct room *size, const struct room *free);
