/* Keeps a warden running. Pods that are started while there is none wait for the next. */
#include "supervisor/sandbox/sandbox.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "runtime/base/alloc.h"
#include "runtime/base/clock.h"
#include "runtime/base/text.h"
#include "runtime/log/log.h"
#include "supervisor/sandbox/charter.h"
#include "supervisor/sandbox/internal.h"

#define LOG_MODULE "sandbox"
#define WARDEN_GRACE_MS 2000

static const char *const passed_on[] = { "PATH=", "LD_LIBRARY_PATH=", "LD_PRELOAD=",
                                         "ASAN_OPTIONS=" };

static enum sandbox_level level_of(const struct sandbox *sandbox)
{
    return sandbox_level_parse(json_get_text(sandbox->protections, "level"));
}

static void announce(const struct sandbox *sandbox)
{
    const json_t *lacks = json_object_get(sandbox->protections, "lacks");
    const char *level = sandbox_level_name(level_of(sandbox));

    if (json_get_bool(sandbox->protections, "chosen")) {
        if (level_of(sandbox) == SANDBOX_NONE)
            log_warn(TAGS(), "replicas are not confined, because sandbox.level is none");
    } else {
        for (enum sandbox_level lost = SANDBOX_NAMESPACES; lost > level_of(sandbox); lost--)
            log_warn(TAGS(), "replicas are confined at the level %s, not %s: %s", level,
                     sandbox_level_name(lost),
                     json_get_text_or(lacks, sandbox_level_name(lost), ""));
    }
    if (json_get_text(lacks, "seccomp"))
        log_warn(TAGS(), "replicas have no seccomp filter: %s", json_get_text(lacks, "seccomp"));
}

static void on_message(void *arg, struct message *message)
{
    struct sandbox *sandbox = arg;

    if (message_check(message->body, &sandbox->refusal) < 0)
        return;
    sandbox->has_answered = true;
    if (sandbox->protections)
        return;
    sandbox->protections = json_incref(json_object_get(message->body, "protections"));
    /* A later warden must not settle for less than the node has told its partners. */
    json_set_text(sandbox->charter, "level", sandbox_level_name(level_of(sandbox)));
    announce(sandbox);
    sandbox->spec.on_ready(sandbox->spec.arg, NULL);
}

static void on_close(void *arg, UNUSED const struct error *err)
{
    struct sandbox *sandbox = arg;

    courier_free(MOVE(sandbox->courier));
    if (sandbox->warden)
        process_stop(sandbox->warden, WARDEN_GRACE_MS);
}

static int open_courier(struct sandbox *sandbox, struct error *err)
{
    static const struct courier_events events = { on_message, on_close };
    int fd;

    courier_free(MOVE(sandbox->courier));
    fd_release(&sandbox->far_fd);
    if (message_socket_pair(&fd, &sandbox->far_fd, err) < 0)
        return -1;
    sandbox->courier = courier_new(sandbox->spec.loop, fd, &events, sandbox);
    courier_send(sandbox->courier, &(struct message){ json_incref(sandbox->charter) });
    return 0;
}

static void lose_warden(struct sandbox *sandbox, const struct error *why)
{
    struct child_run run = { sandbox->has_answered, clock_monotonic_ms() - sandbox->spawned_ms };
    struct error err;

    process_free(MOVE(sandbox->warden));
    if (sandbox->spec.on_warden)
        sandbox->spec.on_warden(sandbox->spec.arg, 0);
    if (!sandbox->protections) {
        courier_free(MOVE(sandbox->courier));
        sandbox->spec.on_ready(sandbox->spec.arg, why);
        return;
    }
    sandbox->record = restart_record_after(sandbox->record, run);

    int64_t delay_ms = restart_delay_ms(sandbox->record);
    log_error(TAGS(), "%s; starting another warden in %" PRId64 " ms", why->message, delay_ms);
    (void)open_courier(sandbox, &err); /* or else it is tried again when the time comes */
    timer_start(&sandbox->spawn, delay_ms);
}

