/* How a level is chosen, and what the node makes of a warden and of keepers. */
#include "supervisor/sandbox/sandbox.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "runtime/base/alloc.h"
#include "runtime/base/fs.h"
#include "supervisor/sandbox/internal.h"
#include "tests/support/files.h"
#include "tests/support/yard.h"

#define BURST_PODS 40

static int set_up(void **state)
{
    *state = yard_new(SANDBOX_UNSET);
    return 0;
}

static int tear_down(void **state)
{
    yard_free(*state);
    return 0;
}

static const char *refusal(struct yard *yard)
{
    assert_false(yard_try_open(yard));
    return yard->err.message;
}

static void a_path_that_would_be_unsafe_fails_the_start(void **state)
{
    static const char *const cases[][3] = {
        { "missing", NULL, "/missing: No such file" },
        { "nodes/alice/var", NULL, "would show apps the node's own" },
        { "link/var", NULL, "would show apps the node's own" },
        { "drop/sub", "drop", "/drop, which apps may write" },
        { "drop", "drop", "/drop, which apps may write" },
    };
    struct yard *yard = *state;
    AUTO(memory_release) char *link = xasprintf("%s/link", yard->folder);

    put_file(yard->folder, "drop/sub/file", "");
    assert_int_equal(symlink(yard->paths.root, link), 0);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        json_t *lists[] = { yard->config.sandbox_read_only, yard->config.sandbox_writable };

        for (size_t j = 0; j < ARRAY_SIZE(lists); j++) {
            json_array_clear(lists[j]);
            if (cases[i][j])
                json_array_append_new(lists[j], json_sprintf("%s/%s", yard->folder, cases[i][j]));
        }
        assert_contains(refusal(yard), cases[i][2]);
        assert_contains(yard->err.message, "sandbox.readOnly: ");
    }
}

struct runner {
    struct pod *pod;
    struct program *program;
    int *successes;
};

static void on_runner_exit(void *arg, const struct process_exit *exit)
{
    struct runner *runner = arg;

    assert_string_equal(exit->text, "exited with status 0");
    program_free(runner->program);
    pod_stop(runner->pod, 0);
}

static void on_runner_end(void *arg, const struct error *err)
{
    struct runner *runner = arg;

    if (err)
        fail_msg("%s", err->message);
    pod_free(runner->pod);
    ++*runner->successes;
}

static void a_burst_waits_for_a_slow_warden(void **state)
{
    static const struct pod_events events = { .on_end = on_runner_end };
    struct yard *yard = *state;
    AUTO(json_release) json_t *words = test_json("['/bin/true']");
    struct runner runners[BURST_PODS];
    struct error err;
    int successes = 0;

    yard_open(yard);
    yard->spec.has_gateway = false;
    kill(process_id(yard->sandbox->warden), SIGSTOP);
    /* Orders so long that the socket cannot hold them all. */
    AUTO(memory_release) char *home = xasprintf("%s%3000s", yard->home, "");
    for (char *space = home + strlen(yard->home); *space; space++)
        *space = '/';
    yard->spec.home = yard->spec.scratch = home;
    for (struct runner *runner = runners; runner < runners + BURST_PODS; runner++) {
        runner->successes = &successes;
        assert_ok(pod_start(yard->sandbox, &yard->spec, &events, runner, &runner->pod, &err));
        runner->program =
            program_start(runner->pod, &(struct program_spec){ words }, on_runner_exit, runner);
    }
    kill(process_id(yard->sandbox->warden), SIGCONT);
    run_until(yard->loop, successes == BURST_PODS);
}

static void ignore_message(UNUSED void *arg, UNUSED struct message *message)
{
}

static void ignore_close(UNUSED void *arg, UNUSED const struct error *err)
{
}

