#include "supervisor/sandbox/budget.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/sched.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#include "runtime/base/alloc.h"
#include "supervisor/sandbox/census.h"
#include "supervisor/sandbox/estate.h"
#include "supervisor/sandbox/group.h"

#define CPU_PERIOD_US 100000
#define CPU_LEAST_QUOTA_US 1000
/* For a pod whose limit on CPU cannot be enforced: the node, at least, comes first. */
#define NICENESS 10
/* RLIMIT_NPROC counts all that our user runs, so it only bounds a burst between two censuses. */
#define PROCESS_HEADROOM 1024

struct budgets {
    struct estate *estate; /* NULL if there are no cgroups */
    struct error lack;
    uint64_t serial;
};

struct budget {
    struct budget_limits limits;
    bool has_cgroups, unified, limits_cpu;
    /* Version 2 has one. Version 1 has one for each limit, so that no limit costs nothing. */
    char *groups[ESTATE_RESOURCES];
    size_t group_count;
    const char *memory_group; /* among them, if memory is limited */

    /* In the keeper. */
    int entrances[ESTATE_RESOURCES];
    int folder_fd; /* version 2 */
    int wake_fd, events_fd, peak_fd;
    int usage_fd; /* version 1 */
    bool born_inside;
};

struct budgets *budgets_new(const char *membership, const char *mount, pid_t node)
{
    struct budgets *budgets = NEW(struct budgets);

    estate_new(membership, mount, node, &budgets->estate, &budgets->lack);
    return budgets;
}

void budgets_free(struct budgets *budgets)
{
    if (!budgets)
        return;
    estate_free(budgets->estate);
    free(budgets);
}

const char *budgets_kind(const struct budgets *budgets)
{
    if (!budgets->estate)
        return "rlimits";
    return budgets->estate->unified ? "cgroup2" : "cgroup1";
}

const char *budgets_lack(const struct budgets *budgets)
{
    return budgets->estate ? NULL : budgets->lack.message;
}

/* Swap counts too, or else a pod past its limit would crawl instead of failing. */
static int limit_memory(const char *group, bool unified, int64_t bytes)
{
    if (group_write(group, unified ? "memory.max" : "memory.limit_in_bytes", "%" PRId64, bytes) < 0)
        return -1;
    if (unified) {
        group_write(group, "memory.swap.max", "0");
        group_write(group, "memory.oom.group", "1");
    } else if (group_write(group, "memory.memsw.limit_in_bytes", "%" PRId64, bytes) < 0) {
        group_write(group, "memory.swappiness", "0");
    }
    return 0;
}

static int limit_cpu(const char *group, bool unified, int64_t milli)
{
    int64_t quota_us = MAX(milli * (CPU_PERIOD_US / 1000), CPU_LEAST_QUOTA_US);

    if (unified)
        return group_write(group, "cpu.max", "%" PRId64 " %d", quota_us, CPU_PERIOD_US);
    /* The period is the default. Version 1 refuses a quota above one that already binds us. */
    return group_write(group, "cpu.cfs_quota_us", "%" PRId64, quota_us) < 0 && errno != EINVAL ? -1
                                                                                               : 0;
}

static int set_limit(struct budget *budget, const char *group, enum cgroup_resource resource,
                     int64_t amount)
{
    if (resource == CGROUP_PIDS)
        return group_write(group, "pids.max", "%" PRId64, amount);
    if (resource == CGROUP_CPU_MILLI) {
        budget->limits_cpu = true;
        return limit_cpu(group, budget->unified, amount);
    }
    budget->memory_group = group;
    return limit_memory(group, budget->unified, amount);
}

static int make_groups(struct budget *budget, const struct estate *estate, uint64_t serial,
                       struct error *err)
{
    const int64_t amounts[ESTATE_RESOURCES] = { [CGROUP_CPU_MILLI] = budget->limits.cpu_milli,
                                                [CGROUP_MEMORY_BYTES] = budget->limits.memory_bytes,
                                                [CGROUP_PIDS] = budget->limits.processes };
    char *group = NULL;

    budget->has_cgroups = true;
    budget->unified = estate->unified;
    for (enum cgroup_resource resource = 0; resource < ESTATE_RESOURCES; resource++) {
        if (!amounts[resource] || !estate->folders[resource])
            continue;
        if (!group || !estate->unified) {
            group = xasprintf("%s/pod-%" PRIu64, estate->folders[resource], serial);
            budget->groups[budget->group_count++] = group;
            if (mkdir(group, 0755) < 0)
                return error_errno(err, "make the cgroup %s", group);
        }
        if (set_limit(budget, group, resource, amounts[resource]) < 0)
            return error_errno(err, "set a limit in %s", group);
    }
    return 0;
}

int budget_new(struct budgets *budgets, const struct budget_limits *limits, struct budget **out,
               struct error *err)
{
    struct budget *budget = NEW(struct budget);

    *budget = (struct budget){ .limits = *limits,
                               .entrances = { -1, -1, -1 },
                               .folder_fd = -1,
                               .wake_fd = -1,
                               .events_fd = -1,
                               .peak_fd = -1,
                               .usage_fd = -1 };
    if (budgets->estate && make_groups(budget, budgets->estate, ++budgets->serial, err) < 0) {
        budget_free(budget);
        return -1;
    }
    *out = budget;
    return 0;
}

