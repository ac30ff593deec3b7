/*
 * The pod is this file's own: its ports are those of loopback, and its programs end as the test
 * says. Periods of 0, which no app can have, let many tries pass at once.
 */
#include "modules/agent/prober.h"

#include <sys/socket.h>

#include "modules/agent/grpc_health.h"
#include "runtime/base/alloc.h"
#include "runtime/base/text.h"
#include "tests/support/proxy.h"

#define NEVER 3600
#define SERVING "\0\0\0\0\2\x08\x01"

struct pod {
    struct proxy *proxy;
    struct loop *loop;
    json_t *container, *ports;
    struct program_spec launch;
    struct prober *prober;
    struct program *program; /* the one that runs */
    size_t dials, reports, requests;
    char command[32], why[256];
    bool is_ready, is_dead;
    int64_t grace_ms;
};

struct program {
    struct pod *pod;
    process_exit_fn *on_exit;
    void *arg;
};

struct pod_dial *pod_dial_start(struct pod *pod, int port, dial_done_fn *done, void *arg)
{
    pod->dials++;
    return (struct pod_dial *)dial_start(pod->loop, &(struct address){ "127.0.0.1", port }, done,
                                         arg);
}

void pod_dial_cancel(struct pod_dial *dial)
{
    dial_cancel((struct dial *)dial);
}

struct program *program_start(struct pod *pod, const struct program_spec *spec,
                              process_exit_fn *on_exit, void *arg)
{
    assert_null(pod->program);
    assert_string_equal(spec->folder, "/home");
    assert_int_equal(spec->fds[STDOUT_FILENO], -1);
    text_copy(pod->command, sizeof pod->command, json_string_value(json_array_get(spec->words, 0)));
    pod->program = NEW(struct program);
    *pod->program = (struct program){ pod, on_exit, arg };
    return pod->program;
}

void program_free(struct program *program)
{
    if (program)
        program->pod->program = NULL;
    free(program);
}

static void on_readiness(void *arg, const char *why)
{
    struct pod *pod = arg;

    pod->reports++;
    pod->is_ready = !why;
    text_copy(pod->why, sizeof pod->why, why ? why : "");
}

static void on_dead(void *arg, const char *why, int64_t grace_ms)
{
    struct pod *pod = arg;

    prober_free(MOVE(pod->prober));
    pod->is_dead = true;
    pod->grace_ms = grace_ms;
    text_copy(pod->why, sizeof pod->why, why);
}

static int set_up(void **state)
{
    struct pod *pod = *state = NEW(struct pod);

    pod->proxy = proxy_new(false, false);
    pod->loop = pod->proxy->loop;
    pod->container = json_object();
    pod->ports = json_pack("{si}", "web", pod->proxy->backend_port);
    pod->launch =
        (struct program_spec){ .folder = "/home", .fds = { -1, PROGRAM_LOG_FD }, .fd_count = 2 };
    return 0;
}

static int tear_down(void **state)
{
    struct pod *pod = *state;

    prober_free(pod->prober);
    assert_null(pod->program);
    proxy_free(pod->proxy);
    json_decref(pod->container);
    json_decref(pod->ports);
    free(pod);
    return 0;
}

static json_t *define(struct pod *pod, const char *key, const char *action, int period_s,
                      int threshold)
{
    json_t *probe = test_json("{%s, 'period_seconds': %d, 'failure_threshold': %d,"
                              " 'success_threshold': 1, 'timeout_seconds': %d,"
                              " 'termination_grace_period_seconds': 7}",
                              action, period_s, threshold, NEVER);

    json_object_set_new(pod->container, key, probe);
    return probe;
}

static void start(struct pod *pod)
{
    prober_free(pod->prober);
    pod->is_ready = pod->is_dead = false;
    pod->reports = 0;
    pod->prober = prober_new(&(struct prober_spec){ pod->loop, pod, pod->container, pod->ports,
                                                    &pod->launch, on_readiness, on_dead, pod });
}

/* Ends a run of the command for each letter: "y" with success, and "n" without. */
static void exit_commands(struct pod *pod, const char *command, const char *results)
{
    for (; *results; results++) {
        run_until(pod->loop, pod->program);
        assert_string_equal(pod->command, command);
        pod->program->on_exit(
            pod->program->arg,
            &(struct process_exit){ .succeeded = *results == 'y', .text = "exited with status 3" });
        loop_step(pod->loop, 0);
    }
}

static struct party *next_request(struct pod *pod)
{
    struct party *served = proxy_served(pod->proxy, pod->requests++);

    run_until(pod->loop, served->has_ended);
    return served;
}

static void with_no_probe_it_is_ready_at_once(void **state)
{
    struct pod *pod = *state;

    start(pod);
    assert_false(pod->is_ready);
    loop_step(pod->loop, 0);
    assert_true(pod->is_ready);
}

