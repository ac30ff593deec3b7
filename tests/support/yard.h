/*
 * A real warden and one pod at a time, on a node's root of their own. The test's `main` must begin
 * with yard_dispatch, since the warden is the test's own executable.
 */
#pragma once

#include "supervisor/sandbox/pod.h"
#include "tests/support/test.h"

#define YARD_ADDRESS 0x0a580101 /* 10.88.1.1 */
#define YARD_OOM_SCORE 700
/* For a script, which goes on only once the daemon has a session of its own. */
#define YARD_DAEMON "setsid --wait sh -c 'sleep 100 &'; "

struct outcome {
    struct program *program;
    bool has_ended;
    struct process_exit exit;
};

struct yard {
    char *folder; /* holds all the rest */
    struct loop *loop;
    struct reaper *reaper;
    struct paths paths;
    struct config config;
    struct sandbox *sandbox;
    bool is_ready, is_refused;

    struct pod_spec spec; /* for the next pod; the test may change it */
    char *home, *inputs, *log_path;
    struct pod *pod;
    struct pod_network network;
    bool has_ended, has_failed;
    struct error err; /* of the refusal or the failure */
    struct outcome outcomes[8];
    size_t outcome_count;
    struct buf log;
};

/* Does not return if this process is to be a warden. */
void yard_dispatch(int argc, char **argv);

struct yard *yard_new(enum sandbox_level level);
void yard_free(struct yard *yard);
/* Starts the warden by `config`, and waits for its answer. False if it refuses. */
bool yard_try_open(struct yard *yard);
/* The same; but skips the test, saying why, if this machine lacks the level. */
void yard_open(struct yard *yard);

/* Frees any pod before it, and empties the log. */
void yard_start_pod(struct yard *yard);
/* Stops the pod, and waits for its end. */
void yard_end_pod(struct yard *yard, int64_t grace_ms);

/* Borrows `spec`. What it leaves out is filled in: a PATH, the home as folder, and the log. */
struct outcome *yard_start_program(struct yard *yard, struct program_spec spec);
struct outcome *yard_start_script(struct yard *yard, const char *format, ...) PRINTF(2, 3);
const struct process_exit *yard_await(struct yard *yard, struct outcome *outcome);
/* Runs a shell script to its end, and gives what it wrote. It must succeed. */
const char *yard_run(struct yard *yard, const char *format, ...) PRINTF(2, 3);
/* Valid until the next call. */
const char *yard_log(struct yard *yard);
