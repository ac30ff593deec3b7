#include "modules/agent/replica.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "runtime/base/alloc.h"
#include "runtime/resource/task_log.h"

#define LOG_MODULE "agent"

struct replica {
    struct node *node;
    event_fn *on_change;
    void *arg;
    const struct runner_type *type;
    void *runner;
    struct process *process;
    struct call finishing;
    bool exited;
    struct process_exit exit;
    enum cause stop_cause;
    struct replica_status status;
};

static void drop_runner(struct replica *replica)
{
    if (replica->runner)
        replica->type->free(MOVE(replica->runner));
}

/* `text` is NULL to keep what the engine said. */
static void end(struct replica *replica, enum cause cause, const char *text)
{
    drop_runner(replica);
    if (text) {
        free(replica->status.text);
        replica->status.text = xstrdup(text);
    }
    replica->status.cause = cause;
    replica->status.ended = true;
}

static void on_finished(void *arg, UNUSED json_t *result, const struct error *err)
{
    struct replica *replica = arg;
    AUTO(memory_release) char *text = xasprintf("the engine %s", replica->exit.text);

    if (err)
        end(replica, err->code == ERROR_EXISTS ? CAUSE_OUTPUT_EXISTS : CAUSE_OUTPUT_FAILED,
            err->message);
    else if (!replica->exit.succeeded && replica->status.cause != CAUSE_NONE)
        end(replica, replica->status.cause, NULL);
    else if (replica->stop_cause != CAUSE_NONE)
        end(replica, replica->stop_cause, NULL);
    else if (!replica->exit.succeeded)
        end(replica, CAUSE_ENGINE_FAILED, text);
    else
        end(replica, CAUSE_NONE, NULL);
    replica->on_change(replica->arg);
}

static void on_process_exit(void *arg, const struct process_exit *exit)
{
    struct replica *replica = arg;

    replica->exited = true;
    replica->exit = *exit;
    replica->type->finish(
        replica->runner, exit->succeeded && replica->stop_cause == CAUSE_NONE,
        call_begin(&replica->finishing, replica->node->loop, on_finished, replica));
}

static int open_log(const struct paths *paths, const struct clearance *task, int *out_fd,
                    struct error *err)
{
    AUTO(memory_release)
    char *folder = paths_job_logs(paths, job_id(task->job), job_uid(task->job));
    AUTO(memory_release)
    char *path = xasprintf("%s/%s", folder, task_log_name(task->assignment).text);

    if (mkdir(folder, 0750) < 0 && errno != EEXIST)
        return error_errno(err, "create %s", folder);
    *out_fd = open(path, O_CREAT | O_WRONLY | O_APPEND | O_CLOEXEC, 0640);
    return *out_fd < 0 ? error_errno(err, "create %s", path) : 0;
}

static int spawn(struct replica *replica, struct runner_spec *spec, struct error *err)
{
    struct node *node = replica->node;
    struct process_spec process = { .oom_score = node->replica_oom_score };
    AUTO(fd_release) int log_fd = -1;

    if (open_log(node->paths, spec->clearance, &log_fd, err) < 0)
        return -1;
    spec->log_fd = log_fd;
    for (size_t i = 0; i < PROCESS_MAX_FDS; i++)
        process.fds[i] = -1;

    int result = replica->type->open(spec, &process, &replica->runner, err);
    if (result == 0)
        result =
            process_spawn(node->reaper, &process, on_process_exit, replica, &replica->process, err);
    for (size_t i = 0; i < PROCESS_MAX_FDS; i++)
        if (process.fds[i] != log_fd)
            fd_release(&process.fds[i]);
    return result;
}

struct replica *replica_start(struct node *node, struct sweeper *sweeper,
                              const struct clearance *clearance, event_fn *on_change, void *arg)
{
    struct replica *replica = NEW(struct replica);
    struct runner_spec spec = { node, sweeper, clearance, -1, &replica->status, on_change, arg };
    struct error err;

    *replica =
        (struct replica){ node, on_change, arg, clearance->app ? &built_in_runner : &host_runner };
    if (spawn(replica, &spec, &err) < 0)
        end(replica,
            replica->status.cause != CAUSE_NONE ? replica->status.cause : CAUSE_ENGINE_FAILED,
            err.message);
    else
        log_info(TAGS(.job = job_id(clearance->job),
                      .task = json_get_text(clearance->task, "alias"),
                      .peer = clearance->run.partner),
                 "started engine %s, pid %d", json_get_text(clearance->task, "app_image"),
                 (int)process_id(replica->process));
    return replica;
}

const struct replica_status *replica_status(const struct replica *replica)
{
    return &replica->status;
}

void replica_stop(struct replica *replica, enum cause cause)
{
    if (!replica->process || replica->exited)
        return;
    replica->stop_cause = cause;
    process_stop(replica->process, REPLICA_GRACE_MS);
}

void replica_await(struct replica *replica)
{
    if (replica->process && !replica->exited)
        process_await(replica->process);
}

void replica_free(struct replica *replica)
{
    if (!replica)
        return;
    process_free(replica->process);
    call_cancel(&replica->finishing);
    drop_runner(replica);
    json_decref(replica->status.progress);
    json_decref(replica->status.summary);
    free(replica->status.text);
    free(replica);
}
