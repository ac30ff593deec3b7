#include "modules/agent/sweeper.h"

#include "runtime/base/alloc.h"
#include "runtime/base/fs.h"
#include "runtime/base/list.h"
#include "runtime/log/log.h"
#include "runtime/loop/work.h"

#define LOG_MODULE "agent"

struct chore {
    STAILQ_ENTRY(chore) link;
    char *path;
    struct reply *reply;
};

struct sweeper {
    struct loop *loop;
    STAILQ_HEAD(, chore) chores;
    size_t count;
    struct work *work; /* on the first chore */
};

static void conclude(struct reply *reply, const struct error *err)
{
    if (err && !reply)
        log_warn(TAGS(), "%s", err->message);
    reply_forward(reply, NULL, err);
}

static void drop_first(struct sweeper *sweeper)
{
    struct chore *chore = STAILQ_FIRST(&sweeper->chores);

    STAILQ_REMOVE_HEAD(&sweeper->chores, link);
    sweeper->count--;
    reply_error(chore->reply, ERROR_UNAVAILABLE, "the node is stopping");
    free(chore->path);
    free(chore);
}

static int removal_run(void *path, struct error *err)
{
    return fs_remove_tree(path, err);
}

static void start_first(struct sweeper *sweeper);

static void on_removed(void *arg, UNUSED void *path, const struct error *err)
{
    struct sweeper *sweeper = arg;

    sweeper->work = NULL;
    conclude(MOVE(STAILQ_FIRST(&sweeper->chores)->reply), err);
    drop_first(sweeper);
    start_first(sweeper);
}

static void start_first(struct sweeper *sweeper)
{
    static const struct work_type removal_type = { removal_run, free };
    const struct chore *chore = STAILQ_FIRST(&sweeper->chores);

    if (chore && !sweeper->work)
        sweeper->work =
            work_start(sweeper->loop, &removal_type, xstrdup(chore->path), on_removed, sweeper);
}

struct sweeper *sweeper_new(struct loop *loop)
{
    struct sweeper *sweeper = NEW(struct sweeper);

    sweeper->loop = loop;
    STAILQ_INIT(&sweeper->chores);
    return sweeper;
}

void sweeper_free(struct sweeper *sweeper)
{
    if (!sweeper)
        return;
    work_abandon(sweeper->work);
    while (!STAILQ_EMPTY(&sweeper->chores))
        drop_first(sweeper);
    free(sweeper);
}

void sweeper_remove(struct sweeper *sweeper, const char *path, struct reply *reply)
{
    struct error err;

    if (sweeper->count == SWEEPER_MAX_QUEUED) {
        error_set(&err, ERROR_LIMIT, "remove %s: %d folders are waiting to be removed already",
                  path, SWEEPER_MAX_QUEUED);
        conclude(reply, &err);
        return;
    }

    struct chore *chore = NEW(struct chore);
    *chore = (struct chore){ .path = xstrdup(path), .reply = reply };
    STAILQ_INSERT_TAIL(&sweeper->chores, chore, link);
    sweeper->count++;
    start_first(sweeper);
}
