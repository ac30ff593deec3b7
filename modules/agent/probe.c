#include "modules/agent/probe.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "modules/agent/grpc_health.h"
#include "runtime/base/alloc.h"
#include "runtime/base/clock.h"
#include "runtime/base/text.h"
#include "runtime/http/pool.h"

#define REDIRECTS_MAX 10

struct probe {
    const struct prober_spec *spec;
    int64_t timeout_s;
    struct timer deadline;
    struct soon report; /* a pool cannot be freed from its leg's callbacks */
    struct error err;
    bool has_failed;
    probe_done_fn *done;
    void *arg;

    struct program *program;
    struct pod_dial *dial;
    struct pool *pool;
    struct leg *leg;
    struct http_head request;
    unsigned redirects;
    const char *service;
    struct buf answer;
};

static void stop_trying(struct probe *probe)
{
    timer_stop(&probe->deadline);
    program_free(MOVE(probe->program));
    pod_dial_cancel(MOVE(probe->dial));
    leg_free(MOVE(probe->leg));
}

void probe_cancel(struct probe *probe)
{
    if (!probe)
        return;
    stop_trying(probe);
    soon_stop(&probe->report);
    pool_free(probe->pool);
    http_head_release(&probe->request);
    buf_release(&probe->answer);
    free(probe);
}

static void on_report(void *arg)
{
    struct probe last = *(struct probe *)arg;

    probe_cancel(arg);
    last.done(last.arg, last.has_failed ? &last.err : NULL);
}

/* A `result` of -1 says that the probe's error is set. */
static void conclude(struct probe *probe, int result)
{
    probe->has_failed = result < 0;
    stop_trying(probe);
    soon_schedule(&probe->report);
}

static void on_failure(void *arg, const struct error *err)
{
    struct probe *probe = arg;

    probe->err = *err;
    conclude(probe, -1);
}

static void on_deadline(void *arg)
{
    struct probe *probe = arg;

    conclude(probe, error_set(&probe->err, ERROR_UNAVAILABLE, "no result within %" PRId64 " s",
                              probe->timeout_s));
}

static int port_of(const struct probe *probe, const json_t *action)
{
    const char *name = json_get_text(action, "port");

    return (int)(name ? json_get_int(probe->spec->ports, name) : json_get_int(action, "port"));
}

static void on_command_exit(void *arg, const struct process_exit *exit)
{
    struct probe *probe = arg;

    conclude(probe, exit->succeeded
                        ? 0
                        : error_set(&probe->err, ERROR_FAILED, "its command %s", exit->text));
}

static void start_exec(struct probe *probe, const json_t *action)
{
    struct program_spec command = *probe->spec->program;

    command.words = json_object_get(action, "command");
    for (size_t i = 0; i < command.fd_count; i++)
        command.fds[i] = -1; /* what it prints would crowd the engine out of the log */
    probe->program = program_start(probe->spec->pod, &command, on_command_exit, probe);
}

static void on_connected(void *arg, int fd, const struct error *err)
{
    struct probe *probe = arg;

    probe->dial = NULL;
    fd_release(&fd);
    if (err)
        on_failure(probe, err);
    else
        conclude(probe, 0);
}

static void start_tcp(struct probe *probe, const json_t *action)
{
    probe->dial = pod_dial_start(probe->spec->pod, port_of(probe, action), on_connected, probe);
}

static void *dial(void *pod, int port, dial_done_fn *done, void *arg)
{
    return pod_dial_start(pod, port, done, arg);
}

static void cancel_dial(void *pod_dial)
{
    pod_dial_cancel(pod_dial);
}

static void prepare_request(struct probe *probe, const json_t *action, bool is_grpc)
{
    struct http_head *request = &probe->request;
    int port = port_of(probe, action);

    probe->pool = pool_new(&(struct pool_spec){ probe->spec->loop, is_grpc, dial, cancel_dial,
                                                probe->spec->pod, port });
    text_copy(request->method, sizeof request->method, is_grpc ? "POST" : "GET");
    snprintf(request->authority, sizeof request->authority, "localhost:%d", port);
    request->path = xstrdup(is_grpc ? GRPC_HEALTH_PATH : json_get_text(action, "path"));
}

/* The path that a redirect names on the same server, or NULL. */
static const char *redirect_path(const struct probe *probe, const struct http_head *answer)
{
    static const int statuses[] = { 301, 302, 303, 307, 308 };
    AUTO(memory_release) char *origin = xasprintf("http://%s/", probe->request.authority);
    const char *location = http_fields_get(&answer->fields, "location");
    bool is_redirect = false;

    for (size_t i = 0; i < ARRAY_SIZE(statuses); i++)
        is_redirect |= answer->status == statuses[i];
    if (!is_redirect || !location)
        return NULL;
    if (text_starts_with(location, origin))
        return location + strlen(origin) - 1;
    return location[0] == '/' && location[1] != '/' ? location : NULL;
}

