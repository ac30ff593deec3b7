#include "supervisor/process.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "runtime/base/alloc.h"
#include "runtime/base/fs.h"
#include "supervisor/launch.h"
#include "tests/support/test.h"

#define STRAY_FD 200
#define FAMILY_SIZE 3
#define GRANDCHILD_SCRIPT "trap '' TERM HUP IO; sleep 600 & echo $!; wait"

struct fixture {
    struct loop *loop;
    struct reaper *reaper;
    struct process *process;
    int pipe_ends[2]; /* the child's stdout */
    struct buf output;
    int exit_count;
    struct process_exit exit;
};

static int set_up(void **state)
{
    struct fixture *f = *state = NEW(struct fixture);

    f->loop = test_loop();
    f->reaper = reaper_new(f->loop);
    assert_int_equal(pipe2(f->pipe_ends, O_CLOEXEC), 0);
    fd_set_nonblocking(f->pipe_ends[0]);
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *f = *state;

    process_free(f->process);
    reaper_free(f->reaper);
    loop_free(f->loop);
    fd_release(&f->pipe_ends[0]);
    fd_release(&f->pipe_ends[1]);
    buf_release(&f->output);
    free(f);
    return 0;
}

static void on_exit_noted(void *arg, const struct process_exit *exit)
{
    struct fixture *f = arg;

    process_free(MOVE(f->process));
    f->exit = *exit;
    f->exit_count++;
}

static struct process_spec spec_for(const struct fixture *f, char *const *argv)
{
    return (struct process_spec){ argv[0], argv, .fds = { -1, f->pipe_ends[1] }, .fd_count = 2,
                                  .oom_score = PROCESS_KEEP_OOM_SCORE };
}

static void start(struct fixture *f, struct process_spec spec)
{
    struct error err;

    f->exit_count = 0;
    buf_clear(&f->output);
    assert_ok(process_spawn(f->reaper, &spec, on_exit_noted, f, &f->process, &err));
}

static void start_shell(struct fixture *f, char *script)
{
    start(f, spec_for(f, (char *[]){ "/bin/sh", "-c", script, NULL }));
}

static const char *output(struct fixture *f)
{
    for (ssize_t count; (count = read(f->pipe_ends[0], buf_reserve(&f->output, 256), 256)) > 0;)
        buf_commit(&f->output, (size_t)count);
    return buf_text(&f->output);
}

static const char *await_line(struct fixture *f)
{
    run_until(f->loop, strchr(output(f), '\n'));
    return output(f);
}

static const char *await_exit(struct fixture *f)
{
    run_until(f->loop, f->exit_count > 0);
    return f->exit.text;
}

/* A zombie is not gone. */
static bool is_gone(long id)
{
    char path[32];

    snprintf(path, sizeof path, "/proc/%ld", id);
    return access(path, F_OK) < 0;
}

static void the_exit_says_how_the_child_ended(void **state)
{
    static const struct {
        char *script;
        struct process_exit exit;
    } cases[] = {
        { "exit 0", { true, 0, 0, "exited with status 0" } },
        { "exit 127", { false, 127, 0, "exited with status 127" } },
        { "kill -KILL $$", { false, -1, SIGKILL, "was killed by SIGKILL" } },
        { "kill -40 $$", { false, -1, 40, "was killed by signal 40" } },
    };
    struct fixture *f = *state;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        start_shell(f, cases[i].script);
        assert_string_equal(await_exit(f), cases[i].exit.text);
        assert_int_equal(f->exit.succeeded, cases[i].exit.succeeded);
        assert_int_equal(f->exit.status, cases[i].exit.status);
        assert_int_equal(f->exit.signal, cases[i].exit.signal);
    }
}

static void a_child_that_cannot_start_says_why(void **state)
{
    struct fixture *f = *state;
    char *argv[] = { "/no/program", NULL };
    struct process_spec spec = spec_for(f, argv);

    start(f, spec);
    assert_string_equal(await_exit(f),
                        "could not start: execute /no/program: No such file or directory");
    spec.folder = "/no/folder";
    start(f, spec);
    assert_contains(await_exit(f), "could not start: enter /no/folder: No such file");
    spec.fds[0] = STRAY_FD;
    start(f, spec);
    assert_contains(await_exit(f), "could not start: pass on its descriptors: Bad file");
    assert_false(f->exit.succeeded);
    assert_int_equal(f->exit.status, -1);
}

static void the_child_gets_its_folder_variables_and_oom_score(void **state)
{
    struct fixture *f = *state;
    char *argv[] = { "/bin/sh", "-c", "read s </proc/self/oom_score_adj; echo $A$HOME $PWD $s",
                     NULL };
    struct process_spec spec = spec_for(f, argv);

    spec.envp = (char *[]){ "A=only", NULL };
    spec.folder = "/proc";
    spec.oom_score = 1000;
    start(f, spec);
    assert_string_equal(await_line(f), "only /proc 1000\n");
}