/* Takes the warden's place, to get hold of the keeper's end of a new pod's socket. */
static int play_keeper(struct yard *yard)
{
    static const struct courier_events events = { ignore_message, ignore_close };
    AUTO(message_release) struct message order = { 0 };
    AUTO(fd_release) int far_fd = -1;
    struct courier *real = yard->sandbox->courier;
    struct error err;
    int near_fd;

    assert_ok(message_socket_pair(&near_fd, &far_fd, &err));
    yard->sandbox->courier = courier_new(yard->loop, near_fd, &events, NULL);
    yard_start_pod(yard);
    courier_free(yard->sandbox->courier);
    yard->sandbox->courier = real;
    assert_int_equal(message_receive(far_fd, true, &order, &err), 1);
    return fd_move(&order.fds[0]);
}

static void a_keeper_that_talks_nonsense_loses_its_pod(void **state)
{
    static const char *const cases[][2] = {
        { "{'is':'exit','id':1}", "made no sense" },
        { "{'is':'charter'}", "made no sense" },
        { "[]", "made no sense" },
        { "{'is':'open','names':0}", "made no sense" },
        { "{'is':'open','gateway':0,'packets':0,'names':0}", "made no sense" },
        { "{'is':'end'}", "was lost" },
        { "{'is':'end','error':'is made too long'}", "read a message" },
    };
    struct yard *yard = *state;
    struct error err;

    yard_open(yard);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(fd_release) int fd = play_keeper(yard);
        AUTO(message_release) struct message message = { test_json("%s", cases[i][0]) };

        if (json_object_get(message.body, "error"))
            json_object_set_new(message.body, "error", json_sprintf("%20000s", ""));
        message_add_fd(&message, open("/", O_RDONLY | O_CLOEXEC));
        assert_ok(message_send(fd, &message, 0, &err));
        run_until(yard->loop, yard->has_failed);
        assert_contains(yard->err.message, cases[i][1]);
        assert_int_equal(yard->network.gateway_fd, -1);
    }
}

/* As a container's profile does, and for good. It is refused if its first argument has `bits`. */
static void forbid(uint32_t call, uint32_t bits)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, bits),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, bits, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };

    assert_int_equal(prctl(PR_SET_NO_NEW_PRIVS, 1UL, 0UL, 0UL, 0UL), 0);
    assert_int_equal(
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ ARRAY_SIZE(code), code }),
        0);
}

static void assert_level(struct yard *yard, const char *level, const char *lack, const char *why)
{
    assert_true(yard_try_open(yard));

    const json_t *protections = sandbox_protections(yard->sandbox);
    assert_string_equal(json_get_text(protections, "level"), level);
    assert_false(json_get_bool(protections, "chosen") || json_get_bool(protections, "images"));
    assert_contains(json_get_text_or(json_object_get(protections, "lacks"), lack, ""), why);
    assert_string_equal(yard_run(yard, "echo runs"), "runs\n");
}

/* This case comes last. */
static void a_lower_level_is_explained_and_can_be_refused(void **state)
{
    struct yard *yard = *state;

    for (enum sandbox_level level = SANDBOX_LANDLOCK; level <= SANDBOX_NAMESPACES; level++) {
        yard->config.sandbox_level = level;
        yard_open(yard);
        assert_true(json_get_bool(sandbox_protections(yard->sandbox), "chosen"));
    }
    forbid(SYS_pivot_root, 0);
    assert_contains(refusal(yard),
                    "sandbox.level is namespaces, which is not available: change the root");
    yard->config.sandbox_level = SANDBOX_UNSET;
    assert_level(yard, "landlock", "namespaces", "change the root: Operation not permitted");
    forbid(SYS_clone, CLONE_NEWUSER);
    assert_level(yard, "landlock", "namespaces",
                 "create a user namespace: Operation not permitted");
    forbid(SYS_landlock_create_ruleset, 0);
    assert_level(yard, "none", "landlock", "Landlock");
    yard->config.sandbox_require = SANDBOX_LANDLOCK;
    assert_contains(refusal(yard), "sandbox.require is landlock, which is not available");
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        CASE(a_path_that_would_be_unsafe_fails_the_start),
        CASE(a_burst_waits_for_a_slow_warden),
        CASE(a_keeper_that_talks_nonsense_loses_its_pod),
        CASE(a_lower_level_is_explained_and_can_be_refused),
    };

    yard_dispatch(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
