/*
 * The one list by which a process tears itself down, whether after a signal, a failed start or a
 * fatal error. Whoever starts something registers its destroy function at once.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define DESTROY_DEADLINE_MS 2000

/*
 * Runs after the loop has stopped, on a thread of its own while the main thread waits. It may
 * block, and may stop watchers, but must not run the loop.
 */
typedef void destroy_fn(void *arg);

struct destroy_list;

/* Borrows `module`, under which the list logs. */
struct destroy_list *destroy_list_new(const char *module);
/* Copies `name`, which the log shows. */
void destroy_list_add(struct destroy_list *list, const char *name, int64_t deadline_ms,
                      destroy_fn *fn, void *arg);
/*
 * Runs every function once, newest first, logs each, and frees the list. One that passes its
 * deadline is left behind and the rest still run. Returns false if that happened: its thread may
 * wake among freed objects, so the caller should flush the log and leave by _exit.
 */
bool destroy_list_run(struct destroy_list *list);