static void a_score_that_the_kernel_refuses_is_not_fatal(void **state)
{
    struct fixture *f = *state;
    char *argv[] = { "/bin/true", NULL };
    struct process_spec spec = spec_for(f, argv);

    spec.oom_score = 1001;
    start(f, spec);
    assert_string_equal(await_exit(f), "exited with status 0");
}

static void descriptors_land_in_place_even_when_they_swap(void **state)
{
    struct fixture *f = *state;
    char *argv[] = { "/bin/sh", "-c", "x=$(cd /proc/$$/fd; readlink 0 2 7); echo $x >&3", NULL };
    struct process_spec spec = spec_for(f, argv);
    AUTO(fd_release) int saved_stdin = dup(0);
    AUTO(fd_release) int zero = open("/dev/zero", O_RDONLY);

    assert_int_equal(dup2(f->pipe_ends[1], 0), 0);
    memcpy(spec.fds, (int[]){ zero, -1, -1, 0, -1, -1, -1, zero }, sizeof spec.fds);
    spec.fd_count = PROCESS_MAX_FDS;
    start(f, spec);
    dup2(saved_stdin, 0);
    assert_string_equal(await_line(f), "/dev/zero /dev/null /dev/zero\n");
}

static void the_child_inherits_no_descriptor_or_signal_state(void **state)
{
    struct fixture *f = *state;
    AUTO(fd_release) int stray = dup2(f->pipe_ends[1], STRAY_FD);
    sigset_t blocked;

    assert_int_equal(stray, STRAY_FD);
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    signal(SIGPIPE, SIG_IGN);
    start(f, spec_for(f, (char *[]){ PROCESS_SELF, "inspect", NULL }));
    assert_string_equal(await_line(f), "clean\n");
}

static void descriptors_are_closed_on_a_kernel_without_close_range(void **state)
{
    struct fixture *f = *state;

    start(f, spec_for(f, (char *[]){ PROCESS_SELF, "old-kernel", NULL }));
    assert_string_equal(await_line(f), "clean\n");
    assert_string_equal(await_exit(f), "exited with status 0");
}

static void the_rest_of_the_group_goes_with_its_leader(void **state)
{
    struct fixture *f = *state;

    start_shell(f, "sleep 60 & echo $!");
    long straggler = strtol(await_line(f), NULL, 10);
    assert_string_equal(await_exit(f), "exited with status 0");
    run_until(f->loop, is_gone(straggler));
}

static void a_child_dies_with_its_parent_and_the_orphan_is_reaped(void **state)
{
    struct fixture *f = *state;

    start(f, spec_for(f, (char *[]){ PROCESS_SELF, "parent", NULL }));
    long orphan = strtol(await_line(f), NULL, 10);
    assert_int_equal(getpgid((pid_t)orphan), orphan);
    kill(process_id(f->process), SIGKILL);
    run_until(f->loop, is_gone(orphan));
}

static void whole_groups_die_with_a_parent_that_is_killed(void **state)
{
    struct fixture *f = *state;
    long grandchildren[FAMILY_SIZE];

    start(f, spec_for(f, (char *[]){ PROCESS_SELF, "grandparent", NULL }));
    for (size_t i = 0; i < FAMILY_SIZE; i++) {
        char *end;

        grandchildren[i] = strtol(await_line(f), &end, 10);
        buf_consume(&f->output, (size_t)(end + 1 - buf_text(&f->output)));
        assert_false(is_gone(grandchildren[i]));
    }
    kill(process_id(f->process), SIGKILL);
    for (size_t i = 0; i < FAMILY_SIZE; i++)
        run_until(f->loop, is_gone(grandchildren[i]));
}

static void either_end_of_the_lifeline_kills_the_group_despite_a_sibling(void **state)
{
    struct fixture *f = *state;
    struct error err;

    for (size_t end = 0; end < 2; end++) {
        char *argv[] = { "/bin/sh", "-c", GRANDCHILD_SCRIPT, NULL };
        struct process_spec spec = spec_for(f, argv);
        AUTO(launch_release) struct launch launch = { 0 };

        buf_clear(&f->output);
        assert_ok(launch_start(&spec, &launch, &err));
        long grandchild = strtol(await_line(f), NULL, 10);
        start_shell(f, "trap 'exit 5' TERM; echo; while :; do sleep 0.01; done");
        await_line(f);

        fd_release(&launch.lifeline[end]);
        run_until(f->loop, is_gone(grandchild));
        process_stop(f->process, HOUR_MS);
        assert_string_equal(await_exit(f), "exited with status 5");
    }
}

static void the_child_gets_the_descriptor_limit_that_we_started_with(void **state)
{
    struct fixture *f = *state;
    AUTO(memory_release)
    char *script = xasprintf("ulimit -Sn 300; exec /proc/%d/exe raised", (int)getpid());

    start_shell(f, script);
    assert_string_equal(await_line(f), "300\n");
}

static void stopping_lets_even_a_suspended_child_finish(void **state)
{
    struct fixture *f = *state;
    siginfo_t info;

    start_shell(f, "trap 'exit 5' TERM; kill -STOP $$; exit 6");
    assert_int_equal(waitid(P_PID, (id_t)process_id(f->process), &info, WSTOPPED), 0);
    process_stop(f->process, HOUR_MS);
    assert_string_equal(await_exit(f), "exited with status 5");
}

