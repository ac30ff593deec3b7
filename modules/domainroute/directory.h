/*
 * What a master tells its peers: the domains that they may work with and, to a lite, the apps. Each
 * directory is whole, so it is harmless to repeat. These are the master's decisions.
 */
#pragma once

#include "runtime/store/round.h"

#define MESSAGE_DIRECTORY "directory"
/* From a lite that has something new to put in its answer. */
#define MESSAGE_DIRECTORY_WANTED "directory_wanted"

#define DIRECTORY_MAX_DOMAINS 2000
/* This leaves room in a message for every machine, the digest of every app, and a definition. */
#define DIRECTORY_DOMAINS_MAX_BYTES (300 * 1024)

enum audience {
    AUDIENCE_LITES,
    AUDIENCE_PARTNERS,
    AUDIENCE_COUNT
};

/*
 * The message for every peer of that kind. Domains past the limits are counted in `out_left_out`:
 * first to go are those that partners introduced, and last our own lites.
 */
json_t *directory_compose(const struct docs *live, enum audience audience, size_t *out_left_out);

/* The other machines that a lite's machine may link to: a home's workers, or a worker's home. */
json_t *directory_machines(const struct docs *live, const char *id);

/*
 * A lite's directory again, with as many as fit of the definitions that `want`, which is untrusted,
 * names. `sent` is an object of the names already given, which are skipped, and gains the new ones:
 * so a lite that cannot use a definition does not get it for ever. NULL if there are none to give.
 */
json_t *directory_with_definitions(const struct docs *live, json_t *directory, const json_t *want,
                                   json_t *sent);

/* Stores what the lite machine that is the round's key says of itself in its answer. */
void directory_take_answer(struct round *round, const json_t *answer);
