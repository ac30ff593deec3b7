/* The node's side of a program in a pod. */
#include <assert.h>
#include <fcntl.h>

#include "runtime/base/alloc.h"
#include "runtime/base/text.h"
#include "supervisor/sandbox/internal.h"

struct program {
    LIST_ENTRY(program) link;
    struct pod *pod;
    int64_t id;
    bool has_ended;
    process_exit_fn *on_exit;
    void *arg;
};

/* Each is a position among the message's descriptors, -1 or PROGRAM_LOG_FD. */
static int add_fds(struct message *message, const struct program_spec *spec, struct error *err)
{
    json_t *positions = json_array();

    json_object_set_new(message->body, "fds", positions);
    for (size_t i = 0; i < spec->fd_count; i++) {
        int fd = spec->fds[i];

        if (fd >= 0 && (fd = message_add_fd(message, fcntl(fd, F_DUPFD_CLOEXEC, 0))) < 0)
            return error_errno(err, "pass on a program's descriptors");
        json_array_append_new(positions, json_integer(fd));
    }
    return 0;
}

struct program *program_start(struct pod *pod, const struct program_spec *spec,
                              process_exit_fn *on_exit, void *arg)
{
    struct program *program = NEW(struct program);
    struct error err;

    assert(spec->fd_count <= PROCESS_MAX_FDS && json_array_size(spec->words) > 0);
    *program = (struct program){ .pod = pod, .id = ++pod->last_id, .on_exit = on_exit, .arg = arg };
    LIST_INSERT_HEAD(&pod->programs, program, link);
    if (!pod->courier)
        return program;

    AUTO(message_release)
    struct message message = { json_pack(
        "{ss sI so so* so* so* sI}", "is", "start", "id", (json_int_t)program->id, "words",
        json_deep_copy(spec->words), "variables", json_deep_copy(spec->variables), "folder",
        json_string_nocheck(spec->folder), "files",
        spec->beside ? NULL : json_deep_copy(spec->files), "beside",
        (json_int_t)(spec->beside ? spec->beside->id : 0)) };

    if (add_fds(&message, spec, &err) < 0)
        courier_fail(pod->courier, &err);
    else
        courier_send(pod->courier, &message);
    return program;
}

static void report(struct program *program, const struct process_exit *exit)
{
    program->has_ended = true;
    program->on_exit(program->arg, exit);
}

void program_take_exit(struct pod *pod, const json_t *body)
{
    int status = (int)json_get_int(body, "status");
    struct process_exit exit = { status == 0, status, (int)json_get_int(body, "signal") };
    struct program *program;

    text_copy(exit.text, sizeof exit.text, json_get_text_or(body, "text", "ended"));
    LIST_FOREACH(program, &pod->programs, link)
        if (program->id == json_get_int(body, "id"))
            break;
    if (program && !program->has_ended)
        report(program, &exit);
}

bool program_abandon_one(struct pod *pod)
{
    struct program *program;

    LIST_FOREACH(program, &pod->programs, link) {
        if (!program->has_ended) {
            report(program,
                   &(struct process_exit){ .status = -1, .text = "ended with its sandbox" });
            return true;
        }
    }
    return false;
}

void program_stop(struct program *program, int64_t grace_ms)
{
    if (!program->has_ended)
        pod_tell(program->pod, json_pack("{ss sI sI}", "is", "stop", "id", (json_int_t)program->id,
                                         "grace_ms", (json_int_t)grace_ms));
}

void program_free(struct program *program)
{
    if (!program)
        return;
    program_stop(program, 0);
    LIST_REMOVE(program, link);
    free(program);
}