static void readiness_follows_runs_of_results(void **state)
{
    struct pod *pod = *state;

    json_set_int(define(pod, "readiness_probe", "'exec': {'command': ['ready']}", 0, 3),
                 "success_threshold", 2);
    start(pod);
    exit_commands(pod, "ready", "yny");
    assert_int_equal(pod->reports, 0);
    exit_commands(pod, "ready", "yynnynn");
    assert_true(pod->is_ready);
    exit_commands(pod, "ready", "nnny");
    assert_string_equal(pod->why, "its readiness probe failed: its command exited with status 3");
    exit_commands(pod, "ready", "y");
    assert_true(pod->is_ready);
    assert_int_equal(pod->reports, 3);
}

static void startup_holds_back_the_others_and_liveness_ends_the_run(void **state)
{
    struct pod *pod = *state;

    define(pod, "startup_probe", "'exec': {'command': ['started']}", 0, 3);
    define(pod, "liveness_probe", "'exec': {'command': ['alive']}", 0, 2);
    start(pod);
    exit_commands(pod, "started", "nn");
    assert_false(pod->is_ready);
    exit_commands(pod, "started", "y");
    assert_true(pod->is_ready);
    exit_commands(pod, "alive", "nyn");
    assert_false(pod->is_dead);
    exit_commands(pod, "alive", "n");
    assert_true(pod->is_dead);
    assert_contains(pod->why, "its liveness probe failed");
    assert_int_equal(pod->grace_ms, 7000);

    start(pod);
    exit_commands(pod, "started", "nnn");
    assert_true(pod->is_dead);
    assert_contains(pod->why, "its startup probe failed");
}

static void a_command_waits_for_its_delay_and_is_killed_at_its_timeout(void **state)
{
    struct pod *pod = *state;
    json_t *probe = define(pod, "liveness_probe", "'exec': {'command': ['hang']}", NEVER, 1);
    int64_t began_ms = clock_monotonic_ms();

    json_set_int(probe, "initial_delay_seconds", 1);
    json_set_int(probe, "timeout_seconds", 1);
    start(pod);
    run_until(pod->loop, pod->program);
    assert_true(clock_monotonic_ms() - began_ms >= SECOND_MS - 10);
    run_until(pod->loop, pod->is_dead);
    assert_contains(pod->why, "no result within 1 s");
    assert_null(pod->program);
}

static void a_port_that_opens_late_is_found_within_the_period(void **state)
{
    struct pod *pod = *state;
    int fd = pod->proxy->backend_fd;
    struct sockaddr_storage address;
    socklen_t length = sizeof address;

    /* Bound and not listening, so that nobody else takes the port meanwhile. */
    getsockname(fd, (struct sockaddr *)&address, &length);
    shutdown(fd, SHUT_RDWR);
    assert_int_equal(bind(fd, (struct sockaddr *)&address, length), 0);
    define(pod, "startup_probe", "'tcp_socket': {'port': 'web'}", NEVER, 2);
    start(pod);
    run_until(pod->loop, pod->dials >= 5);
    assert_false(pod->is_dead || pod->is_ready);
    assert_int_equal(listen(fd, 1), 0);
    run_until(pod->loop, pod->is_ready);
}

static void a_command_gets_no_extra_tries(void **state)
{
    struct pod *pod = *state;

    define(pod, "readiness_probe", "'exec': {'command': ['ready']}", 1, 3);
    start(pod);

    int64_t began_ms = clock_monotonic_ms();
    exit_commands(pod, "ready", "ny");
    assert_true(clock_monotonic_ms() - began_ms >= SECOND_MS - 10);
}

static void redirect(struct party *served, const char *location)
{
    AUTO(http_head_release) struct http_head head = { .status = 302, .is_last = true };

    http_fields_add(&head.fields, "location", location);
    leg_respond(served->leg, &head);
}

