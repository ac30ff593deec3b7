#include "supervisor/sandbox/offspring.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "supervisor/sandbox/kin.h"
#include "tests/support/test.h"

#define PATIENCE_S (TEST_PATIENCE_MS / 1000)
#define GENERATIONS 3

enum outcome {
    AS_WANTED,
    BROKEN,
    CANNOT_TRACE
};

/* A line of processes, each in its own session. The last traces the first, and never waits. */
static pid_t start_line(long options, bool *traces)
{
    int ready[2];
    pid_t child = pipe(ready) == 0 ? fork() : -1;

    if (child != 0)
        return child > 0 && read(ready[0], traces, sizeof *traces) > 0 ? child : -1;

    pid_t first = getpid();
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    for (int generation = 0; setsid() > 0 && generation < GENERATIONS && fork() == 0;) {
        if (++generation == GENERATIONS) {
            *traces = ptrace(PTRACE_SEIZE, first, NULL, options) == 0;
            assert_int_equal(write(ready[1], traces, sizeof *traces), sizeof *traces);
        }
    }
    sleep(2 * PATIENCE_S);
    _exit(0);
}

static bool is_spared(void *spared, pid_t child)
{
    return child == *(pid_t *)spared;
}

static bool count(void *total, pid_t process UNUSED, const pid_t *threads UNUSED,
                  size_t thread_count UNUSED)
{
    ++*(int *)total;
    return true;
}

static enum outcome keep(long options)
{
    struct error err;
    bool traces = false;
    int left = 0;

    alarm(PATIENCE_S);
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    pid_t spared = start_line(options, &traces);
    if (spared < 0 || start_line(options, &traces) < 0)
        return BROKEN;
    offspring_end_others(is_spared, &spared);
    kin_visit(count, &left, &err);
    offspring_end();
    if (left != 1 + GENERATIONS || waitpid(-1, NULL, WNOHANG | __WALL) >= 0)
        return BROKEN;
    return traces ? AS_WANTED : CANNOT_TRACE;
}

static void assert_lines_end(long options)
{
    pid_t keeper = fork();
    int status;

    if (keeper == 0)
        _exit(keep(options));
    assert_int_equal(waitpid(keeper, &status, 0), keeper);
    if (status == W_EXITCODE(CANNOT_TRACE, 0))
        skip();
    assert_int_equal(status, W_EXITCODE(AS_WANTED, 0));
}

static void a_child_that_its_descendant_traces_is_ended_with_it(void **state UNUSED)
{
    assert_lines_end(0);
}

/* The first stops on its way out, and so never hands its children over. */
static void no_generation_waits_for_the_one_before_to_die(void **state UNUSED)
{
    assert_lines_end(PTRACE_O_TRACEEXIT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_child_that_its_descendant_traces_is_ended_with_it),
        cmocka_unit_test(no_generation_waits_for_the_one_before_to_die),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