static void send_get(struct probe *probe);

static void on_http_head(void *arg, const struct http_head *head)
{
    struct probe *probe = arg;
    const char *path = redirect_path(probe, head);

    if (path && probe->redirects++ < REDIRECTS_MAX) {
        free(probe->request.path);
        probe->request.path = xstrndup(path, strcspn(path, "#"));
        leg_free(MOVE(probe->leg));
        send_get(probe);
    } else if (path) {
        conclude(probe, error_set(&probe->err, ERROR_LIMIT, "it was redirected more than %d times",
                                  REDIRECTS_MAX));
    } else if (head->status >= 400) {
        conclude(probe, error_set(&probe->err, ERROR_FAILED, "HTTP status %d", head->status));
    } else if (head->status >= 200) {
        conclude(probe, 0);
    }
}

static void send_get(struct probe *probe)
{
    static const struct leg_events events = { .on_head = on_http_head, .on_abort = on_failure };

    probe->leg = pool_open(probe->pool, &probe->request);
    leg_listen(probe->leg, &events, probe);
}

/* An empty value asks for the field to be left out. */
static void add_default(struct http_fields *fields, const char *name, const char *value)
{
    const char *given = http_fields_get(fields, name);

    if (!given || !*given)
        http_fields_set(fields, name, given ? NULL : value);
}

static void start_http(struct probe *probe, const json_t *action)
{
    struct http_head *request = &probe->request;

    prepare_request(probe, action, false);
    request->is_last = true;
    JSON_FOREACH(header, json_object_get(action, "http_headers"))
        http_fields_add(&request->fields, json_get_text(header, "name"),
                        json_get_text(header, "value"));
    /* Engines tell probes by this name, as to keep them out of their logs. */
    add_default(&request->fields, "user-agent", "kube-probe/sotto");
    add_default(&request->fields, "accept", "*/*");

    const char *host = http_fields_get(&request->fields, "host");
    if (host)
        text_copy(request->authority, sizeof request->authority, host);
    send_get(probe);
}

static void on_grpc_open(void *arg)
{
    struct probe *probe = arg;
    AUTO(buf_release) struct buf message = { 0 };

    grpc_health_ask(&message, probe->service);
    leg_write(probe->leg, buf_data(&message), message.length);
    leg_end(probe->leg, NULL);
}

static void on_grpc_end(void *arg, const struct http_fields *trailers)
{
    struct probe *probe = arg;

    conclude(probe, grpc_health_judge(&probe->answer, trailers, &probe->err));
}

static void on_grpc_head(void *arg, const struct http_head *head)
{
    struct probe *probe = arg;

    if (head->status > 200)
        conclude(probe, error_set(&probe->err, ERROR_FAILED, "HTTP status %d", head->status));
    else if (head->is_last)
        on_grpc_end(probe, &head->fields);
}

static void on_grpc_data(void *arg, const uint8_t *bytes, size_t length)
{
    struct probe *probe = arg;

    buf_append(&probe->answer, bytes, length);
    if (probe->answer.length > GRPC_HEALTH_ANSWER_MAX_BYTES)
        conclude(probe, error_set(&probe->err, ERROR_LIMIT, "the answer is longer than %d bytes",
                                  GRPC_HEALTH_ANSWER_MAX_BYTES));
}

static void start_grpc(struct probe *probe, const json_t *action)
{
    static const struct leg_events events = { .on_open = on_grpc_open,
                                              .on_head = on_grpc_head,
                                              .on_data = on_grpc_data,
                                              .on_end = on_grpc_end,
                                              .on_abort = on_failure };

    prepare_request(probe, action, true);
    probe->service = json_get_text(action, "service");
    probe->request.wants_trailers = true;
    http_fields_add(&probe->request.fields, "content-type", "application/grpc");
    probe->leg = pool_open(probe->pool, &probe->request); /* a new pool has yet to dial */
    leg_listen(probe->leg, &events, probe);
}

struct probe *probe_start(const struct prober_spec *spec, const json_t *definition,
                          probe_done_fn *done, void *arg)
{
    static const struct {
        const char *key;
        void (*start)(struct probe *probe, const json_t *action);
    } actions[] = {
        { "exec", start_exec },
        { "http_get", start_http },
        { "tcp_socket", start_tcp },
        { "grpc", start_grpc },
    };
    struct probe *probe = NEW(struct probe);

    *probe = (struct probe){ .spec = spec, .done = done, .arg = arg };
    probe->timeout_s = json_get_int(definition, "timeout_seconds");
    soon_init(&probe->report, spec->loop, on_report, probe);
    timer_init(&probe->deadline, spec->loop, on_deadline, probe);
    timer_start(&probe->deadline, probe->timeout_s * SECOND_MS);
    for (size_t i = 0; i < ARRAY_SIZE(actions); i++)
        if (json_object_get(definition, actions[i].key))
            actions[i].start(probe, json_object_get(definition, actions[i].key));
    return probe;
}