static void a_stubborn_child_is_killed_when_the_shortest_grace_ends(void **state)
{
    static const int64_t graces[][2] = { { 20, HOUR_MS }, { HOUR_MS, 20 }, { HOUR_MS, 0 } };
    struct fixture *f = *state;

    for (size_t i = 0; i < ARRAY_SIZE(graces); i++) {
        start_shell(f, "trap '' TERM; echo; exec sleep 60");
        await_line(f);
        process_stop(f->process, graces[i][0]);
        process_stop(f->process, graces[i][1]);
        assert_string_equal(await_exit(f), "was killed by SIGKILL");
    }
}

static void awaiting_reaps_without_the_loop_or_the_callback(void **state)
{
    static const struct {
        char *script;
        int64_t grace_ms;
    } cases[] = { { "echo; exec sleep 600", HOUR_MS },
                  { "trap '' TERM; echo; exec sleep 600", 20 } };
    struct fixture *f = *state;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        start_shell(f, cases[i].script);
        await_line(f);
        process_stop(f->process, cases[i].grace_ms);
        process_await(f->process);
        assert_true(is_gone(process_id(f->process)));
        loop_step(f->loop, 0);
        assert_int_equal(f->exit_count, 0);
        process_free(MOVE(f->process));
    }
}

static void freeing_a_running_child_kills_it_silently(void **state)
{
    struct fixture *f = *state;

    start_shell(f, "exec sleep 60");
    pid_t id = process_id(f->process);
    process_free(MOVE(f->process));
    run_until(f->loop, is_gone(id));
    assert_int_equal(f->exit_count, 0);
}

/* The parts that this program plays as its own child. */

static int inspect(void)
{
    sigset_t blocked;

    sigprocmask(SIG_BLOCK, NULL, &blocked);
    bool clean = !sigismember(&blocked, SIGUSR1) && signal(SIGPIPE, SIG_DFL) == SIG_DFL;
    for (int fd = 0; fd <= STRAY_FD; fd++)
        clean = clean && (fcntl(fd, F_GETFD) >= 0) == (fd <= STDERR_FILENO);
    puts(clean ? "clean" : "dirty");
    return 0;
}

static void refuse_close_range(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_close_range, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = { ARRAY_SIZE(filter), filter };

    assert_int_equal(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    assert_int_equal(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
}

/* Runs copies of a script with its descriptor limit raised, as a node does, until one ends. */
static int play_node(char *script, size_t count)
{
    char *argv[] = { "/bin/sh", "-c", script, NULL };
    struct rlimit limit;
    void *state;

    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    limit.rlim_cur = limit.rlim_max;
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
    set_up(&state);

    struct process_spec spec = spec_for(state, argv);
    spec.fds[1] = STDOUT_FILENO;
    while (count-- > 0)
        start(state, spec);
    await_exit(state);
    return tear_down(&state);
}

static int play(const char *part)
{
    char *inspector[] = { PROCESS_SELF, "inspect", NULL };
    char *sleeper[] = { "/bin/sh", "-c", "echo $$; exec sleep 60", NULL };
    bool old_kernel = strcmp(part, "old-kernel") == 0;
    void *state;

    if (strcmp(part, "inspect") == 0)
        return inspect();
    if (strcmp(part, "grandparent") == 0)
        return play_node(GRANDCHILD_SCRIPT, FAMILY_SIZE);
    if (strcmp(part, "raised") == 0)
        return play_node("ulimit -Sn", 1);
    if (old_kernel)
        refuse_close_range();
    set_up(&state);
    dup2(STDOUT_FILENO, STRAY_FD);

    struct process_spec spec = spec_for(state, old_kernel ? inspector : sleeper);
    spec.fds[1] = STDOUT_FILENO;
    start(state, spec);
    await_exit(state);
    return tear_down(&state);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        CASE(the_exit_says_how_the_child_ended),
        CASE(a_child_that_cannot_start_says_why),
        CASE(the_child_gets_its_folder_variables_and_oom_score),
        CASE(a_score_that_the_kernel_refuses_is_not_fatal),
        CASE(descriptors_land_in_place_even_when_they_swap),
        CASE(the_child_inherits_no_descriptor_or_signal_state),
        CASE(descriptors_are_closed_on_a_kernel_without_close_range),
        CASE(the_rest_of_the_group_goes_with_its_leader),
        CASE(a_child_dies_with_its_parent_and_the_orphan_is_reaped),
        CASE(whole_groups_die_with_a_parent_that_is_killed),
        CASE(either_end_of_the_lifeline_kills_the_group_despite_a_sibling),
        CASE(the_child_gets_the_descriptor_limit_that_we_started_with),
        CASE(stopping_lets_even_a_suspended_child_finish),
        CASE(a_stubborn_child_is_killed_when_the_shortest_grace_ends),
        CASE(awaiting_reaps_without_the_loop_or_the_callback),
        CASE(freeing_a_running_child_kills_it_silently),
    };

    if (argc > 1)
        return play(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
