#include "modules/gateway/reporter.h"

#include <string.h>

#include "runtime/base/alloc.h"
#include "runtime/base/list.h"
#include "runtime/base/text.h"

#define REPORT_PATH "/report/progress"
#define TASK_KEY "task_id="

enum {
    CODE_SUCCESS = 0,
    CODE_INVALID = 3000,
    CODE_UNKNOWN_TASK = 3001
};

struct report {
    LIST_ENTRY(report) link;
    struct reporter *reporter;
    struct leg *leg;
};

static void report_free(struct report *report)
{
    LIST_REMOVE(report, link);
    report->reporter->arriving_count--;
    leg_free(report->leg);
    free(report);
}

/* A task's id has no character that a URL would escape. */
static int check_task(const char *task_id, const char *path, struct error *err)
{
    for (const char *at = strchr(path, '?'); at; at = strchr(at, '&')) {
        if (!text_starts_with(++at, TASK_KEY))
            continue;
        at += strlen(TASK_KEY);

        AUTO(memory_release) char *given = xstrndup(at, strcspn(at, "&"));
        if (text_equal(given, task_id))
            return 0;
        if (*given)
            return error_set(err, ERROR_NOT_FOUND, "task_id is not that of the engine's own task");
    }
    return error_set(err, ERROR_INVALID, "the query has no task_id");
}

/* As in all proto3 JSON, a number may be quoted, and 0 may be left out. */
static int read_progress(const struct buf *body, double *out, struct error *err)
{
    AUTO(json_release) json_t *report = NULL;
    AUTO(json_release) json_t *unquoted = NULL;

    if (json_parse(buf_data(body), body->length, &report, err) < 0 || !json_is_object(report))
        return error_set(err, ERROR_INVALID, "the body must be JSON, as in {\"progress\": 0.5}");

    const json_t *given = json_object_get(report, "progress");
    if (json_is_string(given) &&
        (unquoted = json_loads(json_string_value(given), JSON_DECODE_ANY, NULL)))
        given = unquoted;

    double progress = json_number_value(given);
    if ((given && !json_is_null(given) && !json_is_number(given)) || progress < 0 || progress > 1)
        return error_set(err, ERROR_INVALID, "progress must be a number from 0 to 1");
    *out = progress;
    return 0;
}

static void respond(struct leg *leg, int code, const char *message)
{
    AUTO(json_release)
    json_t *answer =
        json_pack("{s{si ss s[]}}", "status", "code", code, "message", message, "details");
    AUTO(buf_release) struct buf body = { 0 };

    json_append(&body, answer);

    struct http_head head = { .status = 200, .length = body.length, .has_length = true };
    http_fields_add(&head.fields, "content-type", "application/json; charset=utf-8");
    leg_respond(leg, &head);
    leg_write(leg, buf_data(&body), body.length);
    leg_end(leg, NULL);
    http_head_release(&head);
}

static void on_body(void *arg, const struct buf *body, const struct error *body_err)
{
    struct report *report = arg;
    struct reporter *reporter = report->reporter;
    double progress = -1;
    struct error err;

    if (body_err)
        leg_answer(MOVE(report->leg), body_err->code == ERROR_LIMIT ? 413 : 400, body_err->message);
    else if (check_task(reporter->task_id, leg_request(report->leg)->path, &err) < 0 ||
             read_progress(body, &progress, &err) < 0)
        respond(report->leg, err.code == ERROR_NOT_FOUND ? CODE_UNKNOWN_TASK : CODE_INVALID,
                err.message);
    else
        respond(report->leg, CODE_SUCCESS, "success");
    report_free(report);
    if (progress >= 0)
        reporter->on_progress(reporter->arg, progress);
}

void reporter_serve(struct reporter *reporter, struct leg *leg)
{
    const struct http_head *request = leg_request(leg);

    if (!text_equal(request->method, "POST") ||
        !(text_equal(request->path, REPORT_PATH) ||
          text_starts_with(request->path, REPORT_PATH "?"))) {
        leg_answer(leg, 404, "the reporter takes only POST " REPORT_PATH "?" TASK_KEY "ID");
    } else if (reporter->arriving_count == REPORTS_ARRIVING_MAX) {
        leg_answer(leg, 503, "too many reports are arriving at once");
    } else {
        struct report *report = NEW(struct report);

        *report = (struct report){ .reporter = reporter, .leg = leg };
        LIST_INSERT_HEAD(&reporter->arriving, report, link);
        reporter->arriving_count++;
        leg_read_body(leg, REPORT_MAX_BYTES, on_body, report);
    }
}

void reporter_release(struct reporter *reporter)
{
    LIST_FOREACH_REMOVABLE(report, &reporter->arriving, link)
        report_free(report);
}
