/* What holds at every level. */
#include "supervisor/sandbox/pod.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "runtime/base/alloc.h"
#include "runtime/base/fs.h"
#include "runtime/base/text.h"
#include "supervisor/sandbox/internal.h"
#include "supervisor/sandbox/pod_log.h"
#include "tests/support/files.h"
#include "tests/support/yard.h"

/* Each of these holds the lock on the file "alive", which is free only when all are gone. */
#define STRAGGLERS \
    "exec 9>alive; flock 9; trap '' TERM; " YARD_DAEMON "setsid sleep 100 & echo up; wait"

static enum sandbox_level level;

static int set_up(void **state)
{
    *state = yard_new(level);
    return 0;
}

static int tear_down(void **state)
{
    yard_free(*state);
    return 0;
}

static bool is_empty(const struct yard *yard)
{
    AUTO(memory_release) char *path = xasprintf("%s/alive", yard->home);
    AUTO(fd_release) int fd = open(path, O_RDONLY | O_CLOEXEC);

    assert_true(fd >= 0);
    return flock(fd, LOCK_EX | LOCK_NB) == 0;
}

static struct outcome *start_stragglers(struct yard *yard)
{
    yard_start_pod(yard);

    struct outcome *outcome = yard_start_script(yard, STRAGGLERS);
    run_until(yard->loop, strstr(yard_log(yard), "up"));
    assert_false(is_empty(yard));
    return outcome;
}

static const char *run_words(struct yard *yard, const char *text, const char *folder)
{
    AUTO(json_release) json_t *words = test_json("%s", text);

    return yard_await(yard,
                      yard_start_program(yard, (struct program_spec){ words, .folder = folder }))
        ->text;
}

static pid_t keeper_of(const struct yard *yard)
{
    pid_t warden = process_id(yard->sandbox->warden);
    AUTO(memory_release) char *path = xasprintf("/proc/%d/task/%d/children", warden, warden);
    AUTO(buf_release) struct buf text = { 0 };
    struct error err;
    pid_t last = 0;

    assert_ok(fs_read(path, 4096, &text, &err));
    for (char *at = buf_text(&text); *at > ' '; at++)
        last = (pid_t)strtol(at, &at, 10);
    assert_true(last > 0);
    return last;
}

static void a_program_gets_what_it_is_given_and_nothing_else(void **state)
{
    struct yard *yard = *state;
    AUTO(json_release) json_t *words = test_json("['/usr/bin/env']");
    AUTO(json_release) json_t *variables = test_json("{'A':'b c','EMPTY':''}");

    yard_await(yard, yard_start_program(yard, (struct program_spec){ words, variables }));
    assert_string_equal(yard_log(yard), "A=b c\nEMPTY=\n");
    assert_string_equal(yard_run(yard, "cd /proc/self/fd; echo *"), "0 1 2 3\n"); /* 3 lists them */
    assert_string_equal(
        yard_run(
            yard,
            "exec grep -E '^(Sig(Blk|Ign)|Cap(Prm|Eff)|NoNewPrivs|Seccomp):' /proc/self/status"),
        "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\nCapPrm:\t0000000000000000\n"
        "CapEff:\t0000000000000000\nNoNewPrivs:\t1\nSeccomp:\t2\n");
    assert_string_equal(yard_run(yard, "exec cat /proc/self/oom_score_adj"), "700\n");
    put_file(yard->inputs, "table", "rows\n");
    assert_string_equal(yard_run(yard, "cp %s/table copy; cat copy >>/dev/stdout", yard->inputs),
                        "rows\n");
    assert_true(has_file(yard->home, "copy"));
    yard_end_pod(yard, 0);
}

static void every_end_of_a_program_is_explained(void **state)
{
    struct yard *yard = *state;
    AUTO(memory_release) char *deep = xasprintf("%s/a/b", yard->home);

    assert_string_equal(run_words(yard, "['sh','-c','exit 3']", NULL), "exited with status 3");
    assert_string_equal(run_words(yard, "['sh','-c','kill -9 $$']", NULL), "was killed by SIGKILL");
    assert_contains(run_words(yard, "['nonesuch']", NULL),
                    "could not start: command \"nonesuch\" is not found in PATH (/usr/bin:/bin)");
    assert_contains(run_words(yard, "['/no/such']", NULL), "command /no/such: No such file");
    assert_contains(run_words(yard, "['/usr']", NULL), "command /usr is not an executable file");
    assert_contains(run_words(yard, "['true']", "/usr/no/such"),
                    "enter /usr/no/such: No such file");
    assert_string_equal(run_words(yard, "['cp','/usr/bin/true','t']", deep),
                        "exited with status 0");
    assert_string_equal(run_words(yard, "['./t']", deep), "exited with status 0");
}

