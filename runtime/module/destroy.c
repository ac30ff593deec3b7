#include "runtime/module/destroy.h"

#include <inttypes.h>

#include "runtime/base/alloc.h"
#include "runtime/base/clock.h"
#include "runtime/base/thread.h"
#include "runtime/log/log.h"

#define LOG_MODULE (list->module)

struct action {
    destroy_fn *fn;
    void *arg;
};

struct entry {
    struct entry *older;
    char *name;
    int64_t deadline_ms;
    struct action action;
};

struct destroy_list {
    const char *module;
    struct entry *newest;
};

struct destroy_list *destroy_list_new(const char *module)
{
    struct destroy_list *list = NEW(struct destroy_list);

    list->module = module;
    return list;
}

void destroy_list_add(struct destroy_list *list, const char *name, int64_t deadline_ms,
                      destroy_fn *fn, void *arg)
{
    struct entry *entry = NEW(struct entry);

    *entry = (struct entry){ list->newest, xstrdup(name), deadline_ms, { fn, arg } };
    list->newest = entry;
}

/* Takes its own copy of the action, because a thread that is left behind outlives the list. */
static void *perform(void *arg)
{
    struct action action = *(struct action *)arg;

    free(arg);
    action.fn(action.arg);
    return NULL;
}

static bool finishes_in_time(const struct destroy_list *list, const struct entry *entry)
{
    struct action *copy = NEW(struct action);
    pthread_t thread;
    struct error err;

    *copy = entry->action;
    if (thread_start(&thread, "destroy", perform, copy, &err) < 0) {
        log_warn(TAGS(), "destroy %s runs without a deadline: %s", entry->name, err.message);
        perform(copy);
        return true;
    }

    struct timespec deadline = clock_timespec(clock_monotonic_ms() + entry->deadline_ms);
    if (pthread_clockjoin_np(thread, NULL, CLOCK_MONOTONIC, &deadline) == 0)
        return true;
    pthread_detach(thread);
    return false;
}

bool destroy_list_run(struct destroy_list *list)
{
    bool all_finished = true;

    while (list->newest) {
        struct entry *entry = list->newest;
        int64_t start_ms = clock_monotonic_ms();

        list->newest = entry->older;
        if (finishes_in_time(list, entry)) {
            log_info(TAGS(), "destroyed %s in %" PRId64 " ms", entry->name,
                     clock_monotonic_ms() - start_ms);
        } else {
            log_error(TAGS(), "destroy %s passed its deadline of %" PRId64 " ms", entry->name,
                      entry->deadline_ms);
            all_finished = false;
        }
        free(entry->name);
        free(entry);
    }
    free(list);
    return all_finished;
}
