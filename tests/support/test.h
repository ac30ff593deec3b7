/* cmocka, and what our tests share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "runtime/base/clock.h"
#include "runtime/base/json.h"
#include "runtime/loop/call.h"

#define TEST_PATIENCE_MS 20000

/* For a call that takes `&err`, a `struct error err` in scope. */
#define assert_ok(call)                             \
    do {                                            \
        if ((call) < 0)                             \
            fail_msg("%s: %s", #call, err.message); \
    } while (0)

#define assert_fails(call, part)            \
    do {                                    \
        assert_int_equal(call, -1);         \
        assert_contains(err.message, part); \
    } while (0)

#define assert_contains(text, part)                              \
    do {                                                         \
        if (!strstr(text, part))                                 \
            fail_msg("\"%s\" does not hold \"%s\"", text, part); \
    } while (0)

/* Runs the loop until the condition holds. */
#define run_until(loop, condition)                                             \
    for (int64_t end_ = clock_monotonic_ms() + TEST_PATIENCE_MS; !(condition); \
         loop_step(loop, 20))                                                  \
        if (clock_monotonic_ms() > end_)                                       \
    fail_msg("still false: %s", #condition)

struct loop *test_loop(void);
/* A new empty folder. test_folder_release removes it with all that it holds. */
char *test_folder(void);
void test_folder_release(char **folder);
/* Parses JSON in which ' stands for ". */
json_t *test_json(const char *format, ...) PRINTF(1, 2);
/* A seeded generator for property tests: a number from 0 to bound - 1. */
uint32_t test_random(uint64_t *seed, uint32_t bound);

/* Catches the answer to an asynchronous call. Start with a zeroed one. */
struct answer {
    struct call call;
    bool came, failed;
    json_t *result;
    struct error err;
};
struct reply *answer_expect(struct answer *answer, struct loop *loop);
void answer_release(struct answer *answer);