static void our_own_executable_runs_with_its_descriptors(void **state)
{
    struct yard *yard = *state;
    AUTO(json_release) json_t *words = json_pack("[ss]", PROCESS_SELF, "echo");
    char answer[8] = "";
    int ends[2];

    yard->spec = (struct pod_spec){ .name = "psi", .log_fd = yard->spec.log_fd };
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);

    struct outcome *outcome = yard_start_program(
        yard,
        (struct program_spec){ words, .folder = "/",
                               .fds = { -1, -1, PROGRAM_LOG_FD, -1, -1, ends[1] }, .fd_count = 6 });
    close(ends[1]);
    assert_string_equal(yard_await(yard, outcome)->text, "exited with status 0");
    assert_int_equal(fd_read_all(ends[0], answer, sizeof answer), 4); /* nobody else holds it */
    assert_string_equal(answer, "self");
    assert_int_equal(yard->network.gateway_fd, -1);
    assert_null(pod_proxy_url(yard->pod));
    close(ends[0]);
}

static void a_large_file_arrives_in_the_home(void **state)
{
    struct yard *yard = *state;
    AUTO(memory_release) char *path = xasprintf("%s/certs/key", yard->home);
    AUTO(json_release) json_t *files = json_pack("{so}", path, json_sprintf("%1000000d", 1));
    AUTO(json_release) json_t *words = test_json("['wc','-c','certs/key']");

    for (int run = 0; run < 2; run++)
        yard_await(yard, yard_start_program(yard, (struct program_spec){ words, .files = files }));
    assert_string_equal(yard_log(yard), "1000000 certs/key\n1000000 certs/key\n");
}

static void a_stop_asks_first_and_leaves_nothing(void **state)
{
    struct yard *yard = *state;
    struct outcome *stubborn = start_stragglers(yard);
    struct outcome *polite =
        yard_start_script(yard, "trap 'echo bye; exit 0' TERM; sleep 100 & echo ready; wait");

    run_until(yard->loop, strstr(yard_log(yard), "ready"));
    pod_stop(yard->pod, HOUR_MS);
    assert_true(yard_await(yard, polite)->succeeded);
    assert_false(stubborn->has_ended);

    struct outcome *late = yard_start_script(yard, "echo late");
    yard_end_pod(yard, 10);
    assert_true(is_empty(yard));
    assert_int_equal(stubborn->exit.signal, SIGKILL);
    assert_true(late->has_ended && !late->exit.succeeded);
    assert_string_equal(yard_log(yard), "up\nready\nbye\n");
}

static void teardown_needs_no_loop(void **state)
{
    struct yard *yard = *state;
    struct outcome *outcome = start_stragglers(yard);

    pod_stop(yard->pod, 10);
    pod_await(yard->pod);
    assert_true(is_empty(yard));
    loop_step(yard->loop, 0);
    assert_false(outcome->has_ended || yard->has_ended);

    start_stragglers(yard);
    assert_true(yard_try_open(yard)); /* which frees the pod and the sandbox */
    assert_true(is_empty(yard));
}

static void a_pod_ends_with_its_keeper_or_its_warden(void **state)
{
    struct yard *yard = *state;

    start_stragglers(yard);
    kill(keeper_of(yard), SIGKILL);
    run_until(yard->loop, yard->has_failed);
    assert_contains(yard->err.message, "the keeper of its sandbox was killed");
    assert_true(is_empty(yard));

    start_stragglers(yard);

    pid_t first = process_id(yard->sandbox->warden);
    kill(first, SIGKILL);
    run_until(yard->loop, yard->has_failed);
    assert_contains(yard->err.message, "lost with the warden");
    assert_true(is_empty(yard));
    run_until(yard->loop, yard->sandbox->warden && process_id(yard->sandbox->warden) != first);
    yard_start_pod(yard);
    assert_string_equal(yard_run(yard, "echo again"), "again\n");
}

