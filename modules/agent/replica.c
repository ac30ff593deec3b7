#include "modules/agent/replica.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "modules/agent/engine_events.h"
#include "runtime/base/alloc.h"
#include "runtime/base/fs.h"
#include "runtime/base/secret.h"
#include "runtime/net/stream.h"
#include "runtime/resource/engine.h"
#include "runtime/resource/job.h"
#include "runtime/service/datamesh.h"
#include "runtime/service/gateway.h"
#include "supervisor/process.h"

#define LOG_MODULE "agent"
#define TUNNEL_NAME_LENGTH 32

struct replica {
    struct node *node;
    char *job;
    event_fn *on_change;
    void *arg;
    struct process *process;
    struct stream *events; /* NULL once they have ended */
    struct tunnel *tunnel;
    struct draft *draft;
    struct call publication;
    bool exited;
    struct process_exit exit;
    enum cause stop_cause;
    struct replica_status status;
};

DEFINE_RELEASE(replica)

static void let_go(struct replica *replica, bool drain)
{
    if (replica->tunnel)
        replica->node->gateway->tunnel_close(MOVE(replica->tunnel), drain);
    if (replica->draft)
        replica->node->datamesh->draft_discard(MOVE(replica->draft));
}

/* `text` is NULL to keep what the engine said. */
static void end(struct replica *replica, enum cause cause, const char *text)
{
    let_go(replica, true);
    if (text) {
        free(replica->status.text);
        replica->status.text = xstrdup(text);
    }
    replica->status.cause = cause;
    replica->status.ended = true;
    replica->on_change(replica->arg);
}

static void on_published(void *arg, UNUSED json_t *table, const struct error *err)
{
    if (!err)
        end(arg, CAUSE_NONE, NULL);
    else
        end(arg, err->code == ERROR_EXISTS ? CAUSE_OUTPUT_EXISTS : CAUSE_OUTPUT_FAILED,
            err->message);
}

/* The exit and the end of the events come in either order, and the verdict needs both. */
static void conclude(struct replica *replica)
{
    struct node *node = replica->node;

    if (!replica->exited || replica->events)
        return;
    if (replica->exit.succeeded && replica->draft) {
        struct publication publication = { .source = "the result", .job = replica->job };

        node->datamesh->draft_publish(
            MOVE(replica->draft), &publication,
            call_begin(&replica->publication, node->loop, on_published, replica));
    } else if (replica->exit.succeeded) {
        end(replica, CAUSE_NONE, NULL);
    } else if (replica->status.cause != CAUSE_NONE) {
        end(replica, replica->status.cause, NULL);
    } else {
        AUTO(memory_release) char *text = xasprintf("the engine %s", replica->exit.text);
        bool stopped = replica->stop_cause != CAUSE_NONE;

        end(replica, stopped ? replica->stop_cause : CAUSE_ENGINE_FAILED, stopped ? NULL : text);
    }
}

static void on_process_exit(void *arg, const struct process_exit *exit)
{
    struct replica *replica = arg;

    replica->exited = true;
    replica->exit = *exit;
    conclude(replica);
}

static void on_events(void *arg)
{
    struct replica *replica = arg;

    engine_events_take(stream_input(replica->events), &replica->status);
    replica->on_change(replica->arg);
}

static void on_events_end(void *arg, UNUSED const struct error *err)
{
    struct replica *replica = arg;

    stream_free(MOVE(replica->events));
    conclude(replica);
}

static int open_order(const json_t *order, int *out_fd, struct error *err)
{
    AUTO(buf_release) struct buf text = { 0 };

    json_append(&text, order);
    *out_fd = memfd_create("order", MFD_CLOEXEC);
    if (*out_fd < 0 || fd_write_all(*out_fd, buf_data(&text), text.length) < 0 ||
        lseek(*out_fd, 0, SEEK_SET) < 0)
        return error_errno(err, "write the engine's order");
    return 0;
}

