/*
 * Threads that multiply Curve25519 points by one secret. The pool draws that secret, never shows
 * it, and wipes it when it is freed. Batches come back in the order in which they went in. All
 * calls come from one thread.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "runtime/base/error.h"

#define POINT_BYTES 32
#define MASK_BATCH_MAX_POINTS 1024

struct mask_batch {
    bool from_partner;
    bool low_order; /* a point was refused, and the batch is of no use */
    size_t count;
    uint8_t points[MASK_BATCH_MAX_POINTS][POINT_BYTES];
};

struct mask_pool;

int mask_pool_new(int threads, struct mask_pool **out, struct error *err);
/* Abandons the batches that are not yet started. */
void mask_pool_free(struct mask_pool *pool);
DEFINE_RELEASE(mask_pool)

bool mask_pool_has_room(const struct mask_pool *pool);
/* Copies the points. There must be room. */
void mask_pool_submit(struct mask_pool *pool, const void *points, size_t count, bool from_partner);

/* The oldest batch, valid until the next submit, or NULL if it is not finished. */
const struct mask_batch *mask_pool_collect(struct mask_pool *pool);
/* Readable once a batch has finished since collecting last gave NULL. */
int mask_pool_fd(const struct mask_pool *pool);
