/*
 * Child processes. Each leads its own process group, all of which the kernel kills if the node
 * dies, and inherits no descriptor, blocked signal or ignored signal that its spec does not name.
 * It gets the descriptor limit that the node was started with. When it ends, what is left of its
 * group is killed. Spawn from the main thread only: the kernel ties a child's life to the thread
 * that made it.
 */
#pragma once

#include "runtime/loop/loop.h"

/* Our own executable, as it was when we started, even if the file has been replaced since. */
#define PROCESS_SELF "/proc/self/exe"
#define PROCESS_MAX_FDS 8
#define PROCESS_KEEP_OOM_SCORE (-1001)

/* Reaps every child of this process, orphans that it inherits as PID 1 or subreaper included. */
struct reaper;

struct reaper *reaper_new(struct loop *loop);
/* Free every process first. */
void reaper_free(struct reaper *reaper);

struct process_spec;

/* For a parent with only one thread, whose child may call anything. That child leads a session. */
struct process_hooks {
    pid_t (*fork)(void *arg);
    /* In the child, while it has our descriptors. It may change the spec, which is its own copy. */
    int (*prepare)(void *arg, struct process_spec *spec, struct error *err);
    void *arg;
};

struct process_spec {
    const char *path;
    char *const *argv;
    char *const *envp;        /* NULL: ours */
    const char *folder;       /* NULL: ours */
    int fds[PROCESS_MAX_FDS]; /* borrowed; become descriptors 0, 1, ...; -1 gives /dev/null */
    size_t fd_count;
    int oom_score;                     /* set before exec */
    const struct process_hooks *hooks; /* NULL for none */
};

struct process_exit {
    bool succeeded; /* exit status 0 */
    int status;     /* -1 if it was killed or could not start */
    int signal;     /* that killed it, or 0 */
    char text[800]; /* "exited with status 3", "was killed by SIGKILL", "could not start: ..." */
};

typedef void process_exit_fn(void *arg, const struct process_exit *exit);

struct process;

/*
 * Does not wait for the exec: if that fails, `on_exit` says why. `on_exit` is called once, from
 * the loop, and may free the process.
 */
int process_spawn(struct reaper *reaper, const struct process_spec *spec, process_exit_fn *on_exit,
                  void *arg, struct process **out, struct error *err);
pid_t process_id(const struct process *process);

/*
 * SIGTERM (and SIGCONT) to the group now, and SIGKILL after the grace period; with a grace of 0,
 * SIGKILL alone. A second call can only shorten the period.
 */
void process_stop(struct process *process, int64_t grace_ms);
/*
 * For teardown, when the loop no longer runs: after process_stop, blocks until the process has
 * been reaped, sending SIGKILL when its grace period ends. `on_exit` is not called.
 */
void process_await(struct process *process);
/* Kills the group if it still runs, and leaves the reaping to the reaper. Accepts NULL. */
void process_free(struct process *process);
