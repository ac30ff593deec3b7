/* Changes of any job's state. They are remembered only while somebody is asking for them. */
#include "modules/api/hold.h"
#include "modules/api/job_view.h"
#include "modules/api/routes.h"
#include "runtime/base/alloc.h"
#include "runtime/base/clock.h"

#define FEED_MAX_CHANGES 4096
#define FEED_IDLE_MS (2 * (int64_t)HOLD_MAX_MS)

struct job_feed {
    struct api_state *api;
    struct store_watch watch;
    struct timer idle;
    json_t *open;    /* the last summary of each live job */
    json_t *changes; /* oldest first */
    int64_t latest;  /* the number of the last change */
};

void job_feed_free(struct job_feed *feed)
{
    if (!feed)
        return;
    feed->api->feed = NULL;
    store_watch_stop(&feed->watch);
    timer_stop(&feed->idle);
    json_decref(feed->open);
    json_decref(feed->changes);
    free(feed);
}

static void on_idle(void *feed)
{
    job_feed_free(feed);
}

/* Takes `summary`. */
static void add_change(struct job_feed *feed, json_t *summary)
{
    if (json_array_size(feed->changes) == FEED_MAX_CHANGES)
        json_array_remove(feed->changes, 0);
    json_array_append_new(feed->changes, summary);
    feed->latest++;
}

static void note_job(struct job_feed *feed, const struct doc *job)
{
    json_t *before = json_object_get(feed->open, job->id);

    if (!job->body && before) {
        json_t *summary = json_copy(before);

        json_object_set_new(summary, "deleted", json_true());
        add_change(feed, summary);
    }
    if (!job->live) {
        json_object_del(feed->open, job->id);
    } else if (job_state_of(before) != job_state_of(job->body) ||
               attempt_of(before) != attempt_of(job->body)) {
        json_t *summary = job_summarise(job->body);

        json_object_set(feed->open, job->id, summary);
        add_change(feed, summary);
    }
}

static void on_change(void *feed, const json_t *records)
{
    JSON_FOREACH(record, records) {
        struct doc doc = doc_of(record);

        if (text_equal(doc.kind, KIND_JOB))
            note_job(feed, &doc);
    }
}

/* Numbers start from the time, so that one from an earlier feed is seen to be too old. */
static struct job_feed *feed_new(struct api_state *api)
{
    struct job_feed *feed = NEW(struct job_feed);

    *feed = (struct job_feed){ api, .open = json_object(), .changes = json_array(),
                               .latest = clock_wall_ms() * 1000 };
    DOCS_FOREACH(job, docs_of_kind(store_live(api->node->store), KIND_JOB))
        json_object_set_new(feed->open, job->id, job_summarise(job->body));
    store_watch_start(&feed->watch, api->node->store, on_change, feed);
    timer_init(&feed->idle, api->node->loop, on_idle, feed);
    return feed;
}

static bool is_job(UNUSED const struct api_request *request, const struct doc *doc)
{
    return text_equal(doc->kind, KIND_JOB);
}

int route_job_changes(struct api_request *request, UNUSED struct error *err)
{
    struct api_state *api = request->api;
    struct job_feed *feed = api->feed = api->feed ? api->feed : feed_new(api);
    int64_t after = MAX(json_get_int(request->params, "after_revision"), 0);
    int64_t kept = (int64_t)json_array_size(feed->changes), wanted = feed->latest - after;
    const char *id;
    json_t *summary;

    timer_start(&feed->idle, FEED_IDLE_MS);
    if (wanted == 0 && api_hold(request, is_job))
        return 0;

    json_t *items = json_array();
    if (after == 0)
        json_object_foreach(feed->open, id, summary)
            json_array_append(items, summary);
    else
        for (int64_t i = MAX(kept - wanted, 0); i < kept; i++)
            json_array_append(items, json_array_get(feed->changes, (size_t)i));
    api_succeed(request, json_pack("{sI so sb}", "revision", (json_int_t)feed->latest, "items",
                                   items, "missed", after > 0 && (wanted < 0 || wanted > kept)));
    return 0;
}
