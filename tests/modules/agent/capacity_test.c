#include "modules/agent/capacity.h"

#include <sys/resource.h>

#include "runtime/base/alloc.h"
#include "runtime/base/cgroup.h"
#include "runtime/resource/machine.h"
#include "tests/support/files.h"
#include "tests/support/test.h"

#define ALL_CPUS 0
#define HOST_BYTES 8192

static void the_tightest_limit_counts(UNUSED void **state)
{
    static const struct {
        int64_t cpu_milli, memory_bytes, replicas;
        const char *membership;
        const char *files[5][2];
    } cases[] = {
        { ALL_CPUS, HOST_BYTES, 64, "" },
        { ALL_CPUS,
          HOST_BYTES,
          64,
          "0::/a\n",
          { { "a/cpu.max", "max 100\n" },
            { "a/memory.max", "max\n" },
            { "a/pids.max", "max\n" } } },
        { ALL_CPUS,
          HOST_BYTES,
          64,
          "0::/\n",
          { { "cpu.max", "9000000 100\n" },
            { "memory.max", "9000\n" },
            { "pids.max", "9000\n" } } },
        { 334,
          4096,
          8,
          "0::/a/b\n",
          { { "a/b/cpu.max", "100 300\n" },
            { "a/b/memory.max", "6000\n" },
            { "a/memory.max", "4096\n" },
            { "pids.max", "64\n" } } },
        { 500,
          2048,
          1,
          "3:pids:/docker/x\n2:memory:/docker/x\n1:cpu,cpuacct:/docker/x\n0::/\n",
          { { "cpu/cpu.cfs_quota_us", "50\n" },
            { "cpu/cpu.cfs_period_us", "100\n" },
            { "memory/memory.limit_in_bytes", "2048\n" },
            { "pids/pids.max", "10\n" } } },
        { ALL_CPUS,
          HOST_BYTES,
          64,
          "2:memory:/a\n",
          { { "memory/a/memory.limit_in_bytes", "9223372036854771712\n" },
            { "memory/b/memory.limit_in_bytes", "1\n" } } },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(test_folder_release) char *root = test_folder();
        AUTO(memory_release) char *mount = xasprintf("%s" CGROUP_MOUNT, root);

        put_file(root, "proc/meminfo", "MemTotal:       8 kB\nMemFree:        1 kB\n");
        put_file(root, "proc/self/cgroup", cases[i].membership);
        for (size_t j = 0; cases[i].files[j][0]; j++)
            put_file(mount, cases[i].files[j][0], cases[i].files[j][1]);

        AUTO(json_release) json_t *machine = capacity_detect_under(root, &(struct config){ 0 });
        assert_int_equal(json_get_int(machine, "cpu_milli"),
                         cases[i].cpu_milli ? cases[i].cpu_milli : affinity_cpu_count() * 1000);
        assert_int_equal(json_get_int(machine, "memory_bytes"), cases[i].memory_bytes);
        assert_int_equal(json_get_int(machine, "replicas"), cases[i].replicas);
    }
}

static void few_descriptors_mean_few_replicas(UNUSED void **state)
{
    AUTO(test_folder_release) char *root = test_folder();
    struct rlimit before;

    assert_int_equal(getrlimit(RLIMIT_NOFILE, &before), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 512, before.rlim_max }), 0);

    AUTO(json_release) json_t *machine = capacity_detect_under(root, &(struct config){ 0 });
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &before), 0);
    assert_int_equal(json_get_int(machine, "replicas"), 21);
    assert_true(json_get_int(machine, "memory_bytes") > 0);
}

static void what_is_configured_wins_even_if_it_is_more(UNUSED void **state)
{
    struct config config = { .cpu_milli = 9000000, .memory_bytes = 7, .max_replicas = 5000 };
    AUTO(json_release) json_t *machine = capacity_detect(&config);

    assert_int_equal(json_get_int(machine, "cpu_milli"), 9000000);
    assert_int_equal(json_get_int(machine, "memory_bytes"), 7);
    assert_int_equal(json_get_int(machine, "replicas"), 5000);
}

static void a_master_would_accept_this_machine(UNUSED void **state)
{
    AUTO(json_release) json_t *machine = capacity_detect(&(struct config){ 0 });
    AUTO(json_release) json_t *parsed = NULL;
    struct error err;

    assert_ok(machine_parse(machine, &parsed, &err));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_tightest_limit_counts),
        cmocka_unit_test(few_descriptors_mean_few_replicas),
        cmocka_unit_test(what_is_configured_wins_even_if_it_is_more),
        cmocka_unit_test(a_master_would_accept_this_machine),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
