/* With the cgroups that this machine lets us make below our own, and with none. */
#include "supervisor/sandbox/budget.h"

#include <glob.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "runtime/base/alloc.h"
#include "runtime/base/cgroup.h"
#include "runtime/base/fs.h"
#include "tests/support/files.h"
#include "tests/support/test.h"

#define MIB (INT64_C(1) << 20)
#define LIMIT (64 * MIB)
#define CHILDREN 12

struct report {
    bool failed;
    struct error err;
    int status;
};

static int with_cgroups(void **state)
{
    *state = budgets_new(CGROUP_MEMBERSHIP, CGROUP_MOUNT, getpid());
    return 0;
}

static int without(void **state)
{
    *state = budgets_new("/nonexistent", CGROUP_MOUNT, getpid());
    return 0;
}

static int tear_down(void **state)
{
    budgets_free(*state);
    return 0;
}

static void need_cgroups(const struct budgets *budgets)
{
    if (budgets_lack(budgets)) {
        print_message("no cgroups: %s\n", budgets_lack(budgets));
        skip();
    }
}

static void keep(struct budget *budget, int (*program)(void), struct report *report)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (budget_open(budget, &report->err) < 0)
        _exit(1);

    pid_t child = budget_fork(budget);
    if (child == 0)
        _exit(setsid() < 0 || budget_enter(budget, &report->err) < 0 ? 255 : program());

    struct pollfd watched[] = { { pidfd_open(child, 0), POLLIN }, { budget_fd(budget), POLLIN } };
    while (!report->failed && !watched[0].revents && poll(watched, 2, TEST_PATIENCE_MS) > 0)
        report->failed = budget_check(budget, &report->err) < 0;
    kill(-child, SIGKILL);
    waitpid(child, &report->status, 0);
    while (wait(NULL) > 0)
        continue;
}

static struct report run(struct budgets *budgets, struct budget_limits limits, int (*program)(void))
{
    struct report *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct budget *budget;
    struct error err;
    int status;

    assert_ok(budget_new(budgets, &limits, &budget, &err));

    pid_t keeper = fork();
    if (keeper == 0) {
        keep(budget, program, shared);
        _exit(0);
    }
    assert_int_equal(waitpid(keeper, &status, 0), keeper);
    budget_free(budget);
    if (status != 0)
        fail_msg("%s", shared->err.message);

    struct report report = *shared;
    munmap(shared, sizeof report);
    return report;
}

static void touch(size_t bytes)
{
    memset(mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, bytes);
}

/* No one of them is past the limit. */
static int hog_together(void)
{
    for (int i = 0; i < 3 && fork() == 0; i++)
        continue;
    touch(LIMIT / 2);
    return pause();
}

/* For long enough to be counted more than once. */
static int share_pages(void)
{
    touch(LIMIT / 4);
    for (int i = 0; i < 8; i++)
        if (fork() == 0)
            pause();
    return poll(NULL, 0, 250);
}

static int fork_until_refused(void)
{
    for (int i = 0; i < CHILDREN; i++) {
        pid_t child = fork();

        if (child < 0)
            return i;
        if (child == 0)
            pause();
    }
    return pause();
}

static int64_t cpu_time_ms(void)
{
    return clock() / (CLOCKS_PER_SEC / 1000);
}

/* At a tenth of a core, this much takes three periods at the least. */
static int finds_itself_throttled(void)
{
    int64_t start_ms = clock_monotonic_ms(), used_ms = cpu_time_ms();

    while (cpu_time_ms() - used_ms < 50)
        continue;
    return cgroup_limit(CGROUP_MEMBERSHIP, CGROUP_MOUNT, CGROUP_CPU_MILLI) == 100 &&
           clock_monotonic_ms() - start_ms >= 200;
}

static int niceness(void)
{
    return getpriority(PRIO_PROCESS, 0);
}

static void check_memory(struct budgets *budgets)
{
    struct budget_limits limits = { .memory_bytes = LIMIT, .processes = 100 };
    struct report report = run(budgets, limits, hog_together);

    assert_true(report.failed);
    assert_int_equal(report.err.code, ERROR_LIMIT);
    assert_contains(report.err.message, "the limit is 64Mi, and the peak was ");
    assert_in_range(strtol(strrchr(report.err.message, ' '), NULL, 10), 60, 160);

    report = run(budgets, limits, share_pages);
    assert_false(report.failed);
    assert_int_equal(report.status, 0);
}

static void a_cgroup_limits_memory(void **state)
{
    need_cgroups(*state);
    check_memory(*state);
}

static void a_census_limits_memory(void **state)
{
    assert_string_equal(budgets_kind(*state), "rlimits");
    check_memory(*state);
}

static void a_cgroup_refuses_one_process_too_many(void **state)
{
    need_cgroups(*state);

    struct report report =
        run(*state, (struct budget_limits){ .processes = 8 }, fork_until_refused);
    assert_false(report.failed);
    assert_int_equal(report.status, W_EXITCODE(7, 0));
}

static void a_census_ends_a_pod_with_too_many_processes(void **state)
{
    struct report report =
        run(*state, (struct budget_limits){ .processes = 8 }, fork_until_refused);

    assert_true(report.failed);
    assert_int_equal(report.err.code, ERROR_REFUSED);
    assert_contains(report.err.message, "sandbox.maxProcesses is 8");
}

