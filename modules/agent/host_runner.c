/* A host app's command, which finds its inputs and leaves its outputs in a work folder. */
#include "modules/agent/runner.h"
#include "modules/agent/workspace.h"
#include "runtime/base/alloc.h"
#include "runtime/service/datamesh.h"

struct host {
    struct node *node;
    struct workspace *workspace;
    json_t *job;
    const json_t *outputs; /* in `job`; NULL for all but a role's first replica */
    size_t published;
    struct call publication;
    struct reply *finished;
};

static void publish_next(void *arg, UNUSED json_t *table, const struct error *earlier)
{
    struct host *self = arg;
    struct datamesh_service *datamesh = self->node->datamesh;
    const char *name = json_get_text(json_array_get(self->outputs, self->published++), "table");
    struct error err;
    int fd;

    if (earlier || !name) {
        reply_forward(MOVE(self->finished), NULL, earlier);
        return;
    }
    if (workspace_open_output(self->workspace, name, &fd, &err) < 0) {
        reply_fail(MOVE(self->finished), &err);
        return;
    }

    AUTO(memory_release) char *source = xasprintf("outputs/%s", name);
    struct publication publication = { .source = source,
                                       .job = job_id(self->job),
                                       .job_stamp = job_stamp(self->job) };
    datamesh->adopt(datamesh, name, fd, &publication,
                    call_begin(&self->publication, self->node->loop, publish_next, self));
}

static void finish(void *arg, bool keep_outputs, struct reply *reply)
{
    struct host *self = arg;

    self->finished = reply;
    if (!keep_outputs)
        self->outputs = NULL;
    publish_next(self, NULL, NULL);
}

static int open_host(const struct runner_spec *spec, struct process_spec *process, void **out_self,
                     struct error *err)
{
    const struct clearance *task = spec->clearance;
    struct host *self = *out_self = NEW(struct host);
    struct workspace_spec workspace = { .template = task->demand.template,
                                        .task = task->task,
                                        .party = task->party,
                                        .job = job_id(task->job),
                                        .domain = spec->node->config->domain,
                                        .attempt = attempt_of(task->job),
                                        .index = json_get_int(task->assignment, "index"),
                                        .count = task->demand.count,
                                        .tables = task->tables };

    *self = (struct host){
        .node = spec->node,
        .job = json_incref((json_t *)task->job),
        .outputs = workspace.index == 0 ? json_object_get(task->party, "outputs") : NULL,
    };
    if (workspace_new(spec->node->paths, spec->sweeper, &workspace, &self->workspace, err) < 0)
        return -1;
    workspace_fill(self->workspace, process);
    process->fds[STDOUT_FILENO] = process->fds[STDERR_FILENO] = spec->log_fd;
    process->fd_count = STDERR_FILENO + 1;
    return 0;
}

static void host_free(void *arg)
{
    struct host *self = arg;

    reply_error(self->finished, ERROR_UNAVAILABLE, "the node is stopping");
    call_cancel(&self->publication);
    workspace_free(self->workspace);
    json_decref(self->job);
    free(self);
}

const struct runner_type host_runner = { open_host, finish, host_free };