void budget_free(struct budget *budget)
{
    if (!budget)
        return;
    for (size_t i = 0; i < budget->group_count; i++) {
        group_remove(budget->groups[i]);
        free(budget->groups[i]);
    }
    free(budget);
}

/* The file signals a change as urgent data; the epoll turns that into being readable. */
static int watch_unified(struct budget *budget, const char *group)
{
    budget->peak_fd = group_open(group, "memory.peak", O_RDONLY); /* from Linux 5.19 */
    budget->events_fd = group_open(group, "memory.events", O_RDONLY);
    budget->wake_fd = epoll_create1(EPOLL_CLOEXEC);
    return epoll_ctl(budget->wake_fd, EPOLL_CTL_ADD, budget->events_fd,
                     &(struct epoll_event){ .events = EPOLLPRI });
}

static int watch_separate(struct budget *budget, const char *group)
{
    budget->peak_fd = group_open(group, "memory.max_usage_in_bytes", O_RDONLY);
    budget->usage_fd = group_open(group, "memory.usage_in_bytes", O_RDONLY);
    budget->events_fd = group_open(group, "memory.oom_control", O_RDONLY);
    budget->wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    return group_write(group, "cgroup.event_control", "%d %d", budget->wake_fd, budget->events_fd);
}

int budget_open(struct budget *budget, struct error *err)
{
    const char *watched = budget->memory_group;

    if (!budget->has_cgroups && (budget->limits.memory_bytes || budget->limits.processes)) {
        budget->wake_fd = census_start(&budget->limits, err);
        return budget->wake_fd < 0 ? -1 : 0;
    }
    for (size_t i = 0; i < budget->group_count; i++) {
        /* To move a whole process takes a lock that costs milliseconds; one thread does not. */
        budget->entrances[i] =
            group_open(budget->groups[i], budget->unified ? "cgroup.procs" : "tasks", O_WRONLY);
        if (budget->entrances[i] < 0)
            return error_errno(err, "open the cgroup %s", budget->groups[i]);
        if (budget->unified)
            budget->folder_fd = group_open(budget->groups[i], ".", O_PATH);
    }
    if (watched && (budget->unified ? watch_unified : watch_separate)(budget, watched) < 0)
        return error_errno(err, "watch the memory of %s", watched);
    return 0;
}

pid_t budget_fork(struct budget *budget)
{
    struct clone_args inside = { .flags = CLONE_INTO_CGROUP,
                                 .exit_signal = SIGCHLD,
                                 .cgroup = (uint64_t)budget->folder_fd };

    budget->born_inside = budget->folder_fd >= 0;
    if (budget->born_inside) {
        pid_t child = (pid_t)syscall(SYS_clone3, &inside, sizeof inside);

        if (child >= 0 || errno == EAGAIN)
            return child;
        budget->born_inside = false;
    }
    return _Fork();
}

static int lower_limit(int resource, rlim_t most)
{
    struct rlimit limit;

    if (getrlimit(resource, &limit) < 0)
        return -1;
    limit.rlim_cur = MIN(limit.rlim_cur, most);
    limit.rlim_max = MIN(limit.rlim_max, most);
    return setrlimit(resource, &limit);
}

int budget_enter(const struct budget *budget, struct error *err)
{
    const struct budget_limits *limits = &budget->limits;
    struct sysinfo host;

    for (size_t i = 0; i < budget->group_count && !budget->born_inside; i++)
        if (write(budget->entrances[i], "0", 1) < 0)
            return error_errno(err, "join the cgroup %s", budget->groups[i]);
    if (limits->cpu_milli && !budget->limits_cpu &&
        (lower_limit(RLIMIT_NICE, 0) < 0 ||
         setpriority(PRIO_PROCESS, 0, MAX(getpriority(PRIO_PROCESS, 0), NICENESS)) < 0))
        return error_errno(err, "lower the priority");
    if (limits->processes && !budget->has_cgroups &&
        (sysinfo(&host) < 0 ||
         lower_limit(RLIMIT_NPROC, (rlim_t)limits->processes + host.procs + PROCESS_HEADROOM) < 0))
        return error_errno(err, "limit the processes");
    return 0;
}

int budget_fd(const struct budget *budget)
{
    return budget->wake_fd;
}

/*
 * Version 1 wakes us before it kills, and also when a group above ours is full. So either the usage
 * is still at the limit or, by the time that it has fallen, the kill has been counted.
 */
static bool is_about_to_kill(const struct budget *budget)
{
    int64_t limit = budget->limits.memory_bytes;
    eventfd_t wakes;

    return !budget->unified && eventfd_read(budget->wake_fd, &wakes) == 0 &&
           group_number(budget->usage_fd, "") >= limit - limit / 16;
}

int budget_check(struct budget *budget, struct error *err)
{
    if (budget->wake_fd < 0)
        return 0;
    if (!budget->has_cgroups)
        return census_take(budget->wake_fd, &budget->limits, err);
    if (!is_about_to_kill(budget) && group_number(budget->events_fd, "oom_kill ") <= 0)
        return 0;

    int64_t limit = budget->limits.memory_bytes, peak = group_number(budget->peak_fd, "");
    return out_of_memory(limit, peak > 0 ? peak : limit, err);
}
