#include "modules/engines/psi/mask_pool.h"

#include <assert.h>
#include <sodium.h>
#include <string.h>
#include <sys/eventfd.h>

#include "runtime/base/alloc.h"
#include "runtime/base/thread.h"

/* Enough that no thread runs dry while the oldest batch is held up on a busy core. */
#define SLOTS_PER_THREAD 4

struct slot {
    struct mask_batch batch;
    bool finished; /* under the lock */
};

struct mask_pool {
    uint8_t *secret; /* in guarded memory that is kept out of swap */
    int finished_fd;
    pthread_t *threads;
    int thread_count;

    /* A ring. The counts only grow, with collected <= started <= submitted. */
    struct slot *slots;
    size_t slot_count;
    size_t collected;

    pthread_mutex_t lock; /* guards what follows */
    pthread_cond_t wake;
    size_t started, submitted;
    bool stopping;
};

static void mask(struct mask_batch *batch, const uint8_t *secret)
{
    /* Not in place: libsodium 1.0.18 keeps a copy of the scalar in the output while it works. */
    uint8_t product[POINT_BYTES];

    for (size_t i = 0; i < batch->count && !batch->low_order; i++) {
        batch->low_order = crypto_scalarmult_curve25519(product, secret, batch->points[i]) != 0;
        if (!batch->low_order)
            memcpy(batch->points[i], product, POINT_BYTES);
    }
    sodium_memzero(product, sizeof product);
}

/* Waits for a batch. NULL means stop. */
static struct slot *start_slot(struct mask_pool *pool)
{
    struct slot *slot = NULL;

    pthread_mutex_lock(&pool->lock);
    while (!pool->stopping && pool->started == pool->submitted)
        pthread_cond_wait(&pool->wake, &pool->lock);
    if (!pool->stopping)
        slot = &pool->slots[pool->started++ % pool->slot_count];
    pthread_mutex_unlock(&pool->lock);
    return slot;
}

static void *work(void *arg)
{
    struct mask_pool *pool = arg;
    struct slot *slot;

    while ((slot = start_slot(pool))) {
        mask(&slot->batch, pool->secret);
        pthread_mutex_lock(&pool->lock);
        slot->finished = true;
        eventfd_write(pool->finished_fd, 1);
        pthread_mutex_unlock(&pool->lock);
    }
    /* The C library keeps a thread's stack, and the multiplications have been there. */
    sodium_stackzero(16384);
    return NULL;
}

int mask_pool_new(int threads, struct mask_pool **out, struct error *err)
{
    AUTO(mask_pool_release) struct mask_pool *pool = NEW(struct mask_pool);

    assert(threads > 0);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->wake, NULL);
    pool->threads = xcalloc((size_t)threads, sizeof *pool->threads);
    pool->slot_count = (size_t)threads * SLOTS_PER_THREAD;
    pool->slots = xcalloc(pool->slot_count, sizeof *pool->slots);

    pool->finished_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (pool->finished_fd < 0)
        return error_errno(err, "make an event descriptor");
    pool->secret = sodium_malloc(crypto_scalarmult_curve25519_SCALARBYTES);
    if (!pool->secret)
        return error_errno(err, "allocate the secret");
    randombytes_buf(pool->secret, crypto_scalarmult_curve25519_SCALARBYTES);

    /* Under a limit on processes, fewer threads still do the job. */
    while (pool->thread_count < threads &&
           thread_start(&pool->threads[pool->thread_count], "psi-mask", work, pool, err) == 0)
        pool->thread_count++;
    if (pool->thread_count == 0)
        return -1;
    *out = MOVE(pool);
    return 0;
}

void mask_pool_free(struct mask_pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->lock);
    for (int i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i], NULL);

    sodium_free(pool->secret);
    fd_release(&pool->finished_fd);
    pthread_cond_destroy(&pool->wake);
    pthread_mutex_destroy(&pool->lock);
    free(pool->threads);
    free(pool->slots);
    free(pool);
}

bool mask_pool_has_room(const struct mask_pool *pool)
{
    /* Needs no lock, because only this thread changes either count. */
    return pool->submitted - pool->collected < pool->slot_count;
}

void mask_pool_submit(struct mask_pool *pool, const void *points, size_t count, bool from_partner)
{
    struct mask_batch *batch = &pool->slots[pool->submitted % pool->slot_count].batch;

    assert(mask_pool_has_room(pool) && count <= MASK_BATCH_MAX_POINTS);
    batch->from_partner = from_partner;
    batch->low_order = false;
    batch->count = count;
    memcpy(batch->points, points, count * POINT_BYTES);

    pthread_mutex_lock(&pool->lock);
    pool->submitted++;
    pthread_cond_signal(&pool->wake);
    pthread_mutex_unlock(&pool->lock);
}

const struct mask_batch *mask_pool_collect(struct mask_pool *pool)
{
    struct slot *oldest = &pool->slots[pool->collected % pool->slot_count];
    eventfd_t ignored;

    pthread_mutex_lock(&pool->lock);
    bool finished = oldest->finished;
    oldest->finished = false;
    if (!finished)
        eventfd_read(pool->finished_fd, &ignored);
    pthread_mutex_unlock(&pool->lock);

    pool->collected += finished;
    return finished ? &oldest->batch : NULL;
}

int mask_pool_fd(const struct mask_pool *pool)
{
    return pool->finished_fd;
}