static int open_events(struct replica *replica, int *out_fd, struct error *err)
{
    static const struct stream_events events = { .on_input = on_events, .on_close = on_events_end };
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "create a pipe");
    replica->events = stream_new(replica->node->loop, ends[0], NULL, &events, replica);
    *out_fd = ends[1];
    return 0;
}

static int open_log(const struct replica *replica, const char *alias, int *out_fd,
                    struct error *err)
{
    AUTO(memory_release) char *path = paths_task_log(replica->node->paths, replica->job, alias);

    *out_fd = open(path, O_CREAT | O_WRONLY | O_APPEND | O_CLOEXEC, 0640);
    return *out_fd < 0 ? error_errno(err, "create %s", path) : 0;
}

static int open_tunnel(struct replica *replica, const struct clearance *task, int *out_fd,
                       struct error *err)
{
    struct gateway_service *gateway = replica->node->gateway;
    AUTO(memory_release)
    char *path = xasprintf("%s/%s/%s", replica->job, json_get_text(task->job, "uid"), task->alias);
    struct hex name = hex_sha256(path, strlen(path));
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "create a socket pair");
    name.text[TUNNEL_NAME_LENGTH] = '\0';
    replica->tunnel = gateway->tunnel_open(
        gateway, &(struct tunnel_spec){ task->run.partner, name.text, task->run.dials }, ends[0]);
    *out_fd = ends[1];
    return 0;
}

static void process_spec_release(struct process_spec *process)
{
    for (size_t i = 0; i < process->fd_count; i++)
        if (i != ENGINE_FD_INPUT)
            fd_release(&process->fds[i]);
}

int replica_start(struct node *node, const struct replica_spec *spec, struct replica **out,
                  struct error *err)
{
    const struct clearance *task = spec->task;
    AUTO(replica_release) struct replica *replica = NEW(struct replica);
    AUTO(process_spec_release)
    struct process_spec process = {
        .path = PROCESS_SELF,
        .argv = (char *[]){ "sotto", "engine", (char *)task->app->name, NULL },
        .envp = (char *[]){ NULL },
        .folder = "/",
        .fd_count = ENGINE_FD_COUNT,
        .oom_score = node->replica_oom_score,
    };
    int *fds = process.fds;

    for (size_t i = 0; i < ENGINE_FD_COUNT; i++)
        fds[i] = i == ENGINE_FD_INPUT ? spec->input_fd : -1;
    *replica = (struct replica){ .node = node,
                                 .job = xstrdup(job_id(task->job)),
                                 .on_change = spec->on_change,
                                 .arg = spec->arg };
    if (open_order(task->run.order, &fds[ENGINE_FD_ORDER], err) < 0 ||
        open_events(replica, &fds[ENGINE_FD_EVENTS], err) < 0 ||
        open_log(replica, task->alias, &fds[ENGINE_FD_LOG], err) < 0 ||
        (task->run.output &&
         node->datamesh->draft_open(node->datamesh, task->run.output, &replica->draft,
                                    &fds[ENGINE_FD_OUTPUT], err) < 0) ||
        open_tunnel(replica, task, &fds[ENGINE_FD_PARTNER], err) < 0 ||
        process_spawn(node->reaper, &process, on_process_exit, replica, &replica->process, err) < 0)
        return -1;

    log_info(TAGS(.job = replica->job, .task = task->alias, .peer = task->run.partner),
             "started engine %s, pid %d", task->app->name, (int)process_id(replica->process));
    *out = MOVE(replica);
    return 0;
}

const struct replica_status *replica_status(const struct replica *replica)
{
    return &replica->status;
}

void replica_stop(struct replica *replica, enum cause cause)
{
    replica->stop_cause = cause;
    process_stop(replica->process, REPLICA_GRACE_MS);
}

void replica_await(struct replica *replica)
{
    process_await(replica->process);
}

void replica_free(struct replica *replica)
{
    if (!replica)
        return;
    process_free(replica->process);
    stream_free(replica->events);
    call_cancel(&replica->publication);
    let_go(replica, false);
    json_decref(replica->status.progress);
    json_decref(replica->status.summary);
    free(replica->status.text);
    free(replica->job);
    free(replica);
}
