/*
 * One API call. Its route gathers what it needs from the store and then handles it; if the commit
 * meets a conflict, both steps run again.
 */
#pragma once

#include "runtime/http/server.h"
#include "runtime/module/node.h"

#define API_BODY_MAX_BYTES (1024 * 1024)
/* Carries the parameters, as JSON, when the body is a table. */
#define API_PARAMS_HEADER "sotto-params"

struct api_request;

/* Returns -1 to fail the call; else it has answered, or arranged to. */
typedef int api_step_fn(struct api_request *request, struct error *err);

struct api_route {
    const char *path;
    int (*gather)(const json_t *params, struct query *query, struct error *err); /* optional */
    api_step_fn *handle;
    int failure_code; /* in the reply's status, unless the request was simply invalid */
    bool needs_datamesh;
    bool takes_table; /* the body is left to `handle`, paused */
};

struct api_request {
    struct node *node;
    const struct api_route *route;
    struct http_request *http;
    json_t *params;
    struct docs found;

    /* For a route that holds something across callbacks. Freed with the request. */
    void *state;
    event_fn *free_state;

    struct buf body; /* for a table, what has arrived and not been taken yet */
    bool body_ended;
    struct call call;
    json_t *result;
    char *note;
    unsigned conflicts;
};

void api_request_begin(struct node *node, const struct api_route *route, struct http_request *http);

/* Each of these ends the request. They take `data`. */
void api_succeed(struct api_request *request, json_t *data);
void api_fail(struct api_request *request, const struct error *err);
/* Succeeds with `data` once the transaction is on disk, and logs the note. */
void api_commit(struct api_request *request, struct txn *txn, json_t *data, const char *note, ...)
    PRINTF(4, 5);
/* For another module to answer. */
struct reply *api_reply(struct api_request *request);
/* For a route that has sent its own response, or lost the connection. An event_fn. */
void api_request_free(void *arg);

/* Gathers and handles once more. */
void api_rerun(struct api_request *request);

/* A required parameter that is a name. */
int api_name(const json_t *params, const char *key, const char **out, struct error *err);
/* {"items": ITEMS, "next": POSITION}, where "next" is there if `page` was a full one. */
json_t *api_page(json_t *items, const struct map *page);
/* Gathers a page of a kind, from the parameter "before". */
void api_gather_page(const json_t *params, const char *kind, const char *parent,
                     struct query *query);