static void a_frozen_keeper_does_not_keep_a_pod_alive(void **state)
{
    struct yard *yard = *state;
    struct outcome *outcome = start_stragglers(yard);

    kill(keeper_of(yard), SIGSTOP);
    pod_stop(yard->pod, 0);
    timer_start(&yard->pod->overdue, 0);
    run_until(yard->loop, yard->has_ended);
    assert_true(outcome->has_ended && !yard->has_failed && is_empty(yard));
}

static void a_killed_node_takes_its_pods_along(void **state)
{
    struct yard *yard = *state;

    yard_open(yard); /* or skip */
    sandbox_free(MOVE(yard->sandbox));

    pid_t node = fork();
    if (node == 0) {
        reaper_free(yard->reaper);
        yard->loop = test_loop();
        yard->reaper = reaper_new(yard->loop);
        start_stragglers(yard);
        kill(getpid(), SIGKILL);
    }
    assert_int_equal(waitpid(node, NULL, 0), node);
    assert_string_equal(yard_log(yard), "up\n");
    run_until(yard->loop, is_empty(yard));
}

static void a_full_log_keeps_its_start_and_its_end(void **state)
{
    struct yard *yard = *state;

    yard_run(yard, "echo first; head -c 3000000 /dev/zero | tr '\\0' x; echo last");
    yard_end_pod(yard, 0);

    const char *log = yard_log(yard), *note = strstr(log, "\nsotto: ");
    AUTO(memory_release)
    char *count =
        xasprintf("sotto: %d bytes were left out", 3000011 - (1 << 20) - POD_LOG_TAIL_BYTES);
    assert_true(text_starts_with(log, "first\nxxx"));
    assert_int_equal(note - log, 1 << 20);
    assert_contains(note, count);
    assert_int_equal(strlen(strchr(note + 1, '\n') + 1), POD_LOG_TAIL_BYTES);
    assert_string_equal(log + strlen(log) - 6, "xlast\n");
}

struct dialled {
    bool is_done;
    int fd;
    enum error_code code;
};

static void on_dialled(void *arg, int fd, const struct error *err)
{
    *(struct dialled *)arg = (struct dialled){ true, fd, err ? err->code : ERROR_FAILED };
}

static int dial(struct yard *yard, int port)
{
    struct dialled dialled = { 0 };

    pod_dial_start(yard->pod, port, on_dialled, &dialled);
    run_until(yard->loop, dialled.is_done);
    assert_true(dialled.fd >= 0 || dialled.code == ERROR_UNAVAILABLE);
    return dialled.fd;
}

static void the_node_and_the_pod_reach_each_other(void **state)
{
    struct yard *yard = *state;
    AUTO(fd_release) int caller = -1;
    char word[8] = "";

    yard->spec.ports = (int[]){ 20000, 20001 };
    yard->spec.port_count = 2;
    yard_start_pod(yard);
    pod_dial_cancel(pod_dial_start(yard->pod, pod_port(yard->pod, 0), on_dialled, NULL));
    assert_int_equal(dial(yard, pod_port(yard->pod, 1)), -1);

    const char *proxy = pod_proxy_url(yard->pod);
    assert_int_equal(proxy == NULL, level == SANDBOX_NAMESPACES);
    assert_int_not_equal(pod_port(yard->pod, 0), pod_port(yard->pod, 1));
    struct outcome *server = yard_start_script(
        yard,
        "exec python3 -c \"import socket; s = socket.socket(); s.bind(('127.0.0.1', %d)); "
        "s.listen()\n"
        "socket.create_connection(('127.0.0.1', %s)).send(b'out'); print('up', flush=True)\n"
        "s.accept()[0].send(b'in')\"",
        pod_port(yard->pod, 1), proxy ? strrchr(proxy, ':') + 1 : "80");
    run_until(yard->loop, *yard_log(yard));
    assert_contains(yard_log(yard), "up");

    AUTO(fd_release) int fd = dial(yard, pod_port(yard->pod, 1));
    assert_true(yard_await(yard, server)->succeeded);
    run_until(yard->loop, read(fd, word, sizeof word) > 0);
    assert_string_equal(word, "in");
    run_until(yard->loop, (caller = accept(yard->network.gateway_fd, NULL, NULL)) >= 0);
    assert_int_equal(read(caller, word, sizeof word), 3);
    assert_string_equal(word, "out");
    if (proxy) /* it listens, but is not the pod's */
        assert_int_equal(dial(yard, yard->pod->share.gateway_port), -1);
    yard_end_pod(yard, 0);
    assert_int_equal(dial(yard, pod_port(yard->pod, 1)), -1);
}