static void an_http_probe_sends_its_fields_and_follows_redirects_that_stay(void **state)
{
    struct pod *pod = *state;

    proxy_serve(pod->proxy);
    define(pod, "readiness_probe",
           "'http_get': {'port': 'web', 'path': '/ready?x', 'http_headers': ["
           "{'name': 'Host', 'value': 'engine'}, {'name': 'Accept', 'value': ''},"
           "{'name': 'X-Why', 'value': 'probe'}]}",
           0, 1);
    start(pod);

    struct party *served = next_request(pod);
    const struct http_head *request = leg_request(served->leg);
    assert_string_equal(request->method, "GET");
    assert_string_equal(request->path, "/ready?x");
    assert_string_equal(request->authority, "engine");
    assert_string_equal(http_fields_get(&request->fields, "x-why"), "probe");
    assert_contains(http_fields_get(&request->fields, "user-agent"), "kube-probe/");
    assert_null(http_fields_get(&request->fields, "accept"));
    redirect(served, "http://engine/moved");
    served = next_request(pod);
    assert_string_equal(leg_request(served->leg)->path, "/moved");
    leg_answer(MOVE(served->leg), 500, "");
    run_until(pod->loop, pod->reports == 1);
    assert_contains(pod->why, "HTTP status 500");

    redirect(next_request(pod), "//elsewhere/");
    run_until(pod->loop, pod->is_ready);
    for (size_t i = 0; i <= 10; i++)
        redirect(next_request(pod), "/again");
    run_until(pod->loop, !pod->is_ready);
    assert_contains(pod->why, "redirected more than 10 times");
}

static void a_grpc_probe_asks_for_its_service_and_wants_serving(void **state)
{
    static const char asked[] = "\0\0\0\0\5\x0a\3sum";
    static const struct {
        const char *bytes;
        size_t length;
        const char *status, *why;
    } cases[] = {
        { SERVING, 7, "0", NULL },
        { "\0\0\0\0\x0b\x12\1x\x1d....\x08\x81\0", 16, "0", NULL },
        { "\0\0\0\0\2\x08\x02", 7, "0", "its health is NOT_SERVING" },
        { "\0\0\0\0\0", 5, "0", "its health is UNKNOWN" },
        { SERVING, 7, "5", "gRPC status 5" },
        { SERVING, 7, NULL, "no grpc-status" },
        { SERVING, 6, "0", "not one HealthCheckResponse" },
        { "\1\0\0\0\2\x08\x01", 7, "0", "not one HealthCheckResponse" },
        { "\0\0\0\0\4\x08\x01\x12\x7f", 9, "0", "not one HealthCheckResponse" },
        { NULL, 0, NULL, "has no grpc.health.v1.Health service" },
    };
    struct pod *pod = *state;

    proxy_serve(pod->proxy);
    define(pod, "startup_probe", "'grpc': {'port': 'web', 'service': 'sum'}", NEVER, 1);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(http_fields_release) struct http_fields trailers = { 0 };

        start(pod);

        struct party *served = next_request(pod);
        assert_string_equal(leg_request(served->leg)->path, "/grpc.health.v1.Health/Check");
        assert_int_equal(served->body.length, sizeof asked - 1);
        assert_memory_equal(buf_data(&served->body), asked, sizeof asked - 1);
        http_fields_set(&trailers, "grpc-status", cases[i].status);
        if (cases[i].bytes) {
            leg_respond(served->leg, &(struct http_head){ .status = 200 });
            leg_write(served->leg, cases[i].bytes, cases[i].length);
            leg_end(served->leg, &trailers);
        } else {
            leg_answer(MOVE(served->leg), 404, "");
        }
        run_until(pod->loop, pod->is_ready || pod->is_dead);
        assert_int_equal(pod->is_ready, !cases[i].why);
        assert_contains(pod->why, cases[i].why ? cases[i].why : "");
    }
}

static void no_health_answer_is_read_past_its_end(UNUSED void **state)
{
    AUTO(http_fields_release) struct http_fields trailers = { 0 };
    uint64_t seed = 1;
    size_t passed = 0;

    http_fields_add(&trailers, "grpc-status", "0");
    for (size_t round = 0; round < 20000; round++) {
        static const uint8_t likely[] = { 0x08, 0x01, 0x12, 0x09, 0x15, 0x00, 0x81, 0xff };
        size_t length = 5 + test_random(&seed, 14);
        AUTO(buf_release) struct buf answer = { xcalloc(length, 1), length, 0, length };
        struct error err;

        answer.memory[4] = (uint8_t)(length - 5);
        for (size_t i = 5; i < length; i++)
            answer.memory[i] = likely[test_random(&seed, sizeof likely)];
        if (grpc_health_judge(&answer, &trailers, &err) == 0) {
            assert_non_null(memchr(answer.memory + 5, 0x08, length - 5));
            passed++;
        }
    }
    assert_true(passed > 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(with_no_probe_it_is_ready_at_once),
        TEST(readiness_follows_runs_of_results),
        TEST(startup_holds_back_the_others_and_liveness_ends_the_run),
        TEST(a_command_waits_for_its_delay_and_is_killed_at_its_timeout),
        TEST(a_port_that_opens_late_is_found_within_the_period),
        TEST(a_command_gets_no_extra_tries),
        TEST(an_http_probe_sends_its_fields_and_follows_redirects_that_stay),
        TEST(a_grpc_probe_asks_for_its_service_and_wants_serving),
        cmocka_unit_test(no_health_answer_is_read_past_its_end),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