static void a_cgroup_limits_cpu(void **state)
{
    need_cgroups(*state);
    assert_int_equal(
        run(*state, (struct budget_limits){ .cpu_milli = 100 }, finds_itself_throttled).status,
        W_EXITCODE(1, 0));
}

static void without_cgroups_a_cpu_limit_lowers_the_priority(void **state)
{
    assert_int_equal(run(*state, (struct budget_limits){ .cpu_milli = 100 }, niceness).status,
                     W_EXITCODE(MAX(niceness(), 10), 0));
}

/* Makes a pod whose process outlives its keeper, and returns that process. */
static pid_t strand(struct budgets *budgets, struct budget **budget)
{
    struct error err;
    int ready[2];

    assert_int_equal(pipe(ready), 0);
    assert_ok(budget_new(budgets, &(struct budget_limits){ .processes = 8 }, budget, &err));

    pid_t stray = fork();
    if (stray == 0) {
        if (budget_open(*budget, &err) < 0 || budget_enter(*budget, &err) < 0)
            _exit(1);
        closefrom(3);
        _exit(pause());
    }
    close(ready[1]);
    assert_int_equal(read(ready[0], &err, 1), 0);
    close(ready[0]);
    return stray;
}

static char *group_of(pid_t process)
{
    AUTO(memory_release) char *membership = xasprintf("/proc/%d/cgroup", process);
    bool unified;

    return cgroup_folder(membership, CGROUP_MOUNT, CGROUP_PIDS, &unified);
}

static void assert_killed(pid_t process, const char *group)
{
    int status;

    assert_int_equal(waitpid(process, &status, 0), process);
    assert_int_equal(status, SIGKILL);
    assert_int_equal(access(group, F_OK), -1);
}

static void a_budget_takes_its_strays_with_it(void **state)
{
    struct budget *budget;

    need_cgroups(*state);

    pid_t stray = strand(*state, &budget);
    AUTO(memory_release) char *group = group_of(stray);
    budgets_free(budgets_new(CGROUP_MEMBERSHIP, CGROUP_MOUNT, getpid()));
    assert_int_equal(access(group, F_OK), 0);
    budget_free(budget);
    assert_killed(stray, group);
}

/* Plain folders stand in for cgroups: without a process, they can be removed in the same way. */
static void only_the_groups_of_dead_nodes_are_swept(void **state UNUSED)
{
    AUTO(test_folder_release) char *mount = test_folder();
    AUTO(memory_release) char *membership = xasprintf("%s/cgroup", mount);
    AUTO(memory_release) char *pattern = xasprintf("%s/pids/own/sotto-*", mount);
    AUTO(memory_release) char *dead = xasprintf("%s/pids/own/sotto-0123456789abcdef/pod-1", mount);
    AUTO(memory_release) char *other = xasprintf("%s/pids/own/sotto-other", mount);
    struct error err;
    glob_t found;

    put_file(mount, "cgroup", "2:pids:/own\n1:memory:/own\n0::/\n");
    put_file(mount, "pids/own/cgroup.procs", "");
    put_file(mount, "memory/own/cgroup.procs", "");
    assert_ok(fs_make_folders(dead, 0755, &err));
    assert_ok(fs_make_folders(other, 0755, &err));

    struct budgets *first = budgets_new(membership, mount, getpid());
    struct budgets *second = budgets_new(membership, mount, getpid());
    assert_string_equal(budgets_kind(second), "cgroup1");
    assert_int_equal(access(dead, F_OK), -1);
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    assert_int_equal(found.gl_pathc, 3);
    globfree(&found);

    budgets_free(first);
    budgets_free(second);
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    assert_int_equal(found.gl_pathc, 1);
    assert_string_equal(found.gl_pathv[0], other);
    globfree(&found);
}

static void a_lack_of_cgroups_is_explained(void **state UNUSED)
{
    static const char *const cases[][2] = {
        { "", "no memory cgroup" },
        { "0::/elsewhere\n", "find the node's cgroup at" },
        { "0::/own\n", "enable the memory and pids controllers in" },
        { "1:memory:/\n0::/own\n", "no pids controller" },
    };
    AUTO(test_folder_release) char *mount = test_folder();
    AUTO(memory_release) char *membership = xasprintf("%s/cgroup", mount);

    put_file(mount, "own/cgroup.procs", "");
    put_file(mount, "memory/cgroup.procs", "");
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        put_file(mount, "cgroup", cases[i][0]);

        struct budgets *budgets = budgets_new(membership, mount, getpid());
        assert_string_equal(budgets_kind(budgets), "rlimits");
        assert_contains(budgets_lack(budgets), cases[i][1]);
        budgets_free(budgets);
    }
}

#define TEST(test, set_up) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_cgroup_limits_memory, with_cgroups),
        TEST(a_cgroup_refuses_one_process_too_many, with_cgroups),
        TEST(a_cgroup_limits_cpu, with_cgroups),
        TEST(a_budget_takes_its_strays_with_it, with_cgroups),
        TEST(a_census_limits_memory, without),
        TEST(a_census_ends_a_pod_with_too_many_processes, without),
        TEST(without_cgroups_a_cpu_limit_lowers_the_priority, without),
        cmocka_unit_test(only_the_groups_of_dead_nodes_are_swept),
        cmocka_unit_test(a_lack_of_cgroups_is_explained),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
