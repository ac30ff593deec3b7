/*
 * Deletes the archived documents of one kind as they grow old. The store has no index of times, but
 * its positions are in order of creation. So a pass reads from the oldest, a batch to a round, up
 * to the first document that is too young, and that one says when the next pass is due. A live
 * `expiry` document holds the place, the deadline, and the time from which ages count.
 */
#pragma once

#include "runtime/base/clock.h"
#include "runtime/module/reconciler.h"

#define EXPIRY_BATCH_DOCS 64
/* Between two passes. */
#define EXPIRY_PAUSE_MIN_MS (10 * MINUTE_MS)
#define EXPIRY_PAUSE_MAX_MS DAY_MS
/* Any longer between two passes, and the clock may be wrong: every age starts again. */
#define EXPIRY_CLOCK_JUMP_MS (7 * DAY_MS)

/* Times of 0 are from before the ages began to count. */
struct lifetime {
    int64_t born_ms; /* the documents after it are no older; 0 if it cannot speak for them */
    int64_t idle_ms; /* when its age began */
    bool is_in_use;  /* it stays for now */
    bool is_exempt;  /* it stays for good */
};

struct expiry_rules {
    const char *module; /* for the log */
    const char *kind;
    /* 0 for ever. */
    int64_t (*kept_ms)(const struct config *config);
    struct lifetime (*lifetime)(const struct round *round, const struct doc *doc);
    void (*remove)(void *arg, struct round *round, const struct docs *expired);
    /* Optional. A kind of live document that `remove` leaves: the next batch waits for it to go. */
    const char *backlog_kind;
};

struct expiry;

struct expiry *expiry_new(struct node *node, const struct expiry_rules *rules, void *arg);
void expiry_free(struct expiry *expiry);

/* The two halves of one round, whose key is the kind. */
void expiry_gather(const struct round *round, struct query *query);
void expiry_decide(const struct expiry_rules *rules, void *arg, struct round *round);
