#include "modules/engines/psi/cores.h"

#include <sched.h>

#include "runtime/base/alloc.h"
#include "tests/support/files.h"
#include "tests/support/test.h"

static void the_tightest_quota_counts(UNUSED void **state)
{
    static const struct {
        int cores;
        const char *membership;
        const char *files[2][2];
    } cases[] = {
        { CORES_MAX, "0::/a\n" },
        { CORES_MAX, "nonsense" },
        { CORES_MAX, "0::/a\n", { { "a/cpu.max", "max 100000\n" } } },
        { 3, "0::/a\n", { { "a/cpu.max", "250000 100000\n" } } },
        { 1, "0::/\n", { { "cpu.max", "1000 100000\n" } } },
        { 2, "0::/a/b\n", { { "a/b/cpu.max", "800 100\n" }, { "a/cpu.max", "200 100\n" } } },
        { 4,
          "3:cpuset:/b\n2:cpuacct,cpu:/a\n0::/\n",
          { { "cpu/a/cpu.cfs_quota_us", "400\n" }, { "cpu/a/cpu.cfs_period_us", "100\n" } } },
        { 4,
          "1:cpu:/not/mounted/here\n",
          { { "cpu/cpu.cfs_quota_us", "400\n" }, { "cpu/cpu.cfs_period_us", "100\n" } } },
        { CORES_MAX,
          "1:cpu:/\n",
          { { "cpu/cpu.cfs_quota_us", "-1\n" }, { "cpu/cpu.cfs_period_us", "100\n" } } },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(test_folder_release) char *mount = test_folder();
        AUTO(memory_release) char *membership = xasprintf("%s/membership", mount);

        put_file(mount, "membership", cases[i].membership);
        for (size_t j = 0; j < ARRAY_SIZE(cases[i].files) && cases[i].files[j][0]; j++)
            put_file(mount, cases[i].files[j][0], cases[i].files[j][1]);
        assert_int_equal(cores_in_quota(membership, mount), cases[i].cores);
    }
}

static void the_affinity_mask_narrows_the_count(UNUSED void **state)
{
    cpu_set_t before, one;
    int cpu = sched_getcpu();

    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    assert_int_equal(sched_getaffinity(0, sizeof before, &before), 0);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    assert_int_equal(cores_available(), 1);
    assert_int_equal(sched_setaffinity(0, sizeof before, &before), 0);
    assert_in_range(cores_available(), 1, CPU_COUNT(&before));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_tightest_quota_counts),
        cmocka_unit_test(the_affinity_mask_narrows_the_count),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
