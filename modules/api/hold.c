#include "modules/api/hold.h"

#include "runtime/base/alloc.h"

struct hold {
    struct api_request *request;
    bool (*is_awaited)(const struct api_request *request, const struct doc *doc);
    struct store_watch watch;
    struct timer deadline;
    struct soon release; /* after every other watch has seen the change */
};

static void hold_stop(struct hold *hold)
{
    store_watch_stop(&hold->watch);
    timer_stop(&hold->deadline);
    soon_stop(&hold->release);
}

static void hold_free(void *hold)
{
    hold_stop(hold);
    free(hold);
}

static void release(void *arg)
{
    struct hold *hold = arg;

    hold_stop(hold);
    api_rerun(hold->request);
}

static void on_change(void *arg, const json_t *records)
{
    struct hold *hold = arg;

    JSON_FOREACH(record, records) {
        struct doc doc = doc_of(record);

        if (hold->is_awaited(hold->request, &doc))
            soon_schedule(&hold->release);
    }
}

bool api_hold(struct api_request *request,
              bool (*is_awaited)(const struct api_request *request, const struct doc *doc))
{
    int64_t wait_ms = json_get_int(request->params, "wait_ms");

    if (wait_ms <= 0 || request->state)
        return false;

    struct hold *hold = request->state = NEW(struct hold);
    request->free_state = hold_free;
    *hold = (struct hold){ request, is_awaited };
    store_watch_start(&hold->watch, request->node->store, on_change, hold);
    soon_init(&hold->release, request->node->loop, release, hold);
    timer_init(&hold->deadline, request->node->loop, release, hold);
    timer_start(&hold->deadline, MIN(wait_ms, HOLD_MAX_MS));
    return true;
}