static void a_dial_may_fail_for_lack_of_descriptors_and_the_pod_goes_on(void **state)
{
    struct yard *yard = *state;
    struct rlimit usual;

    yard->spec.ports = (int[]){ 20000 };
    yard->spec.port_count = 1;
    yard_start_pod(yard);
    yard_start_script(yard,
                      "exec python3 -c \"import socket, time; s = socket.socket()\n"
                      "s.bind(('%s', %d)); s.listen(); print('up', flush=True); time.sleep(100)\"",
                      level == SANDBOX_NAMESPACES ? "10.88.1.1" : "127.0.0.1",
                      pod_port(yard->pod, 0));
    run_until(yard->loop, strstr(yard_log(yard), "up") && yard->network.gateway_fd >= 0);
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 3, usual.rlim_max }), 0);

    int starved = dial(yard, pod_port(yard->pod, 0));
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual), 0);
    assert_int_equal(starved, -1);

    AUTO(fd_release) int fd = dial(yard, pod_port(yard->pod, 0));
    assert_true(fd >= 0);
}

static void count_refusal(void *arg, const struct process_exit *exit)
{
    assert_contains(exit->text, "could not start: the replica already runs 64 programs");
    ++*(int *)arg;
}

static void a_pod_runs_only_so_many_programs(void **state)
{
    struct yard *yard = *state;
    AUTO(json_release) json_t *words = test_json("['/bin/sleep','100']");
    struct program *programs[POD_MAX_PROGRAMS + 1];
    int refusals = 0;

    yard_start_pod(yard);
    for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
        programs[i] =
            program_start(yard->pod, &(struct program_spec){ words }, count_refusal, &refusals);
    run_until(yard->loop, refusals == 1);
    for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
        program_free(programs[i]);
    yard_end_pod(yard, HOUR_MS); /* those that were freed have been killed */
}

static void too_much_memory_ends_the_pod(void **state)
{
    struct yard *yard = *state;

    yard->spec.limits.memory_bytes = 32 << 20;
    yard_start_script(yard,
                      "exec python3 -c \"import time; x = b'x' * (48 << 20); time.sleep(100)\"");
    run_until(yard->loop, yard->has_failed);
    assert_int_equal(yard->err.code, ERROR_LIMIT);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        CASE(a_program_gets_what_it_is_given_and_nothing_else),
        CASE(every_end_of_a_program_is_explained),
        CASE(our_own_executable_runs_with_its_descriptors),
        CASE(a_large_file_arrives_in_the_home),
        CASE(a_stop_asks_first_and_leaves_nothing),
        CASE(teardown_needs_no_loop),
        CASE(a_pod_ends_with_its_keeper_or_its_warden),
        CASE(a_frozen_keeper_does_not_keep_a_pod_alive),
        CASE(a_killed_node_takes_its_pods_along),
        CASE(a_full_log_keeps_its_start_and_its_end),
        CASE(the_node_and_the_pod_reach_each_other),
        CASE(a_dial_may_fail_for_lack_of_descriptors_and_the_pod_goes_on),
        CASE(a_pod_runs_only_so_many_programs),
        CASE(too_much_memory_ends_the_pod),
    };
    int failures = 0;

    yard_dispatch(argc, argv);
    if (argc == 2 && text_equal(argv[1], "echo"))
        return write(5, "self", 4) != 4;
    for (level = SANDBOX_NONE; level <= SANDBOX_NAMESPACES; level++)
        failures += cmocka_run_group_tests_name(sandbox_level_name(level), tests, NULL, NULL);
    return failures;
}
