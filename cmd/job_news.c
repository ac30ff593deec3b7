#include "cmd/job_news.h"

#include <stdlib.h>

#include "cmd/job_view.h"
#include "runtime/base/text.h"
#include "runtime/resource/job.h"

static json_t *item_new(const json_t *view, const char *change, struct buf *text, int64_t now_ms)
{
    json_t *item = json_pack("{sI ss}", "time_ms", (json_int_t)now_ms, "change", change);

    json_copy_fields(item, view, (const char *[]){ "job_id", "state", "attempt", NULL });
    json_set_text(item, "text", buf_text(text));
    return item;
}

json_t *job_news_of_state(const json_t *view, int64_t now_ms)
{
    AUTO(buf_release) struct buf text = { 0 };

    if (json_get_bool(view, "deleted"))
        buf_append_text(&text, "Removed");
    else
        job_view_append_outcome(&text, view);

    json_t *item = item_new(view, "state", &text, now_ms);
    json_copy_fields(item, view, (const char *[]){ "failure", "deleted", NULL });
    return item;
}

static bool differ(const json_t *a, const json_t *b, const char *key)
{
    json_t *one = json_object_get(a, key), *other = json_object_get(b, key);

    return one != other && !json_equal(one, other);
}

static void add_tasks(json_t *items, const json_t *before, const json_t *view, int64_t now_ms)
{
    JSON_FOREACH(task, json_object_get(view, "tasks")) {
        AUTO(buf_release) struct buf text = { 0 };
        const char *alias = json_get_text(task, "alias"), *phase = json_get_text(task, "phase");

        if (text_equal(phase, json_get_text_or(job_view_task(before, alias), "phase", "waiting")))
            continue;
        buf_printf(&text, "Task %s: ", alias);
        job_view_append_phase(&text, task);

        json_t *item = item_new(view, "task", &text, now_ms);
        json_set_text(item, "task", alias);
        json_copy_fields(item, task, (const char *[]){ "phase", "failure", NULL });
        json_array_append_new(items, item);
    }
}

static void add_wait(json_t *items, const json_t *view, json_t *wait, bool is_over, int64_t now_ms)
{
    AUTO(buf_release) struct buf text = { 0 };

    buf_append_text(&text, is_over ? "No longer so: it " : "It ");
    if (is_over)
        job_view_append_wait(&text, wait);
    else
        job_view_append_timed_wait(&text, wait);

    json_t *item = item_new(view, is_over ? "wait_over" : "wait", &text, now_ms);
    json_object_set(item, "wait", wait);
    json_array_append_new(items, item);
}

/* The waits that are worth telling, by their words: a new deadline does not make a new wait. */
static json_t *notable_waits(const struct job_news *news, const json_t *view, int64_t now_ms)
{
    json_t *waits = json_object();

    JSON_FOREACH(wait, json_object_get(view, "waits")) {
        AUTO(buf_release) struct buf words = { 0 };
        /* The time may be by the initiator's clock, and one that is ahead must hide no wait. */
        bool is_short = llabs(now_ms - json_get_int(wait, "since_ms")) < WAIT_SHOWN_AFTER_MS;

        job_view_append_wait(&words, wait);
        if (!news->skips_short_waits || !is_short || json_object_get(news->waits, buf_text(&words)))
            json_object_set(waits, buf_text(&words), wait);
    }
    return waits;
}

json_t *job_news_take(struct job_news *news, json_t *view, int64_t now_ms)
{
    json_t *items = json_array(), *waits = notable_waits(news, view, now_ms), *wait;
    bool is_new_state = differ(news->view, view, "state") || differ(news->view, view, "attempt");
    const char *words;

    /* In the order in which it happened: a job starts before its tasks, and ends after them. */
    if (is_new_state && !job_has_ended(view))
        json_array_append_new(items, job_news_of_state(view, now_ms));
    add_tasks(items, news->view, view, now_ms);
    if (is_new_state && job_has_ended(view))
        json_array_append_new(items, job_news_of_state(view, now_ms));

    /* A new state or phase says well enough that a wait is over. */
    bool moved_on = json_array_size(items) > 0;
    json_object_foreach(news->waits, words, wait)
        if (!moved_on && !json_object_get(waits, words))
            add_wait(items, view, wait, true, now_ms);
    json_object_foreach(waits, words, wait)
        if (differ(json_object_get(news->waits, words), wait, "until_ms") ||
            !json_object_get(news->waits, words))
            add_wait(items, view, wait, false, now_ms);

    json_incref(view);
    job_news_release(news);
    news->view = view;
    news->waits = waits;
    return items;
}

void job_news_release(struct job_news *news)
{
    json_release(&news->view);
    json_release(&news->waits);
}
