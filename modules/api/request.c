#include "modules/api/request.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "runtime/base/alloc.h"
#include "runtime/base/text.h"

#define LOG_MODULE "api"
#define MAX_CONFLICTS 16
#define PAGE_DOCS 200

/* Kuscia's general codes. */
#define CODE_INVALID 11100
#define CODE_UNPARSABLE 11101
#define CODE_NOT_ON_MASTER 11105

void api_request_free(void *arg)
{
    struct api_request *request = arg;

    if (request->state)
        request->free_state(request->state);
    call_cancel(&request->call);
    docs_release(&request->found);
    buf_wipe(&request->body);
    json_decref(request->params);
    json_decref(request->result);
    free(request->note);
    free(request);
}

static void respond(struct api_request *request, int code, const char *message, json_t *data)
{
    AUTO(buf_release) struct buf text = { 0 };
    AUTO(json_release)
    json_t *envelope = json_pack("{s{si so s[]} so?}", "status", "code", code, "message",
                                 json_text(message), "details", "data", data);

    json_append(&text, envelope);
    http_respond(request->http, 200, "application/json; charset=utf-8", buf_data(&text),
                 text.length);
    api_request_free(request);
}

void api_succeed(struct api_request *request, json_t *data)
{
    respond(request, 0, "success", data);
}

void api_fail(struct api_request *request, const struct error *err)
{
    respond(request, err->code == ERROR_INVALID ? CODE_INVALID : request->route->failure_code,
            err->message, NULL);
}

static void on_reply(void *arg, json_t *result, const struct error *err)
{
    if (err)
        api_fail(arg, err);
    else
        api_succeed(arg, json_incref(result));
}

struct reply *api_reply(struct api_request *request)
{
    return call_begin(&request->call, request->node->loop, on_reply, request);
}

static void on_committed(void *arg, UNUSED json_t *result, const struct error *err)
{
    struct api_request *request = arg;
    const char *job = json_get_text(request->result, "job_id");

    if (err && err->code == ERROR_CONFLICT && request->conflicts++ < MAX_CONFLICTS) {
        api_rerun(request);
        return;
    }
    if (!err)
        log_info(TAGS(.job = job), "%s", request->note);
    on_reply(request, request->result, err);
}

void api_commit(struct api_request *request, struct txn *txn, json_t *data, const char *note, ...)
{
    char text[256];
    va_list arguments;

    va_start(arguments, note);
    vsnprintf(text, sizeof text, note, arguments);
    va_end(arguments);
    free(request->note);
    request->note = xstrdup(text);
    json_decref(request->result);
    request->result = data;
    store_commit(request->node->store, txn,
                 call_begin(&request->call, request->node->loop, on_committed, request));
}

static void on_found(void *arg, json_t *records, const struct error *query_err)
{
    struct api_request *request = arg;
    struct error err;

    docs_release(&request->found);
    docs_put_all(&request->found, records);
    if (query_err || request->route->handle(request, &err) < 0)
        api_fail(request, query_err ? query_err : &err);
}

void api_rerun(struct api_request *request)
{
    AUTO(query_release) struct query query = { 0 };
    const struct api_route *route = request->route;
    struct error err;

    if (route->gather && route->gather(request->params, &query, &err) < 0)
        api_fail(request, &err);
    else
        store_query(request->node->store, &query,
                    call_begin(&request->call, request->node->loop, on_found, request));
}

static void on_body(void *arg, const uint8_t *bytes, size_t length)
{
    struct api_request *request = arg;
    struct error err;

    if (!request->route->takes_table && length > API_BODY_MAX_BYTES - request->body.length) {
        error_set(&err, ERROR_INVALID, "the request is larger than %d bytes", API_BODY_MAX_BYTES);
        api_fail(request, &err);
        return;
    }
    buf_append(&request->body, bytes, length);
}

static void run(struct api_request *request, const void *params, size_t length)
{
    struct error err;

    if (json_parse(params, length, &request->params, &err) < 0)
        respond(request, CODE_UNPARSABLE, err.message, NULL);
    else if (request->route->needs_datamesh && !request->node->datamesh)
        respond(request, CODE_NOT_ON_MASTER, "a master holds no data", NULL);
    else
        api_rerun(request);
}

static void on_body_end(void *arg)
{
    struct api_request *request = arg;

    if (request->route->takes_table)
        request->body_ended = true;
    else
        run(request, buf_data(&request->body), request->body.length);
}

void api_request_begin(struct node *node, const struct api_route *route, struct http_request *http)
{
    static const struct http_events events = { .on_body = on_body,
                                               .on_body_end = on_body_end,
                                               .on_abort = api_request_free };
    struct api_request *request = NEW(struct api_request);
    const char *params = http_header(http, API_PARAMS_HEADER);

    *request = (struct api_request){ .node = node, .route = route, .http = http };
    http_listen(http, &events, request);
    if (route->takes_table) {
        http_pause(http, true);
        run(request, params ? params : "{}", params ? strlen(params) : 2);
    }
}

int api_name(const json_t *params, const char *key, const char **out, struct error *err)
{
    *out = json_get_text(params, key);
    return name_check(key, *out, err);
}

void api_gather_page(const json_t *params, const char *kind, const char *parent,
                     struct query *query)
{
    query_list(query, kind, parent, json_get_int(params, "before"), PAGE_DOCS);
}

json_t *api_page(json_t *items, const struct map *page)
{
    json_t *data = json_pack("{so}", "items", items);

    if (page->count == PAGE_DOCS)
        json_set_int(data, "next", ((const struct doc *)page->last->value)->position);
    return data;
}
