#include "runtime/loop/work.h"

#include "runtime/base/alloc.h"
#include "runtime/base/thread.h"

struct work {
    const struct work_type *type;
    void *data;
    work_done_fn *done;
    void *arg;
    struct bell finished_bell;
    int result;
    struct error err;
    bool finished, abandoned; /* under `handover`: whichever is set second frees the work */
};

static pthread_mutex_t handover = PTHREAD_MUTEX_INITIALIZER;

static void work_free(struct work *work)
{
    work->type->free_data(work->data);
    free(work);
}

static void finish(struct work *work)
{
    pthread_mutex_lock(&handover);
    bool abandoned = work->abandoned;
    work->finished = true;
    if (!abandoned)
        bell_ring(&work->finished_bell);
    pthread_mutex_unlock(&handover);
    if (abandoned)
        work_free(work);
}

static void *run(void *arg)
{
    struct work *work = arg;

    work->result = work->type->run(work->data, &work->err);
    finish(work);
    return NULL;
}

static void on_finished(void *arg)
{
    struct work *work = arg;

    /* The thread may still be inside bell_ring. */
    pthread_mutex_lock(&handover);
    bell_stop(&work->finished_bell);
    pthread_mutex_unlock(&handover);
    work->done(work->arg, work->data, work->result < 0 ? &work->err : NULL);
    work_free(work);
}

struct work *work_start(struct loop *loop, const struct work_type *type, void *data,
                        work_done_fn *done, void *arg)
{
    struct work *work = NEW(struct work);
    pthread_t thread;

    *work = (struct work){ .type = type, .data = data, .done = done, .arg = arg };
    bell_start(&work->finished_bell, loop, on_finished, work);
    if (thread_start(&thread, "work", run, work, &work->err) < 0) {
        work->result = -1;
        work->finished = true;
        bell_ring(&work->finished_bell);
    } else {
        pthread_detach(thread);
    }
    return work;
}

void work_abandon(struct work *work)
{
    if (!work)
        return;
    pthread_mutex_lock(&handover);
    bool finished = work->finished;
    work->abandoned = true;
    bell_stop(&work->finished_bell);
    pthread_mutex_unlock(&handover);
    if (finished)
        work_free(work);
}
