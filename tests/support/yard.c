#include "tests/support/yard.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

#include "runtime/base/alloc.h"
#include "runtime/base/fs.h"
#include "runtime/base/text.h"

void yard_dispatch(int argc, char **argv)
{
    struct error err;

    signal(SIGPIPE, SIG_IGN);
    if (argc == 2 && text_equal(argv[1], "warden"))
        exit(warden_main(&err) < 0);
}

struct yard *yard_new(enum sandbox_level level)
{
    struct yard *yard = NEW(struct yard);
    struct error err;

    *yard = (struct yard){ test_folder(), test_loop(), .network = { -1, -1, -1 } };
    yard->reaper = reaper_new(yard->loop);
    yard->config = (struct config){ .sandbox_level = level,
                                    .sandbox_read_only = json_array(),
                                    .sandbox_writable = json_array(),
                                    .sandbox_max_processes = 4096,
                                    .task_log_max_mb = 1 };

    AUTO(memory_release) char *root = xasprintf("%s/nodes/alice", yard->folder);
    assert_ok(paths_resolve(root, &yard->paths, &err));
    yard->home = xasprintf("%s/home", yard->paths.work);
    yard->inputs = xasprintf("%s/home.inputs", yard->paths.work);
    yard->log_path = xasprintf("%s/pod.log", yard->folder);
    assert_ok(fs_make_folders(yard->paths.run, 0700, &err));
    assert_ok(fs_make_folders(yard->home, 0700, &err));
    assert_ok(fs_make_folders(yard->inputs, 0700, &err));
    yard->spec = (struct pod_spec){
        .name = "engine-0",
        .home = yard->home,
        .inputs = yard->inputs,
        .log_fd = open(yard->log_path, O_CREAT | O_WRONLY | O_APPEND | O_CLOEXEC, 0600),
        .has_gateway = true,
        .address = YARD_ADDRESS,
    };
    return yard;
}

static void free_pod(struct yard *yard)
{
    while (yard->outcome_count > 0)
        program_free(yard->outcomes[--yard->outcome_count].program);
    pod_free(MOVE(yard->pod));
    fd_release(&yard->network.gateway_fd);
    fd_release(&yard->network.names_fd);
    fd_release(&yard->network.packets_fd);
    yard->has_ended = yard->has_failed = false;
}

void yard_free(struct yard *yard)
{
    free_pod(yard);
    sandbox_free(yard->sandbox);
    reaper_free(yard->reaper);
    loop_free(yard->loop);
    close(yard->spec.log_fd);
    paths_release(&yard->paths);
    config_release(&yard->config);
    buf_release(&yard->log);
    test_folder_release(&yard->folder);
    free(yard->home);
    free(yard->inputs);
    free(yard->log_path);
    free(yard);
}

static void on_ready(void *arg, const struct error *err)
{
    struct yard *yard = arg;

    yard->is_ready = !err;
    yard->is_refused = err != NULL;
    if (err)
        yard->err = *err;
}

bool yard_try_open(struct yard *yard)
{
    free_pod(yard);
    sandbox_free(yard->sandbox);
    yard->is_ready = yard->is_refused = false;
    yard->sandbox = sandbox_new(&(struct sandbox_spec){
        yard->loop, yard->reaper, &yard->config, &yard->paths, YARD_OOM_SCORE, on_ready, yard });
    run_until(yard->loop, yard->is_ready || yard->is_refused);
    return yard->is_ready;
}

/* Only what the kernel says at the first step is the machine's doing. A later fault is ours. */
void yard_open(struct yard *yard)
{
    if (yard_try_open(yard))
        return;
    if (!strstr(yard->err.message, "create a user namespace") &&
        !strstr(yard->err.message, "sandbox.level is landlock"))
        fail_msg("%s", yard->err.message);
    print_message("%s\n", yard->err.message);
    skip();
}

static void on_network(void *arg, const struct pod_network *network)
{
    struct yard *yard = arg;

    yard->network = *network;
}

static void on_end(void *arg, const struct error *err)
{
    struct yard *yard = arg;

    assert_false(yard->has_ended);
    yard->has_ended = true;
    yard->has_failed = err != NULL;
    if (err)
        yard->err = *err;
}

void yard_start_pod(struct yard *yard)
{
    static const struct pod_events events = { on_network, on_end };
    struct error err;

    if (!yard->sandbox)
        yard_open(yard);
    free_pod(yard);
    assert_int_equal(ftruncate(yard->spec.log_fd, 0), 0);
    assert_ok(pod_start(yard->sandbox, &yard->spec, &events, yard, &yard->pod, &err));
}

void yard_end_pod(struct yard *yard, int64_t grace_ms)
{
    pod_stop(yard->pod, grace_ms);
    run_until(yard->loop, yard->has_ended);
    if (yard->has_failed)
        fail_msg("%s", yard->err.message);
}

static void on_program_exit(void *arg, const struct process_exit *exit)
{
    struct outcome *outcome = arg;

    assert_false(outcome->has_ended);
    outcome->has_ended = true;
    outcome->exit = *exit;
}

struct outcome *yard_start_program(struct yard *yard, struct program_spec spec)
{
    AUTO(json_release) json_t *variables = test_json("{'PATH':'/usr/bin:/bin'}");

    if (!yard->pod)
        yard_start_pod(yard);
    while (yard->outcome_count > 0 && yard->outcomes[yard->outcome_count - 1].has_ended)
        program_free(yard->outcomes[--yard->outcome_count].program);
    assert_true(yard->outcome_count < ARRAY_SIZE(yard->outcomes));

    struct outcome *outcome = &yard->outcomes[yard->outcome_count++];
    spec.variables = spec.variables ? spec.variables : variables;
    spec.folder = spec.folder ? spec.folder : yard->spec.home;
    if (spec.fd_count == 0) {
        spec.fds[STDIN_FILENO] = -1;
        spec.fds[STDOUT_FILENO] = spec.fds[STDERR_FILENO] = PROGRAM_LOG_FD;
        spec.fd_count = STDERR_FILENO + 1;
    }
    *outcome = (struct outcome){ program_start(yard->pod, &spec, on_program_exit, outcome) };
    return outcome;
}

PRINTF(2, 0)
static struct outcome *start_script(struct yard *yard, const char *format, va_list arguments)
{
    AUTO(json_release)
    json_t *words = json_pack("[sso]", "sh", "-ec", json_vsprintf(format, arguments));

    return yard_start_program(yard, (struct program_spec){ words });
}

struct outcome *yard_start_script(struct yard *yard, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    struct outcome *outcome = start_script(yard, format, arguments);
    va_end(arguments);
    return outcome;
}

const struct process_exit *yard_await(struct yard *yard, struct outcome *outcome)
{
    run_until(yard->loop, outcome->has_ended || yard->has_ended);
    if (!outcome->has_ended)
        fail_msg("%s", yard->err.message);
    return &outcome->exit;
}

const char *yard_run(struct yard *yard, const char *format, ...)
{
    size_t before = yard->pod ? strlen(yard_log(yard)) : 0;
    va_list arguments;

    va_start(arguments, format);
    struct outcome *outcome = start_script(yard, format, arguments);
    va_end(arguments);
    if (!yard_await(yard, outcome)->succeeded)
        fail_msg("%s: %s: %s", format, outcome->exit.text, yard_log(yard) + before);
    return yard_log(yard) + before;
}

const char *yard_log(struct yard *yard)
{
    struct error err;

    buf_clear(&yard->log);
    assert_ok(fs_read(yard->log_path, SIZE_MAX / 2, &yard->log, &err));
    return buf_text(&yard->log);
}