static void on_exit_of_warden(void *arg, const struct process_exit *exit)
{
    struct sandbox *sandbox = arg;

    if (sandbox->courier && !sandbox->has_answered && exit->succeeded)
        courier_step(sandbox->courier, 0); /* its refusal */
    if (!*sandbox->refusal.message)
        error_write(&sandbox->refusal, ERROR_FAILED, "the warden %s", exit->text);
    lose_warden(sandbox, &sandbox->refusal);
}

/* Of our environment, only what it takes to load this executable and to find a runtime. */
static void pick_variables(char *picked[ARRAY_SIZE(passed_on) + 1])
{
    for (size_t i = 0; i < ARRAY_SIZE(passed_on); i++) {
        char **entry = environ;

        while (*entry && !text_starts_with(*entry, passed_on[i]))
            entry++;
        if (*entry)
            *picked++ = *entry;
    }
    *picked = NULL;
}

static int spawn(struct sandbox *sandbox, struct error *err)
{
    if ((!sandbox->charter && charter_new(&sandbox->spec, &sandbox->charter, err) < 0) ||
        (!sandbox->courier && open_courier(sandbox, err) < 0))
        return -1;

    AUTO(fd_release) int far_fd = fd_move(&sandbox->far_fd);
    char *variables[ARRAY_SIZE(passed_on) + 1];
    struct process_spec spec = { .path = PROCESS_SELF,
                                 .argv = (char *[]){ "sotto", "warden", NULL },
                                 .envp = variables,
                                 .folder = "/",
                                 .fds = { -1, -1, STDERR_FILENO, [WARDEN_FD] = far_fd },
                                 .fd_count = WARDEN_FD + 1,
                                 .oom_score = PROCESS_KEEP_OOM_SCORE };

    pick_variables(variables);
    if (process_spawn(sandbox->spec.reaper, &spec, on_exit_of_warden, sandbox, &sandbox->warden,
                      err) < 0)
        return error_prefix(err, "start the warden");
    return 0;
}

static void on_spawn_due(void *arg)
{
    struct sandbox *sandbox = arg;
    struct error err;

    sandbox->has_answered = false;
    sandbox->refusal = (struct error){ 0 };
    sandbox->spawned_ms = clock_monotonic_ms();
    if (spawn(sandbox, &err) < 0)
        lose_warden(sandbox, &err);
    else if (sandbox->spec.on_warden)
        sandbox->spec.on_warden(sandbox->spec.arg, process_id(sandbox->warden));
}

struct sandbox *sandbox_new(const struct sandbox_spec *spec)
{
    struct sandbox *sandbox = NEW(struct sandbox);

    *sandbox = (struct sandbox){ .spec = *spec, .far_fd = -1 };
    timer_init(&sandbox->spawn, spec->loop, on_spawn_due, sandbox);
    timer_start(&sandbox->spawn, 0);
    return sandbox;
}

void sandbox_free(struct sandbox *sandbox)
{
    if (!sandbox)
        return;
    timer_stop(&sandbox->spawn);
    courier_free(sandbox->courier);
    fd_release(&sandbox->far_fd);
    if (sandbox->warden) {
        process_stop(sandbox->warden, WARDEN_GRACE_MS);
        process_await(sandbox->warden);
        process_free(sandbox->warden);
    }
    map_release(&sandbox->ports);
    json_decref(sandbox->protections);
    json_decref(sandbox->charter);
    free(sandbox);
}

json_t *sandbox_protections(const struct sandbox *sandbox)
{
    return sandbox->protections;
}

bool sandbox_can_place(const struct sandbox *sandbox, const char *path, bool has_image)
{
    struct stat status;

    if (level_of(sandbox) != SANDBOX_NAMESPACES || path_within(path, "/proc") ||
        path_within(path, "/dev"))
        return false;
    /* In a folder of the host's, a file can be covered but not added. */
    return has_image || !charter_shows(sandbox->charter, path) ||
           (stat(path, &status) == 0 && S_ISREG(status.st_mode));
}
